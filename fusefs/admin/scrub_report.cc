#include "fusefs/admin/scrub_report.h"

#include "engine/base/duration.h"
#include "engine/base/time_format.h"
#include "fusefs/admin/admin_call.h"
#include "fusefs/config/quantities.h"

namespace xlfs {
namespace {

// Long enough to outlast a holiday weekend, and short enough not to hide other warnings for good.
constexpr auto kFaultWarningTime = 7 * 24h;

Json describe_pass(const ScrubPass& pass) {
  return {{"started", format_rfc3339(pass.started_at)},
          {"keys_checked", pass.counts.keys_checked},
          {"bytes_checked", pass.counts.bytes_checked},
          {"keys_healed", pass.counts.keys_healed},
          {"bytes_healed", pass.counts.bytes_healed},
          {"versions_fetched", pass.counts.versions_fetched},
          {"versions_lost", pass.counts.versions_lost},
          {"missed_drives", pass.missed_drives}};
}

}  // namespace

Json describe_scrub(const ScrubStatus& scrub, Timestamp now) {
  Json last;
  if (scrub.last) {
    last = describe_pass(*scrub.last);
    last["ended"] = format_rfc3339(scrub.last->ended_at);
    last["age_seconds"] = seconds_of(now - scrub.last->ended_at);
  }
  return {{"period_seconds", seconds_of(scrub.period)},
          {"overdue", scrub.is_overdue},
          {"error", or_null(scrub.error)},
          {"running", scrub.running ? describe_pass(*scrub.running) : Json()},
          {"last", std::move(last)}};
}

bool is_faulty(const DriveStatus& drive, Timestamp now) {
  return drive.last_fault_at && *drive.last_fault_at > now - kFaultWarningTime;
}

std::vector<std::string> fault_warnings(const StoreStatus& store, Timestamp now) {
  std::vector<std::string> lines;
  for (const DriveStatus& drive : store.drives) {
    if (!is_faulty(drive, now)) continue;
    lines.push_back(concat("drive ", drive.path, " has had ",
                           format_count(drive.bad_checksums, "bad checksum"), " and ",
                           format_count(drive.io_errors, "I/O error"), ", the last ",
                           format_age(*drive.last_fault_at, now),
                           " ago; check the disk, and replace it if the counts grow"));
  }
  return lines;
}

std::vector<std::string> scrub_warnings(const ScrubStatus& scrub, Timestamp now) {
  if (!scrub.is_overdue) return {};
  return {concat("the scrub is overdue: ",
                 scrub.last ? "the last ended " + format_age(scrub.last->ended_at, now) + " ago"
                            : "none has ended yet",
                 scrub.error.empty() ? "; keep the site running, or give scrub= a longer period"
                                     : ", and " + scrub.error)};
}

}  // namespace xlfs
