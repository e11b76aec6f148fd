#include "fusefs/admin/backup_routes.h"

#include "engine/base/interruption.h"
#include "engine/base/time_format.h"
#include "peersync/http/syntax.h"

namespace xlfs::backup_routes {
namespace {

Json describe(const SiteParts& parts, const BackupStatus& status) {
  const auto& [settings, added_at, progress, earlier_keys] = status.state;
  const std::optional<Snapshot>& last = progress.snapshot;
  return {{"name", status.name},
          {"url", settings.address.url},
          {"buckets", settings.buckets.empty() ? Json() : Json(settings.buckets)},
          {"bandwidth_bytes_per_s", unless_zero(settings.bandwidth_bytes_per_s)},
          {"snapshot", last ? Json(last->name) : Json()},
          {"snapshot_time", last ? Json(format_rfc3339(last->taken_at)) : Json()},
          {"stored", last ? Json(format_rfc3339(progress.stored_at)) : Json()},
          {"files_lacking", progress.unread.size()},
          {"snapshots_waiting", status.snapshots_waiting},
          {"overdue", parts.safeguards.is_overdue(status)},
          {"sending", or_null(status.sending)},
          {"paths_done", status.paths_done},
          {"sent_bytes", status.sent_bytes},
          {"error", or_null(status.error)}};
}

Result<backup::Settings> settings_in(const Json& given) try {
  backup::Settings settings{{given.at("url")},
                            given.value("bandwidth_bytes_per_s", uint64_t{0}),
                            given.value("buckets", std::set<std::string>())};
  settings.address.profile = {.credentials = {given.at("access_key"), given.at("secret_key")},
                              .region = given.value("region", ""),
                              .origin = "the key given to `xlfs backup add`"};
  settings.address.addressing =
      XLFS_TRY(remote::parse_addressing(given.value("addressing", "auto")));
  const std::string& region = settings.address.profile.region;
  if (region != http::encode_component(region))
    return invalid("'", printable(region), "' is not the name of a region");
  for (const auto& [name, value] : given.items()) {
    if (!contains(std::array{"name", "url", "bandwidth_bytes_per_s", "buckets", "access_key",
                             "secret_key", "region", "addressing"},
                  name))
      return invalid("this daemon does not support the field '", printable(name), "'");
  }
  return settings;
} catch (const Json::exception&) {
  return invalid("the body must be a JSON object with name, url, access_key and secret_key");
}

Result<std::shared_ptr<BackupJob>> job_in(const SiteParts& parts, const http::Request& request) {
  return parts.safeguards.backups().find(XLFS_TRY(required(request, "name")));
}

}  // namespace

Json describe_all(const SiteParts& parts) {
  Json all = Json::array();
  for (const BackupStatus& status : parts.safeguards.backups().statuses())
    all.push_back(describe(parts, status));
  return all;
}

AdminReply list(const SiteParts& parts, const http::Request&, std::string_view) {
  return reply_with({{"backups", describe_all(parts)}});
}

AdminReply add(const SiteParts& parts, const http::Request&, std::string_view body) {
  XLFS_TRY(check_not_read_only(parts));
  const Json given = Json::parse(body, nullptr, false);
  backup::Settings settings = XLFS_TRY(settings_in(given));
  const Json name = given.value("name", Json());
  XLFS_TRY(parts.safeguards.backups().add(name.is_string() ? text(name) : "", std::move(settings)));
  return reply_with({{"has_schedule", parts.config.snapshots.has_value()}});
}

AdminReply run(const SiteParts& parts, const http::Request& request, std::string_view) {
  const std::shared_ptr<BackupJob> job = XLFS_TRY(job_in(parts, request));
  if (std::ranges::none_of(*parts.store.snapshots(), &Snapshot::is_whole)) {
    XLFS_TRY(check_writable(parts));
    XLFS_TRY(parts.safeguards.snapshots().create({}));
  }
  return ProgressStream::reply(request, [&parts, job](ProgressStream& stream) -> Result<Json> {
    XLFS_TRY(job->await_stored([&] {
      stream.progress([&] { return describe(parts, job->status()); });
      return stream.go_on();
    }));
    return describe(parts, job->status());
  });
}

AdminReply verify(const SiteParts& parts, const http::Request& request, std::string_view) {
  const std::shared_ptr<BackupJob> job = XLFS_TRY(job_in(parts, request));
  return ProgressStream::reply(request, [job](ProgressStream& stream) -> Result<Json> {
    const Interruption interruption([&stream] { return stream.abandoned(); });
    return describe(XLFS_TRY(job->verify(
        [&stream](const std::string& what, const std::string& cause) {
          stream.item({{"path", what}, {"cause", cause}});
        },
        [&stream](const backup::CheckReport& report) {
          stream.progress([&report] { return describe(report); });
        })));
  });
}

AdminReply remove(const SiteParts& parts, const http::Request& request, std::string_view) {
  const std::string name = XLFS_TRY(required(request, "name"));
  XLFS_TRY(parts.safeguards.backups().remove(name));
  parts.logger.info("the backup ", name, " has been removed");
  return reply_with();
}

Json describe(const backup::CheckReport& report) {
  return {{"snapshots", report.snapshots},
          {"objects", report.objects},
          {"bytes", report.bytes},
          {"problem_count", report.problems}};
}

}  // namespace xlfs::backup_routes
