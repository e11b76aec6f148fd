#pragma once

#include <algorithm>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace xlfs {

// Joins strings and integers.
template <typename... Pieces>
std::string concat(const Pieces&... pieces) {
  std::string text;
  const auto add = [&text]<typename Piece>(const Piece& piece) {
    if constexpr (std::is_integral_v<Piece> && !std::is_same_v<Piece, char>) {
      text += std::to_string(piece);
    } else {
      text += piece;
    }
  };
  (add(pieces), ...);
  return text;
}

bool contains(const auto& items, const auto& wanted) {
  return std::find(std::begin(items), std::end(items), wanted) != std::end(items);
}

// Empty unless all of `text` is one number that fits.
template <typename Integer>
std::optional<Integer> parse_integer(std::string_view text, int base = 10) {
  Integer value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

// Keeps empty pieces, so "" gives one empty piece.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);

// "b" of "a/b", and of "a/b/".
inline std::string_view last_segment_of(std::string_view path) {
  if (path.ends_with('/')) path.remove_suffix(1);
  return path.substr(path.rfind('/') + 1);
}

// "a/" of "a/b", and of "a/b/". Gives "" for a path of one segment.
inline std::string_view directory_above(std::string_view path) {
  if (path.ends_with('/')) path.remove_suffix(1);
  return path.substr(0, path.rfind('/') + 1);
}

// The number in decimal, with zeros in front if it is shorter than `width`.
std::string zero_padded(uint64_t number, size_t width);
std::string to_hex(std::string_view bytes);
std::optional<std::string> from_hex(std::string_view hex);

// The length of the UTF-8 character that starts `text`, or 0 if none does.
size_t utf8_length(std::string_view text);
bool is_utf8(std::string_view text);

// For logs and terminals: control characters and invalid UTF-8 become \xNN.
std::string printable(std::string_view text);

}  // namespace xlfs
