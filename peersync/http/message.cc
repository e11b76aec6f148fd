#include "peersync/http/message.h"

#include <strings.h>

#include <algorithm>

namespace xlfs::http {
namespace {

bool same_name(std::string_view a, std::string_view b) {
  return a.size() == b.size() && strncasecmp(a.data(), b.data(), a.size()) == 0;
}

bool is_token_character(char c) {
  return c > ' ' && c < 0x7f &&
         std::string_view("\"(),/:;<=>?@[\\]{}").find(c) == std::string::npos;
}

bool is_control(unsigned char c) {
  return (c < ' ' && c != '\t') || c == 0x7f;
}

}  // namespace

std::string_view Headers::get(std::string_view name) const {
  for (const Field& field : fields_) {
    if (same_name(field.first, name)) return field.second;
  }
  return {};
}

bool Headers::has(std::string_view name) const {
  return std::any_of(begin(), end(), [&](const Field& f) { return same_name(f.first, name); });
}

void Headers::add(std::string_view name, std::string_view value) {
  fields_.emplace_back(name, value);
}

void Headers::set(std::string_view name, std::string_view value) {
  Field field(name, value);
  erase(field.first);
  fields_.push_back(std::move(field));
}

void Headers::erase(std::string_view name) {
  std::erase_if(fields_, [name](const Field& field) { return same_name(field.first, name); });
}

bool is_valid_field(std::string_view name, std::string_view value) {
  return !name.empty() && std::ranges::all_of(name, is_token_character) &&
         std::ranges::none_of(value, is_control);
}

Result<size_t> BodyReader::read_fully(std::span<char> out) {
  size_t filled = 0;
  while (filled < out.size()) {
    const size_t count = XLFS_TRY(read(out.subspan(filled)));
    if (count == 0) break;
    filled += count;
  }
  return filled;
}

Result<std::string> BodyReader::read_all(size_t limit_bytes) {
  std::string bytes;
  for (size_t filled = 0;;) {
    bytes.resize(std::min(std::max<size_t>(filled * 2, 1024), limit_bytes + 1));
    filled += XLFS_TRY(read_fully(std::span(bytes).subspan(filled)));
    if (filled > limit_bytes) {
      return Error(ErrorCode::kTooLarge, "the body is over ", limit_bytes, " bytes");
    }
    if (filled < bytes.size()) {
      bytes.resize(filled);
      return bytes;
    }
  }
}

Result<size_t> MemoryReader::read(std::span<char> out) {
  const size_t count = rest_.copy(out.data(), out.size());
  rest_.remove_prefix(count);
  return count;
}

std::string_view Request::parameter(std::string_view name) const {
  const auto found = query.find(name);
  return found == query.end() ? std::string_view() : found->second;
}

}  // namespace xlfs::http
