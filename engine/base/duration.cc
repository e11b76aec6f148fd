#include "engine/base/duration.h"

#include <algorithm>
#include <array>
#include <cmath>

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
  if (text == "0") return 0ms;
  const Error bad = invalid("'", text, "' is not a duration; write it as 30s, 15m, 12h or 30d");
  constexpr std::string_view kDigits = "0123456789.";
  int64_t total = 0;
  do {
    const std::string_view digits = text.substr(0, text.find_first_not_of(kDigits));
    text.remove_prefix(digits.size());
    const std::string_view name = text.substr(0, text.find_first_of(kDigits));
    text.remove_prefix(name.size());
    double count = 0;
    const char* const end = digits.data() + digits.size();
    const auto parsed = std::from_chars(digits.data(), end, count, std::chars_format::fixed);
    const auto* unit = std::ranges::find(kUnits, name, &Unit::name);
    if (parsed.ec != std::errc() || parsed.ptr != end || unit == kUnits.end()) return bad;
    const double added = count * static_cast<double>(unit->milliseconds);
    if (added > static_cast<double>(kMaxDurationMs - total)) {
      return invalid("a duration may be at most 100y");
    }
    total += std::llround(added);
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

}  // namespace xlfs
