#pragma once

#include "engine/api/object.h"

// Object lock as MinIO stores it: in a version's user metadata, and in a bucket's settings.
namespace xlfs {

struct Retention {
  RetentionMode mode = RetentionMode::kGovernance;
  // Timestamp::max() for a date too far off to hold.
  Timestamp until;

  friend bool operator==(const Retention&, const Retention&) = default;
};

// "GOVERNANCE" or "COMPLIANCE". Parsing takes any letter case.
std::string_view name_of(RetentionMode mode);
std::optional<RetentionMode> parse_retention_mode(std::string_view text);
// "2040-01-01T00:00:00.000Z". Parsing takes any RFC 3339 time.
std::string format_retain_until(Timestamp until);
std::optional<Timestamp> parse_retain_until(std::string_view text);

// These take a version's user metadata. The retention may have run out.
std::optional<Retention> retention_of(const Metadata& user);
bool has_legal_hold(const Metadata& user);
void set_retention(Metadata& user, const std::optional<Retention>& retention);
void set_legal_hold(Metadata& user, bool on);
bool is_lock_key(std::string_view user_key);

// Fails with kLocked, saying why and until when, if the version may not be destroyed now.
Result<void> check_unlocked(const Metadata& user, Timestamp now, bool bypass_governance = false);
// Fails with kLocked if `to` would shorten or remove a retention in force, or change its mode.
Result<void> check_retention_change(const std::optional<Retention>& from,
                                    const std::optional<Retention>& to, Timestamp now,
                                    bool bypass_governance);
// The retention that `rule` gives to a version written at `time`.
Retention retention_from(const DefaultRetention& rule, Timestamp time);

}  // namespace xlfs
