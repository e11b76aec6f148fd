#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace xlfs {

inline void store_little_endian(char* out, uint64_t value, size_t size_bytes) {
  for (size_t i = 0; i < size_bytes; ++i) out[i] = static_cast<char>(value >> (8 * i));
}

inline void append_little_endian(std::string& out, uint64_t value, size_t size_bytes) {
  out.resize(out.size() + size_bytes);
  store_little_endian(out.data() + out.size() - size_bytes, value, size_bytes);
}

// Takes up to eight bytes.
inline uint64_t load_little_endian(std::string_view bytes) {
  uint64_t value = 0;
  for (size_t i = 0; i < bytes.size(); ++i) {
    value |= static_cast<uint64_t>(static_cast<uint8_t>(bytes[i])) << (8 * i);
  }
  return value;
}

}  // namespace xlfs
