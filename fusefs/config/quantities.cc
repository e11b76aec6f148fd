#include "fusefs/config/quantities.h"

#include <array>
#include <charconv>
#include <cmath>
#include <cstdio>

namespace xlfs {

Result<uint64_t> parse_bytes(std::string_view text) {
  const std::string word = to_lower(trim(text));
  const char* const end = word.data() + word.size();
  double number = -1;
  const char* const rest = std::from_chars(word.data(), end, number, std::chars_format::fixed).ptr;
  std::string_view unit = trim(std::string_view(rest, end));
  if (unit.ends_with('b')) unit.remove_suffix(1);
  const bool is_binary = unit.size() == 2 && unit.ends_with('i');
  const size_t power = unit.empty() ? 0 : std::string_view(" kmgt").find(unit[0]);
  const double bytes = number * std::pow(is_binary ? 1024 : 1000, power);
  if (power != std::string_view::npos && (unit.size() < 2 || is_binary) &&
      (bytes == 0 || (bytes >= 1 && bytes < 1e18))) {
    return static_cast<uint64_t>(bytes);
  }
  return invalid("'", text, "' is not a size such as 10MiB, or 0");
}

std::string format_bytes(uint64_t bytes) {
  if (bytes < 1024) return concat(bytes, " B");
  double value = static_cast<double>(bytes) / 1024;
  const char* prefix = "KMGTPE";
  for (; value >= 1024; ++prefix) value /= 1024;
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.1f %ciB", value, *prefix);
  return text.data();
}

std::string format_count(uint64_t count, std::string_view noun) {
  return concat(count, ' ', noun, count == 1 ? "" : "s");
}

std::string format_age(Timestamp time, Timestamp now) {
  return format_duration(std::max(std::chrono::floor<std::chrono::seconds>(now - time), 0s));
}

}  // namespace xlfs
