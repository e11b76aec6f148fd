#include "fusefs/cli/quantities.h"

#include <algorithm>
#include <array>
#include <cstdio>

#include "engine/base/text.h"

namespace xlfs {
namespace {

struct Unit {
  std::string_view name;
  int64_t milliseconds;
};

constexpr int64_t kDayMs = int64_t{24} * 3600 * 1000;
constexpr int64_t kMaxDurationMs = kDayMs * 365 * 100;
constexpr std::array<Unit, 7> kUnits = {{{"y", 365 * kDayMs},
                                         {"w", 7 * kDayMs},
                                         {"d", kDayMs},
                                         {"h", 3600000},
                                         {"m", 60000},
                                         {"s", 1000},
                                         {"ms", 1}}};

}  // namespace

Result<std::chrono::milliseconds> parse_duration(std::string_view text) {
  if (text == "0") return std::chrono::milliseconds(0);
  const Error bad{ErrorCode::kInvalidArgument,
                  concat("'", text, "' is not a duration; write it as 30s, 15m, 12h or 30d")};
  constexpr std::string_view kDigits = "0123456789";
  int64_t total = 0;
  do {
    const std::string_view digits = text.substr(0, text.find_first_not_of(kDigits));
    text.remove_prefix(digits.size());
    const std::string_view name = text.substr(0, text.find_first_of(kDigits));
    text.remove_prefix(name.size());
    const auto count = parse_integer<int64_t>(digits);
    const auto* unit = std::find_if(kUnits.begin(), kUnits.end(),
                                    [name](const Unit& known) { return known.name == name; });
    if (!count || unit == kUnits.end()) return bad;
    if (*count > (kMaxDurationMs - total) / unit->milliseconds) {
      return Error{ErrorCode::kInvalidArgument, "a duration may be at most 100y"};
    }
    total += *count * unit->milliseconds;
  } while (!text.empty());
  return std::chrono::milliseconds(total);
}

std::string format_duration(std::chrono::milliseconds duration) {
  const int64_t total = duration.count();
  for (size_t index = 2; kUnits[index].name != "ms"; ++index) {
    const Unit& large = kUnits[index];
    const Unit& small = kUnits[index + 1];
    if (total < large.milliseconds) continue;
    const int64_t rest = total % large.milliseconds / small.milliseconds;
    return concat(total / large.milliseconds, large.name,
                  rest == 0 || small.name == "ms" ? "" : concat(' ', rest, small.name));
  }
  return total > 0 ? concat(total, "ms") : "0s";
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

}  // namespace xlfs
