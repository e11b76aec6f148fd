#include "fusefs/cli/heap.h"

#include <malloc.h>

#include <algorithm>
#include <thread>

namespace xlfs::heap {

void bound_slack() {
  // Blocks of data are smaller, so their buffers are used again without a page fault.
  constexpr int kOwnMappingBytes = 4 << 20;
  mallopt(M_MMAP_THRESHOLD, kOwnMappingBytes);
  mallopt(M_TRIM_THRESHOLD, 2 * kOwnMappingBytes);
  mallopt(M_ARENA_MAX, static_cast<int>(std::max(4U, std::thread::hardware_concurrency())));
}

void trim() {
  malloc_trim(0);
}

}  // namespace xlfs::heap
