#include "engine/drive/direct_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>

#include "engine/base/result.h"

namespace xlfs {
namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;

}  // namespace

DirectMemory::DirectMemory(size_t size_bytes) {
  const bool is_large = size_bytes >= kHugePageBytes / 2;
  if (is_large) size_bytes = std::max(size_bytes, kHugePageBytes);
  mapped_bytes_ = size_bytes + (is_large ? kHugePageBytes : 0);
  mapping_ =
      ::mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  invariant(mapping_ != MAP_FAILED, "out of memory");
  data_ = static_cast<char*>(mapping_);
  if (!is_large) return;
  data_ += (kHugePageBytes - reinterpret_cast<uintptr_t>(data_) % kHugePageBytes) % kHugePageBytes;
  ::madvise(data_, size_bytes, MADV_HUGEPAGE);
}

DirectMemory::~DirectMemory() {
  ::munmap(mapping_, mapped_bytes_);
}

}  // namespace xlfs
