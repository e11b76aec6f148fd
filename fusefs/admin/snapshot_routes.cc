#include "fusefs/admin/snapshot_routes.h"

#include "engine/base/duration.h"
#include "engine/base/time_format.h"

namespace xlfs::snapshot_routes {
namespace {

const char* name_of(Snapshot::State state) {
  switch (state) {
    case Snapshot::State::kWhole:
      return "whole";
    case Snapshot::State::kArriving:
      return "arriving";
    case Snapshot::State::kDeleted:
      return "deleted";
    case Snapshot::State::kDamaged:
      break;
  }
  return "damaged";
}

Json describe(const SiteParts& parts, const Snapshot& snapshot) {
  Json lacking = Json::array();
  for (const Gap& gap : snapshot.exceptions) lacking.push_back(gap.path);
  const bool is_locked = snapshot.lock_end() > parts.clock.now();
  return {{"name", snapshot.name},
          {"id", snapshot.id.str()},
          {"time", format_rfc3339(snapshot.taken_at)},
          {"origin", snapshot.origin.str()},
          {"state", name_of(snapshot.state)},
          {"scheduled", snapshot.is_scheduled},
          {"locked_until", is_locked ? Json(format_rfc3339(snapshot.lock_end())) : Json()},
          {"buckets", snapshot.buckets},
          {"lacks", std::move(lacking)},
          {"peers", parts.service.replicator().peers_with(snapshot)}};
}

}  // namespace

Json describe_all(const SiteParts& parts) {
  Json all = Json::array();
  for (const Snapshots snapshots = parts.store.snapshots(); const Snapshot& snapshot : *snapshots) {
    if (!snapshot.is_deleted()) all.push_back(describe(parts, snapshot));
  }
  return all;
}

AdminReply list(const SiteParts& parts, const http::Request& request, std::string_view) {
  const bool measures = !request.query.contains("sizes") || XLFS_TRY(flag(request, "sizes"));
  return ProgressStream::reply(
      request, [&parts, &request, measures](ProgressStream& stream) -> Result<Json> {
        if (!measures) return Json{{"snapshots", describe_all(parts)}};
        // The list is needed most when the drives are full, so it does without sizes if it must.
        std::ignore = cut(parts, request, steady_now() + 5s);
        const auto sizes =
            parts.safeguards.sizes().measure(true, [&stream] { return stream.go_on(); });
        Json all = describe_all(parts);
        for (Json& snapshot : all) {
          const Uuid id = *Uuid::parse(text(snapshot.at("id")));
          snapshot["unique_bytes"] = sizes && sizes->contains(id) ? Json(sizes->at(id)) : Json();
        }
        return Json{{"snapshots", std::move(all)}};
      });
}

AdminReply create(const SiteParts& parts, const http::Request& request, std::string_view) {
  XLFS_TRY(check_writable(parts));
  SnapshotKeeper::Request wanted{std::string(request.parameter("name"))};
  if (request.query.contains("name")) XLFS_TRY(check_snapshot_name(wanted.name));
  if (request.query.contains("lock"))
    wanted.lock = XLFS_TRY(parse_duration(request.parameter("lock")));
  Json made = describe(parts, XLFS_TRY(parts.safeguards.snapshots().create(wanted)));
  made["old_versions_expire"] = parts.store.keeps_history();
  return reply_with(made);
}

AdminReply lock(const SiteParts& parts, const http::Request& request, std::string_view) {
  XLFS_TRY(check_not_read_only(parts));
  const auto duration = XLFS_TRY(parse_duration(XLFS_TRY(required(request, "lock"))));
  return reply_with(describe(parts, XLFS_TRY(parts.safeguards.snapshots().lock(
                                        XLFS_TRY(required(request, "name")), duration))));
}

AdminReply remove(const SiteParts& parts, const http::Request& request, std::string_view) {
  XLFS_TRY(check_not_read_only(parts));
  const std::string name = XLFS_TRY(required(request, "name"));
  XLFS_TRY(parts.safeguards.snapshots().remove(name));
  parts.logger.info("the snapshot ", name, " has been deleted");
  return reply_with({{"old_versions_expire", parts.store.keeps_history()}});
}

AdminReply dismiss_burst(const SiteParts& parts, const http::Request&, std::string_view) {
  XLFS_TRY(parts.safeguards.bursts().dismiss());
  return reply_with();
}

}  // namespace xlfs::snapshot_routes
