#include "fusefs/cli/dr_wording.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>

#include "engine/base/text.h"

namespace xlfs {

std::string fill_in(std::string_view what) {
  return concat("**[FILL IN: ", what, "]**");
}

std::string not_measured(std::string_view why) {
  return concat("**[NOT MEASURED: ", why, "]**");
}

std::string figure(double value) {
  const int decimals =
      value <= 0 ? 0 : std::clamp(2 - static_cast<int>(std::floor(std::log10(value))), 0, 9);
  const double scale = std::pow(10.0, decimals);
  std::array<char, 400> digits{};
  // The margin keeps 0.07 from becoming 0.0701.
  std::snprintf(digits.data(), digits.size(), "%.*f", decimals,
                std::ceil(value * scale - 1e-6) / scale + 0.0);
  std::string shown = digits.data();
  if (decimals > 0) shown.erase(shown.find_last_not_of('0') + 1);
  if (shown.ends_with('.')) shown.pop_back();
  return shown;
}

std::string time_span(double seconds) {
  if (seconds == 0) return "0 s";
  if (seconds < 1) return figure(seconds * 1000) + " ms";
  if (seconds < 120) return figure(seconds) + " s";
  if (seconds < kHourSeconds) return figure(seconds / 60) + " min";
  if (seconds < 2 * kDaySeconds) return figure(seconds / kHourSeconds) + " h";
  return figure(seconds / kDaySeconds) + " days";
}

std::string span_or(const Json& seconds, std::string_view why_not) {
  return seconds.is_null() ? not_measured(why_not) : time_span(seconds);
}

}  // namespace xlfs
