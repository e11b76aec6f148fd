#pragma once

#include "engine/base/time_format.h"
#include "fusefs/admin/json.h"

namespace xlfs {

// What has become of a daemon's serving processes since it started.
struct KeeperRecord {
  int64_t pid = 0;
  uint64_t restarts = 0;
  uint64_t crashes = 0;
  Timestamp last_crash_at;
  // Such as "was ended by signal 9 (Killed)".
  std::string last_crash;

  // The member "keeper" of a status.
  Json fields() const {
    return {{"pid", pid},
            {"restarts", restarts},
            {"crashes", crashes},
            {"last_crash",
             crashes == 0 ? Json()
                          : Json{{"time", format_rfc3339(last_crash_at)}, {"cause", last_crash}}}};
  }
  // Empty unless there was a crash within the last hour.
  std::string warning(Timestamp now) const {
    if (crashes == 0 || now > last_crash_at + std::chrono::hours(1)) return "";
    return concat("the serving process ", last_crash, " at ",
                  format_rfc3339(last_crash_at).substr(0, 19),
                  "Z, and another has taken over; see the log");
  }
};

}  // namespace xlfs
