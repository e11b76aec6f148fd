// The commands of commands.h that concern backups.

#include <filesystem>

#include "engine/base/time_format.h"
#include "fusefs/admin/backup_routes.h"
#include "fusefs/backup/directory_restore.h"
#include "fusefs/cli/commands.h"
#include "fusefs/cli/site_client.h"
#include "fusefs/config/config_file.h"
#include "fusefs/config/protection.h"
#include "fusefs/config/quantities.h"
#include "fusefs/host/environment.h"
#include "fusefs/host/terminal.h"
#include "peersync/backup/backup_check.h"
#include "peersync/backup/customer_files.h"
#include "peersync/backup/key_records.h"
#include "peersync/backup/prune.h"

namespace xlfs {
namespace {

constexpr std::chrono::seconds kStorePatience(60);

Result<remote::AwsProfile> store_profile(const BackupRequest& request) {
  const std::string store_url =
      request.url.substr(0, request.url.find('/', request.url.find("//") + 2));
  remote::AwsProfile profile = XLFS_TRY(remote::AwsSources(request.profile, store_url).load());
  if (!request.region.empty()) profile.region = request.region;
  return profile;
}

// Prints each problem as it is found, or gathers them for --json.
class ProblemList {
 public:
  explicit ProblemList(Manner manner) : manner_(manner) {}

  void add(const std::string& what, const std::string& cause) {
    problems_.push_back({{"path", what}, {"cause", cause}});
    if (!manner_.json) print_notice(concat(what, ": ", cause));
  }
  backup::ProblemSink sink() { return std::bind_front(&ProblemList::add, this); }

  // Prints the report or the summary. Fails with `consequence` if there was any problem.
  Result<void> conclude(const Json& report, const std::string& summary,
                        std::string_view consequence) const {
    Json document = with_format_version(report);
    document["problems"] = problems_;
    if (!print_as_json(manner_, document)) print_line(summary);
    return problems_.empty() ? Result<void>()
                             : Error(ErrorCode::kCorrupt, format_count(problems_.size(), "problem"),
                                     "; ", consequence);
  }

