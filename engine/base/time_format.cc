#include "engine/base/time_format.h"

#include <array>
#include <cstdio>

namespace xlfs {
namespace {

namespace chrono = std::chrono;

bool take_one_of(std::string_view& text, std::string_view choices) {
  if (text.empty() || choices.find(text.front()) == std::string_view::npos) return false;
  text.remove_prefix(1);
  return true;
}

bool take_digits(std::string_view& text, size_t count, unsigned limit, unsigned& value) {
  const auto parsed = parse_integer<unsigned>(text.substr(0, count));
  if (text.size() < count || !parsed || *parsed > limit) return false;
  value = *parsed;
  text.remove_prefix(count);
  return true;
}

std::optional<chrono::nanoseconds> take_fraction(std::string_view& text) {
  if (!take_one_of(text, ".")) return chrono::nanoseconds(0);
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  if (digits.empty()) return std::nullopt;
  text.remove_prefix(digits.size());
  std::string padded(digits);
  padded.resize(9, '0');
  return chrono::nanoseconds(*parse_integer<int64_t>(padded));
}

std::optional<chrono::minutes> parse_zone(std::string_view text) {
  if (text == "Z" || text == "z") return chrono::minutes(0);
  const bool west = text.starts_with('-');
  unsigned hours = 0;
  unsigned minutes = 0;
  if (!take_one_of(text, "+-") || !take_digits(text, 2, 23, hours) || !take_one_of(text, ":") ||
      !take_digits(text, 2, 59, minutes) || !text.empty()) {
    return std::nullopt;
  }
  const chrono::minutes offset(hours * 60 + minutes);
  return west ? -offset : offset;
}

}  // namespace

std::string format_rfc3339(Timestamp time) {
  const auto whole = chrono::floor<chrono::seconds>(time);
  const auto day = chrono::floor<chrono::days>(whole);
  const chrono::year_month_day date(day);
  const auto seconds = static_cast<int>((whole - day).count());
  const auto fraction_ns = static_cast<int>((unix_ns(time) % 1000000000 + 1000000000) % 1000000000);
  std::array<char, 64> buffer{};
  std::snprintf(buffer.data(), buffer.size(), "%04d-%02u-%02uT%02d:%02d:%02d.%09d",
                static_cast<int>(date.year()), static_cast<unsigned>(date.month()),
                static_cast<unsigned>(date.day()), seconds / 3600, seconds / 60 % 60, seconds % 60,
                fraction_ns);
  std::string text(buffer.data());
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text + "Z";
}

std::optional<Timestamp> parse_rfc3339(std::string_view text) {
  unsigned year = 0, month = 0, day = 0, hour = 0, minute = 0, second = 0;
  if (!take_digits(text, 4, 2261, year) || year < 1678 || !take_one_of(text, "-") ||
      !take_digits(text, 2, 12, month) || !take_one_of(text, "-") ||
      !take_digits(text, 2, 31, day) || !take_one_of(text, "Tt ") ||
      !take_digits(text, 2, 23, hour) || !take_one_of(text, ":") ||
      !take_digits(text, 2, 59, minute)) {
    return std::nullopt;
  }
  if (take_one_of(text, ":") && !take_digits(text, 2, 60, second)) return std::nullopt;
  const auto fraction = take_fraction(text);
  const auto zone = parse_zone(text);
  const chrono::year_month_day date{chrono::year(static_cast<int>(year)), chrono::month(month),
                                    chrono::day(day)};
  if (!fraction || !zone || !date.ok()) return std::nullopt;
  return chrono::sys_days(date) + chrono::seconds(hour * 3600 + minute * 60 + second) - *zone +
         *fraction;
}

}  // namespace xlfs
