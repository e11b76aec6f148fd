// The commands of commands.h that concern snapshots.

#include "fusefs/cli/commands.h"
#include "fusefs/cli/site_client.h"
#include "fusefs/config/quantities.h"
#include "fusefs/host/terminal.h"

namespace xlfs {
namespace {

std::string lock_of(const Json& snapshot) {
  return snapshot.at("locked_until").is_null()
             ? ""
             : ", locked until " + to_the_second(snapshot.at("locked_until"));
}

std::string remarks_on(const Json& snapshot) {
  if (snapshot.at("state") != "whole") return text(snapshot.at("state"));
  return snapshot.at("lacks").empty()
             ? ""
             : concat("lacks ", format_count(snapshot.at("lacks").size(), "parked file"));
}

}  // namespace

Result<void> run_snapshot_create(SiteClient& site, const std::optional<std::string>& name,
                                 std::optional<std::chrono::milliseconds> lock, Manner manner) {
  http::Query query;
  if (name) query["name"] = *name;
  if (lock) query["lock"] = concat(lock->count(), "ms");
  const Json made = XLFS_TRY(site.post("snapshots", std::move(query)));
  if (!print_as_json(manner, made)) {
    print_line(concat("Took the snapshot ", text(made.at("name")), lock_of(made), '.'));
    if (!made.at("old_versions_expire"))
      print_line(
          "The buckets now keep every old version until it is purged; set history= to have them "
          "expire.");
  }
  if (made.at("lacks").empty()) return {};
  return Error(ErrorCode::kIo, "the snapshot lacks ", format_count(made.at("lacks").size(), "file"),
               " whose changes are parked, such as ", text(made.at("lacks").front()),
               "; see `xlfs parked`");
}

Result<void> run_snapshot_list(SiteClient& site, Manner manner) {
  const Json reply = XLFS_TRY(site.list("snapshots", {}, {}));
  if (print_as_json(manner, reply)) return {};
  std::vector<std::vector<std::string>> rows = {
      {"NAME", "TIME", "FREES", "LOCKED UNTIL", "ALSO ON", ""}};
  for (const Json& snapshot : reply.at("snapshots")) {
    std::string peers;
    for (const Json& peer : snapshot.at("peers"))
      peers += concat(peers.empty() ? "" : ", ", text(peer));
    rows.push_back(
        {snapshot.at("name"), to_the_second(snapshot.at("time")),
         snapshot.at("unique_bytes").is_null() ? "?" : format_bytes(snapshot.at("unique_bytes")),
         snapshot.at("locked_until").is_null() ? "-" : to_the_second(snapshot.at("locked_until")),
         peers.empty() ? "-" : peers, remarks_on(snapshot)});
  }
  rows.size() > 1 ? print_table(rows) : print_line("There is no snapshot.");
  return {};
}

Result<void> run_snapshot_lock(SiteClient& site, const std::string& name,
                               std::chrono::milliseconds lock, Manner manner) {
  const Json locked =
      XLFS_TRY(site.post("snapshots/lock", {{"name", name}, {"lock", concat(lock.count(), "ms")}}));
  if (!print_as_json(manner, locked))
    print_line(concat("The snapshot ", name, " is kept", lock_of(locked), '.'));
  return {};
}

Result<void> run_snapshot_delete(SiteClient& site, const std::string& name, Manner manner) {
  XLFS_TRY(ask(manner, "snapshot delete",
               concat("Delete the snapshot ", name, ", here and on every peer?")));
  const Json reply = XLFS_TRY(site.post("snapshots/delete", {{"name", name}}));
  print_line(concat("Deleted the snapshot ", name, ". Its versions go when ",
                    reply.at("old_versions_expire") ? "they expire, or " : "",
                    "`xlfs purge` removes them."));
  return {};
}

Result<void> run_dismiss_burst(SiteClient& site) {
  XLFS_TRY(site.post("burst/dismiss", {}));
  print_line("The status no longer warns of a burst.");
  return {};
}

}  // namespace xlfs
