#pragma once

#include <cstddef>

namespace xlfs {

// Memory for direct reads and writes. A large run is in huge pages where the kernel gives them: a
// disk handles each scattered page as a piece of its own, which can cost several times the
// transfer. Pages take no room until they are touched.
class DirectMemory {
 public:
  explicit DirectMemory(size_t size_bytes);
  DirectMemory(const DirectMemory&) = delete;
  DirectMemory& operator=(const DirectMemory&) = delete;
  ~DirectMemory();

  char* data() const { return data_; }

 private:
  size_t mapped_bytes_;
  void* mapping_;
  char* data_;
};

}  // namespace xlfs
