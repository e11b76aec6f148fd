#include "fusefs/cli/drive_pattern.h"

#include "engine/base/text.h"
#include "engine/drive/drive_mask.h"

namespace xlfs {
namespace {

Error bad_pattern(std::string_view pattern, std::string_view why) {
  return Error{ErrorCode::kInvalidArgument, concat("the drive pattern '", pattern, "' ", why)};
}

}  // namespace

Result<std::vector<std::string>> expand_drive_pattern(std::string_view pattern) {
  std::vector<std::string> paths(1);
  std::string_view rest = pattern;
  for (;;) {
    const size_t close = rest.find('}');
    const size_t open = close == std::string_view::npos ? close : rest.rfind('{', close);
    const std::string_view range =
        open == std::string_view::npos ? "" : rest.substr(open + 1, close - open - 1);
    const size_t dots = range.find("..");
    const bool is_last = close == std::string_view::npos;
    const size_t plain = dots != std::string_view::npos ? open : is_last ? close : close + 1;
    for (std::string& path : paths) path += rest.substr(0, plain);
    if (is_last) return paths;
    rest.remove_prefix(close + 1);
    if (dots == std::string_view::npos) continue;

    if (range.substr(dots, 3) != "...") return bad_pattern(pattern, "needs three dots: {1...4}");
    const std::string_view from = range.substr(0, dots);
    const auto first = parse_integer<uint32_t>(from);
    const auto last = parse_integer<uint32_t>(range.substr(dots + 3));
    if (!first || !last || *first > *last) {
      return bad_pattern(pattern, "needs a rising range of numbers, such as {1...4}");
    }
    if ((uint64_t{*last} - *first + 1) * paths.size() > uint64_t{kMaxDrives}) {
      return bad_pattern(pattern, "names over 16 drives; a site is one erasure set of 1 to 16");
    }
    std::vector<std::string> longer;
    for (uint64_t number = *first; number <= *last; ++number) {
      const std::string digits = zero_padded(number, from.size());
      for (const std::string& path : paths) longer.push_back(path + digits);
    }
    paths = std::move(longer);
  }
}

}  // namespace xlfs
