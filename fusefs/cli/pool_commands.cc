// The commands of commands.h that give a site more drives, and take drives away.

#include <thread>

#include "fusefs/cli/commands.h"
#include "fusefs/cli/pool_wording.h"
#include "fusefs/cli/site_client.h"
#include "fusefs/config/options.h"
#include "fusefs/config/quantities.h"
#include "fusefs/host/terminal.h"

namespace xlfs {
namespace {

constexpr auto kDrainPoll = 250ms;
// A restart or a crash of the daemon breaks off a call, and the next one is answered.
constexpr int kFailedCallsInARow = 5;
// The daemon restarts by itself when a pool is empty. If that has not happened by then, it failed.
constexpr auto kRestartPatience = 10s;

Result<std::string> list_of_drives(const PoolRequest& request) {
  if (is_url(request.target.site))
    return invalid("pools are changed on the site's own host; give SITE as a mountpoint, config ",
                   "file or drives");
  std::error_code ignored;
  SiteConfig scratch;
  XLFS_TRY(add_drives(scratch, request.drives, std::filesystem::current_path(ignored)));
  if (!std::ranges::all_of(scratch.drives, is_utf8))
    return invalid("the path of a drive is not UTF-8; mount the disk at one that is");
  return Json(scratch.drives).dump();
}

// Gives the pool's entry in the daemon's list, with the daemon's problems.
Result<Json> ask_for_pool(SiteClient& site, const Json& number) {
  Result<Json> reply = site.get("pools");
  for (int failures = 1; !reply && failures < kFailedCallsInARow; ++failures) {
    std::this_thread::sleep_for(kDrainPoll);
    reply = site.get("pools");
  }
  if (!reply) return reply.error();
  Json found = {{"state", nullptr}};
  for (const Json& pool : reply->at("pools")) {
    if (pool.at("number") == number) found = pool;
  }
  found["problems"] = reply->at("problems");
  return found;
}

Error not_done(const Json& pool, std::string_view what) {
  const Json& problems = pool.at("problems");
  return Error(ErrorCode::kIo,
               problems.empty() ? concat(what, "; see `xlfs status`") : text(problems.back()));
}

Result<void> wait_for_drain(SiteClient& site, const std::string& name, const Json& number) {
  ProgressLine progress;
  std::string obstacle;
  for (SteadyTime busy_at = steady_now();; std::this_thread::sleep_for(kDrainPoll)) {
    Json pool = XLFS_TRY(ask_for_pool(site, number));
    if (pool.at("state") == "emptied" && steady_now() > busy_at + kRestartPatience) {
      XLFS_TRY(run_restart(name, false));
      pool = XLFS_TRY(ask_for_pool(site, number));
      if (pool.at("state") == "emptied") return not_done(pool, "the site still needs the pool");
    }
    if (pool.at("state") == "drained") return {};
    if (pool.at("state") == "emptied") continue;
    if (pool.at("state") != "draining")
      return Error(ErrorCode::kInterrupted, "the drain has been cancelled");
    busy_at = steady_now();
    progress.show(concat("Moved ", format_count(pool.at("keys_moved"), "key"), " (",
                         format_bytes(pool.at("bytes_moved")), ")"));
    const std::string now = text(pool.at("obstacle"));
    if (std::exchange(obstacle, now) != now && !now.empty())
      print_notice("the drain waits: " + now);
  }
}

}  // namespace

Result<void> run_pool_list(SiteClient& site, Manner manner) {
  Json reply = XLFS_TRY(site.get("pools"));
  reply.erase("problems");
  if (!print_as_json(manner, reply)) print_pools(reply.at("pools"));
  return {};
}

Result<void> run_pool_add(const PoolRequest& request) {
  const std::string drives = XLFS_TRY(list_of_drives(request));
  SiteClient site = XLFS_TRY(SiteClient::connect(request.target));
  http::Query query;
  if (request.parity) query["parity"] = *request.parity;
  const Json number = XLFS_TRY(site.post("pools", std::move(query), drives)).at("number");
  if (const Result<void> restarted = run_restart(request.target.site, false); !restarted) {
    return Error(restarted.error().code, restarted.error().message,
                 "; the pool joins at the next restart that works");
  }
  const Json pool = XLFS_TRY(ask_for_pool(site, number));
  if (pool.at("state") != "active") return not_done(pool, "the pool was not added");
  print_line(
      concat(describe_pool(pool), ", and has ", format_bytes(pool.at("free_bytes")), " free."));
  return {};
}

Result<void> run_pool_drain(const PoolRequest& request, Manner manner) {
  const std::string drives = XLFS_TRY(list_of_drives(request));
  SiteClient site = XLFS_TRY(SiteClient::connect(request.target));
  if (!request.cancels) {
    XLFS_TRY(ask(manner, "pool drain",
                 concat("Move everything off ", printable(request.drives),
                        ", and then take those drives out of the site?")));
  }
  const Json number =
      XLFS_TRY(site.post("pools/drain", {{"cancel", request.cancels ? "true" : "false"}}, drives))
          .at("number");
  if (request.waits) XLFS_TRY(wait_for_drain(site, request.target.site, number));
  print_line(concat("Pool ", number.dump(),
                    request.cancels ? " takes new files again."
                    : request.waits ? " is drained. Its drives can be wiped or removed."
                                    : " is being drained. `xlfs pool list` says when it is done."));
  return {};
}

}  // namespace xlfs
