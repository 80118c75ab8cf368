#include "mercer/base/array.hpp"

#include <cstdlib>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace mercer {
namespace {
constexpr std::align_val_t kCacheLine{64};

#ifdef __GLIBC__
// glibc hands freed memory back to the system until it has once seen a larger block freed (see
// M_MMAP_THRESHOLD in mallopt(3)). Each task's scratch would then be faulted in afresh.
[[maybe_unused]] const bool kKeepsScratch = []() noexcept {
  void* volatile untouched = std::malloc(std::size_t{16} << 20);
  std::free(untouched);
  return true;
}();
#endif

}  // namespace

void* allocate_bytes(std::size_t bytes) {
  void* memory = ::operator new(bytes, kCacheLine);
#ifdef __linux__
  // Touching fresh memory is several times faster on huge pages.
  constexpr std::size_t kPage = 4096;
  constexpr std::size_t kWorthHugePages = std::size_t{4} << 20;
  if (bytes >= kWorthHugePages) {
    const std::size_t skip = kPage - reinterpret_cast<std::uintptr_t>(memory) % kPage;
    madvise(static_cast<char*>(memory) + skip, bytes - skip, MADV_HUGEPAGE);
  }
#endif
  return memory;
}

void free_bytes(void* memory) noexcept { ::operator delete(memory, kCacheLine); }

}  // namespace mercer
