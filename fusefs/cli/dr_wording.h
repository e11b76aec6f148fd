#pragma once

#include <vector>

#include "fusefs/admin/json.h"

namespace xlfs {

using DocumentRows = std::vector<std::vector<std::string>>;

constexpr double kHourSeconds = 3600;
constexpr double kDaySeconds = 24 * kHourSeconds;

// The two kinds of blank in the report: what is outside xlfs, and what has not happened yet.
std::string fill_in(std::string_view what);
std::string not_measured(std::string_view why);

// Formats a number to at least three significant digits, rounding up.
std::string figure(double value);
std::string time_span(double seconds);
// The time span or, for null, a blank.
std::string span_or(const Json& seconds, std::string_view why_not);

}  // namespace xlfs
