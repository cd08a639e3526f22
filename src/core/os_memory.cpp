#include "core/os_memory.h"

#include <sys/mman.h>

namespace ingot::os {

void prefer_huge_pages([[maybe_unused]] void* address, [[maybe_unused]] std::size_t size) {
#ifdef MADV_HUGEPAGE
  // A refusal only costs time.
  madvise(address, size / kHugePageBytes * kHugePageBytes, MADV_HUGEPAGE);
#endif
}

}  // namespace ingot::os
