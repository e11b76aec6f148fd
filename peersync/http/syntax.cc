#include "peersync/http/syntax.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>

#include "engine/base/time_format.h"

namespace xlfs::http {
namespace {

constexpr std::array<const char*, 12> kMonths = {"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                                 "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};

bool is_unreserved(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '-' ||
         c == '.' || c == '_' || c == '~';
}

std::string encode(std::string_view text, bool keep_slash) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string encoded;
  encoded.reserve(text.size());
  for (const char c : text) {
    if (is_unreserved(c) || (keep_slash && c == '/')) {
      encoded += c;
    } else {
      const auto byte = static_cast<unsigned char>(c);
      encoded += {'%', kDigits[byte >> 4], kDigits[byte & 15]};
    }
  }
  return encoded;
}

}  // namespace

std::pair<std::string_view, std::string_view> split_once(std::string_view text, char separator) {
  const size_t at = text.find(separator);
  if (at == std::string_view::npos) return {text, ""};
  return {text.substr(0, at), text.substr(at + 1)};
}

std::string format_chunk_size(uint64_t size_bytes) {
  std::array<char, 16> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), size_bytes, 16).ptr};
}

std::string encode_component(std::string_view text) {
  return encode(text, false);
}

std::string encode_path(std::string_view text) {
  return encode(text, true);
}

std::optional<std::string> percent_decode(std::string_view text) {
  std::string decoded;
  decoded.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%') {
      decoded += text[i];
      continue;
    }
    const auto byte = parse_integer<uint8_t>(text.substr(i + 1, 2), 16);
    if (i + 2 >= text.size() || !byte) return std::nullopt;
    decoded += static_cast<char>(*byte);
    i += 2;
  }
  return decoded;
}

std::optional<std::string> decode_component(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, '+', ' ');
  return percent_decode(spaced);
}

std::optional<Parameters> parse_query(std::string_view text) {
  Parameters parameters;
  for (const std::string_view piece : split(text, '&')) {
    if (piece.empty()) continue;
    const auto [encoded_name, encoded_value] = split_once(piece, '=');
    auto name = decode_component(encoded_name);
    auto value = decode_component(encoded_value);
    if (!name || !value) return std::nullopt;
    parameters.emplace_back(std::move(*name), std::move(*value));
  }
  return parameters;
}

std::string format_query(const Parameters& parameters) {
  Parameters encoded;
  for (const auto& [name, value] : parameters) {
    encoded.emplace_back(encode_component(name), encode_component(value));
  }
  std::ranges::sort(encoded);
  std::string text;
  for (const auto& [name, value] : encoded)
    text += concat(text.empty() ? "" : "&", name, '=', value);
  return text;
}

std::string format_date(Timestamp time) {
  constexpr std::array<const char*, 7> kDays = {"Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"};
  const time_t seconds = std::chrono::floor<std::chrono::seconds>(time).time_since_epoch().count();
  tm parts{};
  gmtime_r(&seconds, &parts);
  std::array<char, 80> text{};
  std::snprintf(text.data(), text.size(), "%s, %02d %s %04d %02d:%02d:%02d GMT",
                kDays[parts.tm_wday], parts.tm_mday, kMonths[parts.tm_mon], parts.tm_year + 1900,
                parts.tm_hour, parts.tm_min, parts.tm_sec);
  return text.data();
}

std::optional<Timestamp> parse_date(std::string_view text) {
  const auto words = split(text, ' ');
  if (words.size() != 6 || words[5] != "GMT") return std::nullopt;
  const auto month = std::ranges::find(kMonths, words[2]) - kMonths.begin() + 1;
  return parse_rfc3339(
      concat(words[3], month < 10 ? "-0" : "-", month, '-', words[1], 'T', words[4], 'Z'));
}

Result<ByteRange> parse_range(std::string_view header, uint64_t total_bytes) {
  constexpr std::string_view kUnit = "bytes=";
  const Error malformed{ErrorCode::kInvalidArgument, "give one range, as in bytes=0-99"};
  const Error outside{ErrorCode::kOutOfRange, "the range lies outside the object's ", total_bytes,
                      " bytes"};
  if (!header.starts_with(kUnit)) return malformed;
  const auto ends = split(header.substr(kUnit.size()), '-');
  if (ends.size() != 2) return malformed;
  const auto first = parse_integer<uint64_t>(ends[0]);
  const auto last = parse_integer<uint64_t>(ends[1]);
  if (ends[0].empty() && last) {
    const uint64_t size = std::min(*last, total_bytes);
    if (size == 0) return outside;
    return ByteRange{total_bytes - size, size};
  }
  if (!first || (!ends[1].empty() && (!last || *last < *first))) return malformed;
  if (*first >= total_bytes) return outside;
  return ByteRange{*first, std::min(last.value_or(total_bytes), total_bytes - 1) - *first + 1};
}

std::optional<HostAndPort> HostAndPort::parse(std::string_view text) {
  const bool bracketed = text.starts_with('[');
  const size_t end = bracketed ? text.find(']') : std::min(text.find(':'), text.size());
  if (end == std::string_view::npos) return std::nullopt;
  HostAndPort parsed{std::string(bracketed ? text.substr(1, end - 1) : text.substr(0, end))};
  for (const char c : parsed.host) {
    if (!is_unreserved(c) && c != ':') return std::nullopt;
  }
  const std::string_view rest = text.substr(bracketed ? end + 1 : end);
  if (rest.empty()) return parsed;
  parsed.port = parse_integer<uint16_t>(rest.substr(1));
  if (rest.front() != ':' || !parsed.port) return std::nullopt;
  return parsed;
}

std::string HostAndPort::str() const {
  const std::string name = host.find(':') == std::string::npos ? host : concat('[', host, ']');
  return port ? concat(name, ':', *port) : name;
}

}  // namespace xlfs::http
