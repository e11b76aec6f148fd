#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "engine/base/clock.h"
#include "engine/base/uuid.h"

namespace xlfs {

// Writes the fields of xlfs's own records: LEB128 numbers and length-prefixed bytes.
class Encoder {
 public:
  Encoder& number(uint64_t value);
  Encoder& signed_number(int64_t value);
  Encoder& flag(bool value) { return number(value ? 1 : 0); }
  Encoder& time(Timestamp value) { return signed_number(unix_ns(value)); }
  Encoder& bytes(std::string_view value);

  void reserve(size_t size_bytes) { buffer_.reserve(size_bytes); }
  const std::string& str() const { return buffer_; }
  std::string take() { return std::move(buffer_); }

 private:
  std::string buffer_;
};

// Reads what Encoder wrote. After a bad field every read gives zero and ok() is false, so a parser
// need only check once, at its end.
class Decoder {
 public:
  explicit Decoder(std::string_view input) : rest_(input) {}

  uint64_t number();
  int64_t signed_number();
  bool flag() { return number() != 0; }
  // A view of the input.
  std::string_view bytes();
  std::string string() { return std::string(bytes()); }
  Uuid uuid();
  Timestamp time() { return from_unix_ns(signed_number()); }
  // A number over the limit fails the decoder.
  uint64_t up_to(uint64_t limit);
  template <typename Enum>
  Enum up_to(Enum last) requires std::is_enum_v<Enum> {
    return static_cast<Enum>(up_to(static_cast<uint64_t>(last)));
  }
  // Reads the length of a list whose items take at least a byte each, and fails if they cannot fit.
  size_t count();

  void fail();
  bool ok() const { return ok_; }
  bool at_end() const { return rest_.empty(); }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

}  // namespace xlfs
