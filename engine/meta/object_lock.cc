#include "engine/meta/object_lock.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/base/time_format.h"

namespace xlfs {
namespace {

constexpr int kLastYear = 2261;
constexpr std::string_view kNever = "9999-12-31T23:59:59.000Z";

bool is_same_key(std::string_view key, std::string_view lower) {
  return key.size() == lower.size() && to_lower(key) == lower;
}

// Finds a key in any letter case, since some of MinIO's routes store the case that the client sent.
std::string_view field_of(const Metadata& user, std::string_view lower) {
  if (const std::string_view value = value_of(user, lower); !value.empty()) return value;
  for (const auto& [key, value] : user) {
    if (is_same_key(key, lower)) return value;
  }
  return {};
}

void erase_field(Metadata& user, std::string_view lower) {
  std::erase_if(user, [&](const auto& field) { return is_same_key(field.first, lower); });
}

bool binds(const std::optional<Retention>& retention, Timestamp now, bool bypass_governance) {
  return retention && retention->until > now &&
         !(bypass_governance && retention->mode == RetentionMode::kGovernance);
}

Error retained(const Retention& retention) {
  const bool is_governance = retention.mode == RetentionMode::kGovernance;
  return Error(ErrorCode::kLocked, "the version is under ", to_lower(name_of(retention.mode)),
               " retention until ", format_retain_until(retention.until),
               is_governance ? "; wait, or bypass governance" : "");
}

}  // namespace

std::string_view name_of(RetentionMode mode) {
  return mode == RetentionMode::kGovernance ? "GOVERNANCE" : "COMPLIANCE";
}

std::optional<RetentionMode> parse_retention_mode(std::string_view text) {
  if (is_same_key(text, "governance")) return RetentionMode::kGovernance;
  if (is_same_key(text, "compliance")) return RetentionMode::kCompliance;
  return std::nullopt;
}

std::string format_retain_until(Timestamp until) {
  if (until == Timestamp::max()) return std::string(kNever);
  std::string text = format_rfc3339(until);
  text.pop_back();
  if (text.find('.') == std::string::npos) text += '.';
  text.resize(std::max(text.size(), kNever.size() - 1), '0');
  return text + 'Z';
}

std::optional<Timestamp> parse_retain_until(std::string_view text) {
  const auto year = parse_integer<int>(text.substr(0, 4));
  if (!year || *year <= kLastYear) return parse_rfc3339(text);
  // The year is too far off for a Timestamp. A leap year stands in, to check the rest of the date.
  return parse_rfc3339(concat("2000", text.substr(4))) ? std::optional(Timestamp::max())
                                                       : std::nullopt;
}

std::optional<Retention> retention_of(const Metadata& user) {
  const auto mode = parse_retention_mode(field_of(user, keys::kLockMode));
  const auto until = mode ? parse_retain_until(field_of(user, keys::kLockUntil)) : std::nullopt;
  return mode && until ? std::optional(Retention{*mode, *until}) : std::nullopt;
}

bool has_legal_hold(const Metadata& user) {
  return is_same_key(field_of(user, keys::kLegalHold), "on");
}

void set_retention(Metadata& user, const std::optional<Retention>& retention) {
  erase_field(user, keys::kLockMode);
  erase_field(user, keys::kLockUntil);
  if (!retention) return;
  user.emplace(keys::kLockMode, name_of(retention->mode));
  user.emplace(keys::kLockUntil, format_retain_until(retention->until));
}

void set_legal_hold(Metadata& user, bool on) {
  erase_field(user, keys::kLegalHold);
  user.emplace(keys::kLegalHold, on ? "ON" : "OFF");
}

bool is_lock_key(std::string_view user_key) {
  return is_same_key(user_key, keys::kLockMode) || is_same_key(user_key, keys::kLockUntil) ||
         is_same_key(user_key, keys::kLegalHold);
}

Result<void> check_unlocked(const Metadata& user, Timestamp now, bool bypass_governance) {
  if (has_legal_hold(user)) {
    return Error(ErrorCode::kLocked, "the version is under a legal hold; lift that first");
  }
  const std::optional<Retention> retention = retention_of(user);
  if (retention && binds(retention, now, bypass_governance)) return retained(*retention);
  return {};
}

Result<void> check_retention_change(const std::optional<Retention>& from,
                                    const std::optional<Retention>& to, Timestamp now,
                                    bool bypass_governance) {
  if (!from || !binds(from, now, bypass_governance)) return {};
  if (to && to->mode == from->mode && to->until >= from->until) return {};
  return retained(*from);
}

Retention retention_from(const DefaultRetention& rule, Timestamp time) {
  namespace chrono = std::chrono;
  constexpr uint64_t kMaxDaysPerYear = 366;
  const auto day = chrono::floor<chrono::days>(time);
  const auto days_left = (chrono::floor<chrono::days>(Timestamp::max()) - day).count();
  if (rule.years * kMaxDaysPerYear + rule.days + kMaxDaysPerYear >=
      static_cast<uint64_t>(days_left))
    return {rule.mode, Timestamp::max()};
  const chrono::sys_days later(chrono::year_month_day(day) + chrono::years(rule.years));
  return {rule.mode,
          later + chrono::days(rule.days) + chrono::ceil<chrono::milliseconds>(time - day)};
}

}  // namespace xlfs