 private:
  const Manner manner_;
  Json problems_ = Json::array();
};

std::string describe_verification(const Json& report) {
  return concat("Checked ", format_count(report.at("snapshots"), "snapshot"), " with ",
                format_count(report.at("objects"), "object"), " (",
                format_bytes(report.at("bytes")), ").");
}

Result<void> add_backup(SiteClient& site, const BackupRequest& request) {
  const remote::AwsProfile profile = XLFS_TRY(store_profile(request));
  if (!profile.session_token.empty())
    return invalid("the credentials of ", profile.origin,
                   " are temporary, and a backup keeps its key; give a permanent one");
  if (!site.is_confidential())
    return invalid(
        "the store's key would reach the site in clear; run this on the site's host, or give its "
        "https URL");
  const Json body = {{"name", request.name},
                     {"url", request.url},
                     {"access_key", profile.credentials.access_key},
                     {"secret_key", profile.credentials.secret_key},
                     {"region", profile.region},
                     {"addressing", request.addressing},
                     {"buckets", request.buckets},
                     {"bandwidth_bytes_per_s", request.bandwidth_bytes_per_s}};
  const Json reply = XLFS_TRY(site.post("backups", {}, to_text(body)));
  print_line(concat("The backup ", request.name,
                    " now stores each snapshot. `xlfs backup run` waits for the newest."));
  if (!reply.at("has_schedule"))
    print_line("This site takes no snapshots by itself; set snapshots= for that.");
  return {};
}

std::string state_of_backup(const Json& backup) {
  if (!backup.at("error").is_null()) return "failing: " + text(backup.at("error"));
  if (!backup.at("sending").is_null())
    return concat("sending ", text(backup.at("sending")), ", ",
                  format_count(backup.at("paths_done"), "path"), " so far");
  if (backup.at("snapshots_waiting") != 0)
    return format_count(backup.at("snapshots_waiting"), "snapshot") + " waiting";
  return backup.at("snapshot").is_null() ? "waiting for a snapshot" : "up to date";
}

Result<void> list_backups(SiteClient& site, Manner manner) {
  const Json reply = XLFS_TRY(site.get("backups"));
  if (print_as_json(manner, reply)) return {};
  std::vector<std::vector<std::string>> rows = {{"NAME", "URL", "LAST SNAPSHOT", "STATE"}};
  for (const Json& backup : reply.at("backups"))
    rows.push_back({backup.at("name"), backup.at("url"),
                    backup.at("snapshot").is_null() ? "-" : text(backup.at("snapshot")),
                    state_of_backup(backup)});
  rows.size() > 1 ? print_table(rows) : print_line("There is no backup.");
  return {};
}

Result<void> await_backup(SiteClient& site, const std::string& name, Manner manner) {
  const Json backup = XLFS_TRY([&] {
    ProgressLine progress;
    return site.follow("backups/run", {{"name", name}},
                       [&](const Json& state) { progress.show(state_of_backup(state)); });
  }());
  if (!print_as_json(manner, backup))
    print_line(concat("The backup ", name, " has the snapshot ", text(backup.at("snapshot")), '.'));
  if (backup.at("files_lacking") == 0) return {};
  return Error(ErrorCode::kCorrupt, "it lacks ", format_count(backup.at("files_lacking"), "file"),
               " that the site cannot read; see `xlfs status` and the log");
}

Result<void> verify_on_site(SiteClient& site, const std::string& name, Manner manner) {
  ProblemList problems(manner);
  const Json report = XLFS_TRY([&] {
    ProgressLine progress;
    return site.follow(
        "backups/verify", {{"name", name}},
        [&](const Json& counts) { progress.show(describe_verification(counts)); },
        [&](const Json& item) { problems.add(item.at("path"), item.at("cause")); });
  }());
  return problems.conclude(report, describe_verification(report),
                           "the site now stores again what its last snapshot needs, and `xlfs "
                           "backup run` waits for that");
}

// A backup that is opened by its URL.
struct OpenBackup {
  backup::Destination& destination;
  const backup::BackupCatalog& catalog;
  const backup::BackupCipher* cipher;
};

Json describe(const backup::FoundManifest& found) {
  const bool is_read = found.failure.empty();
  return {{"name", is_read ? Json(found.manifest.name) : Json()},
          {"time", is_read ? Json(format_rfc3339(found.manifest.taken_at)) : Json()},
          {"stored", format_rfc3339(found.stored_at)},
          {"site", is_read ? Json(found.manifest.site.str()) : Json()},
          {"id", found.position.name()},
          {"whole", found.is_whole}};
}

void list_snapshots(const OpenBackup& backup, Manner manner) {
  Json reply = {{"format_version", kJsonFormatVersion}, {"snapshots", Json::array()}};
  std::vector<std::vector<std::string>> rows = {{"SNAPSHOT", "TAKEN", "STORED", ""}};
  for (const backup::FoundManifest* found : backup.catalog.snapshots()) {
    const Json& one = reply["snapshots"].emplace_back(describe(*found));
    rows.push_back({text(one.at(found->failure.empty() ? "name" : "id")),
                    found->failure.empty() ? to_the_second(one.at("time")) : "?",
                    to_the_second(one.at("stored")),
                    found->is_whole ? "" : "a manifest is missing or damaged"});
  }
  if (!print_as_json(manner, reply))
    rows.size() > 1 ? print_table(rows) : print_line("The backup has no snapshot.");
}

Result<void> verify_on_store(const OpenBackup& backup, Manner manner) {
  XLFS_TRY(backup.catalog.choose(""));
  ProblemList problems(manner);
  const Json report = backup_routes::describe(XLFS_TRY([&] {
    ProgressLine progress;
    return backup::check_backup(
        backup.destination, backup.catalog, backup.cipher, problems.sink(),
        [&](const backup::CheckReport& so_far) {
          progress.show(describe_verification(backup_routes::describe(so_far)));
        });
  }()));
  return problems.conclude(
      report, describe_verification(report),
      "run `xlfs backup verify SITE NAME`, and the site stores again what it still has");
}

Result<void> restore_backup(const OpenBackup& backup, const BackupRequest& request, Manner manner) {
  const backup::FoundManifest& chosen = *XLFS_TRY(backup.catalog.choose(request.snapshot));
  ProblemList problems(manner);
  const backup::Records tree = XLFS_TRY(backup.catalog.tree_of(chosen, problems.sink()));
  std::error_code failure;
  if (std::filesystem::create_directories(request.directory, failure); failure)
    return system_error(failure.value(), "cannot make " + request.directory);
  std::string path = std::filesystem::path('/' + request.path).lexically_normal().relative_path();
  if (path.ends_with('/')) path.pop_back();
  DirectoryRestore restore{request.directory, path, request.overwrites, backup.cipher};
  if (!request.customer_keys_file.empty()) {
    restore.customer_keys =
        XLFS_TRY(backup::parse_customer_keys(XLFS_TRY(read_text_file(request.customer_keys_file))));
  }
  const auto summary = [](const RestoredCounts& counts) {
    return concat("Restored ", format_count(counts.files, "file"), " (", format_bytes(counts.bytes),
                  ')');
  };
  const RestoredCounts counts = XLFS_TRY([&] {
    ProgressLine progress;
    return restore_directory(backup.destination, tree, restore, problems.sink(),
                             [&](const RestoredCounts& so_far) { progress.show(summary(so_far)); });
  }());
  const Json snapshot = describe(chosen);
  return problems.conclude({{"snapshot", snapshot},
                            {"files", counts.files},
                            {"files_already_there", counts.files_found},
                            {"directories", counts.directories},
                            {"bytes", counts.bytes}},
                           concat(summary(counts), " of the snapshot ",
                                  text(snapshot.at(chosen.failure.empty() ? "name" : "id")),
                                  ", stored at ", to_the_second(snapshot.at("stored")), '.'),
                           "all else is restored");
}

Result<void> prune_backup(const OpenBackup& backup, const BackupRequest& request, Timestamp now,
                          Manner manner) {
  XLFS_TRY(backup.catalog.choose(""));
  const backup::PrunePlan plan = XLFS_TRY(
      plan_prune(backup.destination, backup.catalog, XLFS_TRY(Schedule::parse(request.keep)), now));
  Json report = {{"snapshots_kept", plan.kept.size()},
                 {"snapshots_locked", plan.locked},
                 {"dropped", Json::array()}};
  for (const backup::FoundManifest* found : plan.dropped) {
    report["dropped"].push_back(describe(*found));
    if (!manner.json)
      print_line(concat(request.dry_run ? "Would drop " : "To drop: ",
                        found->failure.empty() ? found->manifest.name : found->position.name()));
  }
  std::string summary =
      concat(request.dry_run ? "Dry run: " : "", format_count(plan.kept.size(), "snapshot"),
             " kept, ", plan.locked, " of them only for object lock");
  ProblemList problems(manner);
  if (!request.dry_run) {
    if (!plan.dropped.empty())
      XLFS_TRY(ask_on_terminal(manner, "Delete these snapshots from the backup for ever?"));
    const backup::PruneReport done = XLFS_TRY(prune(backup.destination, backup.catalog, plan, now));
    report.update(
        {{"versions_removed", done.versions_removed}, {"versions_locked", done.versions_locked}});
    summary += concat("; removed ", format_count(done.versions_removed, "version"), ", and left ",
                      done.versions_locked, " that are still locked");
    if (!done.damage.empty()) problems.add("the backup", done.damage);
  }
  return problems.conclude(report, summary + '.',
                           "the snapshots that depend on that manifest were not thinned");
}

}  // namespace

Result<void> run_backup_on_site(SiteClient& site, const BackupRequest& request, Manner manner) {
  if (request.verb == "add") return add_backup(site, request);
  if (request.verb == "list") return list_backups(site, manner);
  if (request.verb == "run") return await_backup(site, request.name, manner);
  if (request.verb == "verify") return verify_on_site(site, request.name, manner);
  XLFS_TRY(ask_on_terminal(manner, concat("Stop backing up to ", request.name, '?')));
  XLFS_TRY(site.post("backups/remove", {{"name", request.name}}));
  print_line(concat("The backup ", request.name, " has ended. Its store keeps what it has."));
  return {};
}

Result<void> run_backup_on_store(const BackupRequest& request, Manner manner) {
  const auto profile = XLFS_TRY(store_profile(request));
  const auto addressing = XLFS_TRY(remote::parse_addressing(request.addressing));
  const backup::Address address{request.url, profile, addressing};
  if (const std::string& bundle =
          request.ca_file.empty() ? address.profile.ca_bundle : request.ca_file;
      !bundle.empty())
    XLFS_TRY(trust_bundle(bundle));
  std::optional<backup::BackupCipher> cipher;
  if (const auto key = XLFS_TRY(load_master_key(request.kms_key_file))) cipher.emplace(*key);
  const Clock clock;
  const Logger logger(Logger::Level::kWarning);
  const auto destination =
      XLFS_TRY(backup::Destination::open(address, kStorePatience, clock, logger));
  const auto catalog = XLFS_TRY(backup::BackupCatalog::read(*destination));
  if (cipher && (request.verb == "restore" || request.verb == "verify"))
    cipher = XLFS_TRY(backup::with_stored_keys(*destination, *cipher));
  const OpenBackup backup{*destination, *catalog, cipher ? &*cipher : nullptr};
  if (request.verb == "restore") return restore_backup(backup, request, manner);
  if (request.verb == "prune") return prune_backup(backup, request, clock.now(), manner);
  if (request.verb == "verify") return verify_on_store(backup, manner);
  list_snapshots(backup, manner);
  return {};
}

}  // namespace xlfs
