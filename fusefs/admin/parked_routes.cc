#include "fusefs/admin/parked_routes.h"

namespace xlfs::parked_routes {
namespace {

// Gives "" for a change to users and policies.
std::string path_of(const ParkedChange& change) {
  return change.bucket == keys::kSystemBucket ? "" : concat(change.bucket, '/', change.key);
}

struct Selection {
  std::string path;
  size_t unstored_count = 0;
  std::vector<ParkedChange> unsent;

  size_t count() const { return unstored_count + unsent.size(); }
};

// Finds the parked changes at a path, which is either as the list gives it or a path on the mount.
Result<Selection> select(const SiteParts& parts, const http::Request& request) {
  std::string_view given = request.parameter("path");
  if (given.empty()) return invalid("the parameter path is missing");
  std::vector<std::string> candidates{std::string(given), concat(given, '/')};
  const std::string root = parts.config.mountpoint + '/';
  if (concat(given, '/').starts_with(root)) {
    const KeyScope place = XLFS_TRY(parts.volume.locate(given.substr(root.size() - 1)));
    candidates.push_back(store_path_of(place));
  }
  for (const std::string& path : candidates) {
    Selection found{path, parts.volume.parked(path).size(), parts.service.replicator().parked()};
    std::erase_if(found.unsent,
                  [&](const ParkedChange& change) { return !Gap{path}.covers(path_of(change)); });
    if (found.count() > 0) return found;
  }
  return Error(ErrorCode::kNotFound, "nothing is parked at ", given, "; see `xlfs parked`");
}

Json describe(std::string_view path, std::string_view peer, std::string_view cause,
              Timestamp since) {
  return {{"path", or_null(path)},
          {"peer", or_null(peer)},
          {"cause", cause},
          {"since", format_rfc3339(since)}};
}

}  // namespace

AdminReply list(const SiteParts& parts, const http::Request&, std::string_view) {
  Json all = Json::array();
  for (const ParkedFile& file : parts.volume.parked(""))
    all.push_back(describe(file.path, "", file.cause, file.since));
  for (const ParkedChange& change : parts.service.replicator().parked()) {
    all.push_back(describe(path_of(change), change.peer, change.cause, change.since));
  }
  return reply_with({{"parked", std::move(all)}});
}

AdminReply retry(const SiteParts& parts, const http::Request& request, std::string_view) {
  const Selection chosen = XLFS_TRY(select(parts, request));
  for (const ParkedChange& change : chosen.unsent) parts.service.replicator().retry_parked(change);
  XLFS_TRY(parts.volume.retry_parked(chosen.path));
  return reply_with({{"count", chosen.count()}});
}

AdminReply discard(const SiteParts& parts, const http::Request& request, std::string_view) {
  const Selection chosen = XLFS_TRY(select(parts, request));
  for (const ParkedChange& change : chosen.unsent)
    XLFS_TRY(parts.service.replicator().discard_parked(change));
  if (chosen.unstored_count == 0) return reply_with({{"count", chosen.count()}});
  XLFS_TRY(parts.volume.discard_parked(chosen.path));
  if (parts.volume.parked(chosen.path).empty()) return reply_with({{"count", chosen.count()}});
  return Error(ErrorCode::kBusy, chosen.path, " waits for another parked change; discard that one");
}

}  // namespace xlfs::parked_routes
