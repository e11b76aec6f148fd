#include "engine/base/uuid.h"

#include <sys/random.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "engine/base/result.h"

namespace xlfs {
namespace {

constexpr std::array<size_t, 4> kDashes = {8, 13, 18, 23};

void fill_random(void* buffer, size_t count) {
  for (auto* next = static_cast<char*>(buffer); count > 0;) {
    const ssize_t got = getrandom(next, count, 0);
    if (got < 0 && errno == EINTR) continue;
    invariant(got > 0, "the kernel gave no random bytes");
    next += got;
    count -= static_cast<size_t>(got);
  }
}

}  // namespace

std::string random_bytes(size_t count) {
  std::string bytes(count, '\0');
  fill_random(bytes.data(), count);
  return bytes;
}

uint64_t random_u64() {
  uint64_t value = 0;
  fill_random(&value, sizeof value);
  return value;
}

Uuid Uuid::random() {
  Uuid id;
  fill_random(id.data.data(), id.data.size());
  id.data[6] = static_cast<char>((id.data[6] & 0x0f) | 0x40);
  id.data[8] = static_cast<char>((id.data[8] & 0x3f) | 0x80);
  return id;
}

std::optional<Uuid> Uuid::parse(std::string_view text) {
  if (text.size() != 36) return std::nullopt;
  std::string hex(text);
  for (auto dash = kDashes.rbegin(); dash != kDashes.rend(); ++dash) {
    if (hex[*dash] != '-') return std::nullopt;
    hex.erase(*dash, 1);
  }
  const auto bytes = from_hex(hex);
  return bytes ? from_bytes(*bytes) : std::nullopt;
}

std::optional<Uuid> Uuid::from_bytes(std::string_view bytes) {
  Uuid id;
  if (bytes.size() != id.data.size()) return std::nullopt;
  std::memcpy(id.data.data(), bytes.data(), bytes.size());
  return id;
}

std::string Uuid::str() const {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text(36, '-');
  size_t next = 0;
  for (const unsigned char byte : bytes()) {
    if (contains(kDashes, next)) ++next;
    text[next++] = kDigits[byte >> 4];
    text[next++] = kDigits[byte & 15];
  }
  return text;
}

}  // namespace xlfs
