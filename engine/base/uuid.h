#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace xlfs {

// From the system's cryptographic generator.
std::string random_bytes(size_t count);
uint64_t random_u64();

struct Uuid {
  std::array<char, 16> data{};

  static Uuid random();
  // Takes the dashed form in either case.
  static std::optional<Uuid> parse(std::string_view text);
  static std::optional<Uuid> from_bytes(std::string_view bytes);

  bool is_nil() const { return *this == Uuid{}; }
  std::string_view bytes() const { return {data.data(), data.size()}; }
  // Dashed, in lower case.
  std::string str() const;

  friend bool operator==(const Uuid&, const Uuid&) = default;
  friend auto operator<=>(const Uuid& a, const Uuid& b) { return a.bytes() <=> b.bytes(); }
};

}  // namespace xlfs
