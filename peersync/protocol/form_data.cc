#include "peersync/protocol/form_data.h"

#include "peersync/http/syntax.h"
#include "peersync/protocol/api_error.h"

namespace xlfs {
namespace {

constexpr size_t kMaxFormTextBytes = size_t{64} << 10;
constexpr size_t kFormReadBytes = size_t{64} << 10;
constexpr size_t kMaxBoundaryBytes = 70;
constexpr ApiCode kMalformedPost{"MalformedPOSTRequest"};

// Finds NAME=VALUE or NAME="VALUE" among the parameters of a header. Browsers write a quote in a
// value as %22, and do not escape a backslash.
std::string_view header_parameter(std::string_view header, std::string_view wanted) {
  for (std::string_view rest = http::split_once(header, ';').second; !rest.empty();) {
    const auto [name, given] = http::split_once(rest, '=');
    const bool is_quoted = given.starts_with('"');
    const auto [value, after] =
        is_quoted ? http::split_once(given.substr(1), '"') : http::split_once(given, ';');
    if (to_lower(trim(name)) == wanted) return is_quoted ? value : trim(value);
    rest = is_quoted ? http::split_once(after, ';').second : after;
  }
  return {};
}

}  // namespace

Result<std::unique_ptr<FormReader>> FormReader::open(http::BodyReader& body,
                                                     std::string_view content_type) {
  const std::string_view boundary = header_parameter(content_type, "boundary");
  if (boundary.empty() || boundary.size() > kMaxBoundaryBytes)
    return api_error(kMalformedPost, "the form's Content-Type needs a boundary of up to 70 bytes");
  std::unique_ptr<FormReader> form(new FormReader(body, concat("\r\n--", boundary)));
  XLFS_TRY(form->take_until(form->delimiter_));
  while (const std::optional<PartHead> head = XLFS_TRY(form->take_head())) {
    if (head->name == "file") {
      form->file_name_ = head->file_name.substr(head->file_name.find_last_of("/\\") + 1);
      form->head_bytes_ = form->taken_bytes_ - 2;
      return form;
    }
    std::string value = XLFS_TRY(form->take_until(form->delimiter_));
    if (!form->fields_.emplace(head->name, std::move(value)).second)
      return api_error(kMalformedPost, "the form has the field ", printable(head->name), " twice");
  }
  return invalid("the form needs a field named file, after all others");
}

Result<void> FormReader::fill() {
  const size_t known = buffer_.size();
  buffer_.resize(known + kFormReadBytes);
  auto count = body_.read(std::span(buffer_).subspan(known));
  buffer_.resize(known + (count ? *count : 0));
  if (XLFS_TRY(count) > 0) return {};
  return api_error(kMalformedPost, "the form ends before its last boundary");
}

Result<std::string> FormReader::take_until(std::string_view mark) {
  for (size_t searched = 0;;) {
    const size_t end = std::min(buffer_.find(mark, searched), buffer_.size());
    if (taken_bytes_ + end > kMaxFormTextBytes + mark.size())
      return api_error(kMalformedPost, "the fields of a form may have 64 KiB in all");
    if (end < buffer_.size()) {
      std::string text = buffer_.substr(0, end);
      buffer_.erase(0, end + mark.size());
      taken_bytes_ += end + mark.size();
      return text;
    }
    searched = buffer_.size() - std::min(buffer_.size(), mark.size());
    XLFS_TRY(fill());
  }
}

Result<std::optional<FormReader::PartHead>> FormReader::take_head() {
  while (buffer_.size() < 2) XLFS_TRY(fill());
  if (buffer_.starts_with("--")) return std::optional<PartHead>();
  if (!trim(XLFS_TRY(take_until("\r\n"))).empty())
    return api_error(kMalformedPost, "the form's boundary occurs in its content");
  PartHead head;
  for (std::string line; !(line = XLFS_TRY(take_until("\r\n"))).empty();) {
    const auto [name, value] = http::split_once(line, ':');
    if (to_lower(name) != "content-disposition") continue;
    head = {to_lower(header_parameter(value, "name")),
            std::string(header_parameter(value, "filename"))};
  }
  if (head.name.empty()) return api_error(kMalformedPost, "each field of the form needs a name");
  return std::optional(std::move(head));
}

// A page may have a button after the file. A field that asks for something would come too late.
Result<void> FormReader::finish() {
  while (const std::optional<PartHead> head = XLFS_TRY(take_head())) {
    if (head->name.starts_with("x-amz-") ||
        contains(std::array{"file", "acl", "tagging", "policy"}, head->name))
      return invalid("the field ", printable(head->name), " comes after the file; put it before");
    XLFS_TRY(take_until(delimiter_));
  }
  XLFS_TRY(body_.read_all(kMaxFormTextBytes));
  has_ended_ = true;
  return {};
}

Result<size_t> FormReader::read(std::span<char> out) {
  while (ready_bytes_ == 0) {
    if (has_ended_) return 0;
    if (buffer_.starts_with(delimiter_)) {
      buffer_.erase(0, delimiter_.size());
      XLFS_TRY(finish());
    } else if (const size_t end = buffer_.find(delimiter_); end != std::string::npos) {
      ready_bytes_ = end;
    } else if (buffer_.size() >= delimiter_.size()) {
      ready_bytes_ = buffer_.size() - delimiter_.size() + 1;
    } else {
      XLFS_TRY(fill());
    }
  }
  const size_t count = buffer_.copy(out.data(), std::min(out.size(), ready_bytes_));
  buffer_.erase(0, count);
  ready_bytes_ -= count;
  return count;
}

}  // namespace xlfs
