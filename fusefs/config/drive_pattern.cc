#include "fusefs/config/drive_pattern.h"

#include <algorithm>
#include <filesystem>

namespace xlfs {
namespace {

Error bad_pattern(std::string_view pattern, std::string_view why) {
  return invalid("the drive pattern '", pattern, "' ", why);
}

constexpr std::string_view kSeparators = " \t\r\n,;:";
// What a shell would have expanded.
constexpr std::string_view kWildcards = "*?[]{}$";

// Gives nothing unless the range rises, and its ends are both numbers or both letters of one case.
std::vector<std::string> members_of_range(std::string_view from, std::string_view to) {
  std::vector<std::string> members;
  const auto is_between = [&](char low, char high) {
    return from.size() == 1 && to.size() == 1 && low <= from[0] && to[0] <= high;
  };
  if (is_between('a', 'z') || is_between('A', 'Z')) {
    for (char letter = from[0]; letter <= to[0]; ++letter) members.emplace_back(1, letter);
    return members;
  }
  const auto first = parse_integer<uint32_t>(from);
  const auto last = parse_integer<uint32_t>(to);
  for (uint64_t number = first.value_or(0);
       first && last && number <= *last && members.size() <= kMaxSiteDrives; ++number) {
    members.push_back(zero_padded(number, from.size()));
  }
  return members;
}

// Whether every separator or wildcard in a path is in the name of a directory that exists.
bool is_plainly_one_path(const std::filesystem::path& path) {
  std::error_code error;
  for (auto rest = path; rest.has_relative_path(); rest = rest.parent_path()) {
    if (std::filesystem::exists(rest, error) || error) break;
    if (rest.filename().native().find_first_of(concat(kSeparators, kWildcards)) !=
        std::string::npos)
      return false;
  }
  return true;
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
    const auto members = members_of_range(range.substr(0, dots), range.substr(dots + 3));
    if (members.empty()) {
      return bad_pattern(pattern,
                         "needs a rising range of numbers or letters, such as {1...4} or {a...d}");
    }
    if (members.size() * paths.size() > kMaxSiteDrives) {
      return bad_pattern(pattern,
                         concat("names over ", kMaxSiteDrives, " drives; a new site has 1 to 16"));
    }
    std::vector<std::string> longer;
    for (const std::string& member : members) {
      for (const std::string& path : paths) longer.push_back(path + member);
    }
    paths = std::move(longer);
  }
}

Result<std::vector<std::string>> expand_drives(std::string_view text,
                                               const std::string& directory) {
  const auto is_plain = [&directory](const std::string& path) {
    return is_plainly_one_path(std::filesystem::path(directory) / path);
  };
  auto whole = expand_drive_pattern(text);
  if (whole && std::ranges::any_of(*whole, is_plain)) return whole;

  std::vector<std::string_view> words;
  for (size_t at = 0; (at = text.find_first_not_of(kSeparators, at)) != std::string_view::npos;
       at += words.back().size()) {
    words.push_back(text.substr(at, text.find_first_of(kSeparators, at) - at));
  }
  if (words.size() < 2 ||
      !std::ranges::all_of(words, [](std::string_view word) { return word.starts_with('/'); })) {
    if (!whole) return whole;
    return bad_pattern(
        text,
        "could mean one drive or several; write a range such as /data/d{1...4}, or absolute paths "
        "with spaces between them. If it is one directory, make that first");
  }
  std::vector<std::string> paths;
  for (const std::string_view word : words) {
    for (std::string& path : XLFS_TRY(expand_drives(word, directory)))
      paths.push_back(std::move(path));
  }
  return paths;
}

}  // namespace xlfs
