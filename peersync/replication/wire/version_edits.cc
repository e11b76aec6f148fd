#include "peersync/replication/wire/version_edits.h"

#include <algorithm>
#include <tuple>

#include "engine/base/time_format.h"

namespace xlfs::edits {
namespace {

Timestamp time_of(const Label& label, const Metadata& system) {
  return parse_rfc3339(value_of(system, label.timestamp_key)).value_or(Timestamp());
}

// The values break a tie, so that every site picks the same side.
auto rank_of(const Label& label, const Metadata& user, const Metadata& system) {
  return std::tuple(time_of(label, system), value_of(user, label.keys[0]),
                    value_of(user, label.keys[1]));
}

void copy_or_erase(const Metadata& from, std::string_view key, Metadata& to) {
  to.erase(std::string(key));
  copy_value(from, to, key);
}

}  // namespace

void assign(const Label& label, const Metadata& wanted, Metadata& user) {
  for (const std::string_view key : label.keys) copy_or_erase(wanted, key, user);
}

bool is_time_key(std::string_view system_key) {
  return std::ranges::count(kLabels, system_key, &Label::timestamp_key) > 0;
}

Metadata times_in(const Metadata& system) {
  Metadata times;
  for (const Label& label : kLabels) copy_value(system, times, label.timestamp_key);
  return times;
}

bool any_later(const Metadata& times, const Metadata& system) {
  return std::ranges::any_of(
      kLabels, [&](const Label& label) { return time_of(label, times) > time_of(label, system); });
}

bool merge(ObjectVersion& version, const Metadata& user, const Metadata& system) {
  bool changed = false;
  for (const Label& label : kLabels) {
    if (rank_of(label, user, system) <= rank_of(label, version.user, version.system)) continue;
    assign(label, user, version.user);
    copy_or_erase(system, label.timestamp_key, version.system);
    changed = true;
  }
  return changed;
}

}  // namespace xlfs::edits
