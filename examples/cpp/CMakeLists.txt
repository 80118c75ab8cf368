cmake_minimum_required(VERSION 3.24)
project(three_groups LANGUAGES CXX)

find_package(mercer CONFIG REQUIRED)
set(LEVEL baseline CACHE STRING "The instruction level to link: baseline, v3 or v4")
add_executable(three_groups three_groups.cpp)
target_link_libraries(three_groups PRIVATE mercer::${LEVEL})
