# Benchmarks the last level in MERCER_LEVELS.
find_package(benchmark REQUIRED)
list(GET MERCER_LEVELS -1 level)
file(GLOB benchmark_sources CONFIGURE_DEPENDS *.cpp)
add_executable(mercer_bench ${benchmark_sources})
target_link_libraries(mercer_bench PRIVATE mercer_${level} benchmark::benchmark_main)
get_target_property(engine_options mercer_${level} COMPILE_OPTIONS)
target_compile_options(mercer_bench PRIVATE ${engine_options})
