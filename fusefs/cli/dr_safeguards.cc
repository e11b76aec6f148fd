#include "fusefs/cli/dr_safeguards.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "fusefs/cli/dr_wording.h"
#include "fusefs/cli/markdown.h"
#include "fusefs/config/quantities.h"

namespace xlfs {
namespace {

constexpr size_t kMostBars = 48;
constexpr size_t kLongestBar = 30;
constexpr size_t kDrillsListed = 12;

// The worst RPO of each hour, day or month, by the start of its time in RFC 3339.
std::map<std::string, double> worst_by(const Json& hours, size_t digits) {
  std::map<std::string, double> worst;
  for (const Json& hour : hours) {
    double& seconds = worst[text(hour.at("hour")).substr(0, digits)];
    seconds = std::max(seconds, hour.at("worst_rpo_seconds").get<double>());
  }
  return worst;
}

void print_bars(const Json& report, const Json& peer, const char* period,
                const std::map<std::string, double>& worst) {
  const double top =
      std::ranges::max_element(worst, {}, [](const auto& bar) { return bar.second; })->second;
  const Json& target = report.at("target_rpo_seconds");
  DocumentRows rows = {{period, "Worst RPO of " + markdown::literal(text(peer.at("name"))), ""}};
  for (const auto& [start, seconds] : worst) {
    std::string bar;
    for (double left = top > 0 ? std::ceil(seconds / top * kLongestBar) : 0; left > 0; --left)
      bar += "█";
    rows.push_back({start.find('T') == std::string::npos ? start : start + ":00Z",
                    time_span(seconds) +
                        (!target.is_null() && seconds > target ? ", **over the objective**" : ""),
                    bar});
  }
  markdown::print_rows(rows);
}

}  // namespace

void print_rpo_chart(const Json& report) {
  constexpr size_t kHourDigits = 13;
  constexpr size_t kDayDigits = 10;
  constexpr size_t kMonthDigits = 7;
  for (const Json& peer : report.at("peers")) {
    const Json& hours = peer.at("rpo_history");
    if (hours.empty()) continue;
    if (hours.size() <= kMostBars) {
      print_bars(report, peer, "Hour", worst_by(hours, kHourDigits));
      continue;
    }
    std::map<std::string, double> days = worst_by(hours, kDayDigits);
    if (days.size() > kMostBars) print_bars(report, peer, "Month", worst_by(hours, kMonthDigits));
    while (days.size() > kMostBars) days.erase(days.begin());
    print_bars(report, peer, "Day", days);
  }
}

void print_drills(const Json& report) {
  const Json& drills = report.at("drills");
  Json longest;
  size_t failed = 0;
  for (const Json& drill : drills) {
    if (drill.at("succeeded")) {
      longest = std::max(longest, drill.at("seconds"));
    } else {
      ++failed;
    }
  }
  markdown::print_block(concat(
      "Measured RTO of the applications, which is the longest drill that succeeded on this site: ",
      span_or(longest, "no drill has succeeded here; see xlfs-backup(7)"),
      drills.empty() ? ""
                     : concat(". Of ", format_count(drills.size(), "drill"), ", ",
                              failed == 0 ? "none" : concat("**", failed, "**"), " failed"),
      '.'));
  DocumentRows rows = {{"Drill", "From", "Its age then", "Program", "Outcome", "Took"}};
  for (size_t i = drills.size() - std::min(drills.size(), kDrillsListed); i < drills.size(); ++i) {
    const Json& drill = drills[i];
    rows.push_back({to_the_second(drill.at("started")), markdown::literal(text(drill.at("at"))),
                    time_span(drill.at("age_seconds")),
                    markdown::literal(text(drill.at("program"))),
                    drill.at("succeeded") ? "succeeded"
                    : drill.at("exit_status").is_null()
                        ? "**interrupted**"
                        : concat("**failed with status ", drill.at("exit_status").dump(), "**"),
                    time_span(drill.at("seconds"))});
  }
  if (rows.size() > 1) markdown::print_rows(rows);
}

void print_snapshots_and_backups(const Json& report) {
  markdown::print_block("## Snapshots and backups");
  std::vector<Json> whole;
  for (const Json& snapshot : report.at("snapshots")) {
    if (snapshot.at("state") == "whole") whole.push_back(snapshot);
  }
  DocumentRows snapshots = {{"Snapshot", "Name", "Taken", "Locked until", "Whole on peers"}};
  const auto add = [&](const char* role, const Json& snapshot) {
    std::string peers;
    for (const Json& peer : snapshot.at("peers"))
      peers += concat(peers.empty() ? "" : ", ", markdown::literal(text(peer)));
    snapshots.push_back(
        {role, markdown::literal(text(snapshot.at("name"))), to_the_second(snapshot.at("time")),
         snapshot.at("locked_until").is_null() ? "not locked"
                                               : to_the_second(snapshot.at("locked_until")),
         peers.empty() ? "none" : peers});
  };
  const auto is_locked = [](const Json& snapshot) {
    return !snapshot.at("locked_until").is_null();
  };
  if (whole.empty()) {
    markdown::print_block(
        "**This site has no snapshot.** Replication copies damage as it copies work.");
  } else {
    markdown::print_block(concat("This site has ", format_count(whole.size(), "snapshot"), ", and ",
                                 std::ranges::count_if(whole, is_locked),
                                 " of them are locked. A locked snapshot that is whole on a "
                                 "passive peer survives an intruder with root here."));
    add("The oldest", whole.front());
    add("The newest", whole.back());
    if (const auto locked = std::find_if(whole.rbegin(), whole.rend(), is_locked);
        locked != whole.rend())
      add("The newest locked", *locked);
    markdown::print_rows(snapshots);
  }
  DocumentRows backups = {{"Backup", "URL", "Buckets", "Its last snapshot was taken", "Now"}};
  for (const Json& backup : report.at("backups")) {
    std::string buckets;
    for (const Json& bucket : backup.at("buckets"))
      buckets += concat(buckets.empty() ? "" : ", ", markdown::literal(text(bucket)));
    backups.push_back(
        {markdown::literal(text(backup.at("name"))), markdown::literal(text(backup.at("url"))),
         buckets.empty() ? "all" : buckets,
         backup.at("snapshot").is_null() ? not_measured("the first copy has not ended")
                                         : to_the_second(backup.at("snapshot_time")),
         !backup.at("error").is_null()
             ? concat("**failing: ", markdown::literal(text(backup.at("error"))), "**")
         : backup.at("overdue") ? "**overdue**"
                                : "in time"});
  }
  backups.size() > 1 ? markdown::print_rows(backups)
                     : markdown::print_block("**This site has no backup** that xlfs keeps.");
}

}  // namespace xlfs
