#pragma once

#include "engine/base/clock.h"
#include "peersync/http/message.h"

// The small grammars of HTTP: percent-encoding, queries, dates and ranges.
namespace xlfs::http {

// Splits at the first `separator`. If there is none, the second half is empty.
std::pair<std::string_view, std::string_view> split_once(std::string_view text, char separator);
// The size in hex, as the head of a chunk states it.
std::string format_chunk_size(uint64_t size_bytes);

// Encodes all but letters, digits and "-._~", as SigV4 requires.
std::string encode_component(std::string_view text);
// The same, but keeps '/'.
std::string encode_path(std::string_view text);
// Empty if a '%' lacks its two hex digits.
std::optional<std::string> percent_decode(std::string_view text);
// The same, but reads '+' as a space.
std::optional<std::string> decode_component(std::string_view text);

using Parameters = std::vector<std::pair<std::string, std::string>>;
// Keeps order and repeats, and reads '+' as a space.
std::optional<Parameters> parse_query(std::string_view text);
// Encodes and sorts the parameters, which also gives SigV4's canonical form.
std::string format_query(const Parameters& parameters);

// "Sun, 01 Mar 2026 18:00:00 GMT".
std::string format_date(Timestamp time);
std::optional<Timestamp> parse_date(std::string_view text);

struct ByteRange {
  uint64_t offset = 0;
  uint64_t size_bytes = 0;
};
// What a Range header selects of `total_bytes`. Fails with kInvalidArgument unless it is one byte
// range, and with kOutOfRange if it selects nothing.
Result<ByteRange> parse_range(std::string_view header, uint64_t total_bytes);

struct HostAndPort {
  // Without the brackets of an IPv6 address.
  std::string host;
  std::optional<uint16_t> port;

  static std::optional<HostAndPort> parse(std::string_view text);
  std::string str() const;
};

}  // namespace xlfs::http
