#include "engine/base/codec.h"

namespace xlfs {

Encoder& Encoder::number(uint64_t value) {
  for (; value >= 0x80; value >>= 7) buffer_ += static_cast<char>(value | 0x80);
  buffer_ += static_cast<char>(value);
  return *this;
}

Encoder& Encoder::signed_number(int64_t value) {
  return number(static_cast<uint64_t>(value) << 1 ^ static_cast<uint64_t>(value >> 63));
}

Encoder& Encoder::bytes(std::string_view value) {
  number(value.size());
  buffer_ += value;
  return *this;
}

uint64_t Decoder::number() {
  uint64_t value = 0;
  for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(rest_.front());
    rest_.remove_prefix(1);
    value |= static_cast<uint64_t>(byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
  fail();
  return 0;
}

int64_t Decoder::signed_number() {
  const uint64_t value = number();
  return static_cast<int64_t>(value >> 1 ^ (0 - (value & 1)));
}

std::string_view Decoder::bytes() {
  const size_t size = count();
  const std::string_view value = rest_.substr(0, size);
  rest_.remove_prefix(size);
  return value;
}

Uuid Decoder::uuid() {
  const auto id = Uuid::from_bytes(bytes());
  if (!id) fail();
  return id.value_or(Uuid());
}

uint64_t Decoder::up_to(uint64_t limit) {
  const uint64_t value = number();
  if (value > limit) fail();
  return value > limit ? 0 : value;
}

size_t Decoder::count() {
  const uint64_t value = number();
  if (value <= rest_.size()) return value;
  fail();
  return 0;
}

void Decoder::fail() {
  ok_ = false;
  rest_ = {};
}

}  // namespace xlfs
