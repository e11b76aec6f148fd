// The commands of commands.h behind `xlfs status` and `xlfs report`.

#include <algorithm>
#include <array>
#include <thread>

#include "fusefs/cli/dr_document.h"
#include "fusefs/cli/scrub_wording.h"
#include "fusefs/cli/site_client.h"
#include "fusefs/cli/status_screen.h"
#include "fusefs/host/terminal.h"

namespace xlfs {
namespace {

using std::chrono::milliseconds;

enum CheckLevel { kAllWell, kWarning, kCritical, kUnknown };

struct CheckResult {
  CheckLevel level;
  std::vector<std::string> reasons;
};

Result<Json> fetch_status(const Target& target) {
  return XLFS_TRY(SiteClient::connect(target)).get("status");
}

void show_watched(const Result<Json>& status, bool as_json) {
  if (as_json) {
    print_json(to_text(status ? *status
                              : Json{{"format_version", kJsonFormatVersion},
                                     {"state", "unreachable"},
                                     {"problems", Json::array({status.error().message})}}));
    return;
  }
  begin_screen();
  if (status) return print_status(*status);
  print_table({{"State:", "unreachable"}, {"Problem:", status.error().message}});
}

std::vector<std::string> rpo_breaches(const Json& status, milliseconds max_rpo) {
  std::vector<std::string> breaches;
  const auto judge = [&](const std::string& what, milliseconds rpo) {
    if (rpo <= max_rpo) return;
    breaches.push_back(
        concat(what, " is ", format_duration(rpo), ", over ", format_duration(max_rpo)));
  };
  if (status.contains("remote")) {
    const Json& oldest = status.at("unsettled").at("oldest");
    if (!oldest.is_null()) judge("the age of the oldest unsent change", age_of(status, oldest));
  } else if (status.at("peers").empty()) {
    breaches.emplace_back("there is no peer, so no RPO is met");
  }
  for (const Json& peer : status.at("peers")) {
    const std::string what = concat("the RPO of peer ", text(peer.at("name")));
    if (const Json& rpo = peer.at("rpo_seconds"); rpo.is_null()) {
      breaches.push_back(what + " is unknown until its first copy has arrived");
    } else {
      judge(what,
            std::chrono::ceil<milliseconds>(std::chrono::duration<double>(rpo.get<double>())));
    }
  }
  return breaches;
}

CheckResult judge_status(const Target& target, std::optional<milliseconds> max_rpo) try {
  const Result<Json> status = fetch_status(target);
  if (!status) {
    const bool is_down = status.is(ErrorCode::kUnavailable, ErrorCode::kTimedOut);
    return {is_down ? kCritical : kUnknown, {status.error().message}};
  }
  std::vector<std::string> reasons = status->at("problems");
  if (max_rpo) {
    for (std::string& breach : rpo_breaches(*status, *max_rpo))
      reasons.push_back(std::move(breach));
  }
  if (!reasons.empty()) return {kCritical, std::move(reasons)};

  const Json advice = status->value("advice", Json::array());
  for (const Json& warning : status->at("warnings")) {
    if (!contains(advice, warning)) reasons.push_back(text(warning));
  }
  if (!reasons.empty()) return {kWarning, std::move(reasons)};
  reasons.push_back(concat("the state is ", text(status->at("state"))));
  if (const Json last = status->value("scrub", Json::object()).value("last", Json());
      !last.is_null())
    reasons.back() += "; the last scrub " + describe_last_scrub(last);
  return {kAllWell, std::move(reasons)};
} catch (const Json::exception&) {
  return {kUnknown, {"the reply is not from this version of xlfs"}};
}

}  // namespace

Result<void> show_status(const Target& target, std::optional<milliseconds> watch_every,
                         Manner manner) {
  Result<Json> status = XLFS_TRY(fetch_status(target));
  if (!watch_every) {
    if (!print_as_json(manner, *status)) print_status(*status);
    return {};
  }
  // Each round connects anew, so that watching outlasts a restart of the daemon.
  for (;; status = fetch_status(target)) {
    show_watched(status, manner.json);
    if (!flush_output()) return {};
    std::this_thread::sleep_for(*watch_every);
  }
}

int check_status(const Target& target, std::optional<milliseconds> max_rpo) {
  constexpr std::array<std::string_view, 4> kWords = {"OK", "WARNING", "CRITICAL", "UNKNOWN"};
  const CheckResult result = judge_status(target, max_rpo);
  std::string line = concat("XLFS ", kWords.at(result.level), ": ");
  for (const std::string& reason : result.reasons) {
    line += concat(&reason == result.reasons.data() ? "" : ". ", reason);
  }
  // A plugin's performance data would start at this character.
  std::ranges::replace(line, '|', '/');
  print_line(line);
  return result.level;
}

Result<void> run_report(SiteClient& site, std::optional<milliseconds> target_rpo, Manner manner) {
  if (XLFS_TRY(site.get("status")).contains("remote")) {
    return Error(ErrorCode::kUnsupported,
                 "a mount of a URL replicates nothing; ask the site that holds the drives");
  }
  http::Query query;
  if (target_rpo) query["rpo"] = concat(target_rpo->count(), "ms");
  const Json report = XLFS_TRY(site.get("report", std::move(query)));
  if (print_as_json(manner, report)) return {};
  if (!report.contains("measured_seconds")) {
    return Error(ErrorCode::kUnsupported,
                 "the daemon is of an older release; stop it and start it again, or use --json");
  }
  print_dr_document(report);
  return {};
}

}  // namespace xlfs
