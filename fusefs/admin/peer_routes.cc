#include "fusefs/admin/peer_routes.h"

#include <thread>

#include "engine/api/metadata_keys.h"
#include "engine/base/time_format.h"
#include "engine/meta/version_name.h"
#include "fusefs/config/peer_mode.h"
#include "fusefs/mapping/name_escape.h"
#include "peersync/admin/administration.h"
#include "peersync/failover/conflicts.h"
#include "peersync/failover/inventory.h"
#include "peersync/failover/verify.h"
#include "peersync/replication/wire/work.h"
#include "peersync/state/role.h"

namespace xlfs::peer_routes {
namespace {

Result<PeerStatus> find_peer(const SiteParts& parts, std::string_view name) {
  std::string names;
  for (PeerStatus& peer : parts.service.replicator().statuses()) {
    if (peer.name == name) return std::move(peer);
    names += concat(names.empty() ? "" : ", ", peer.name);
  }
  return Error(ErrorCode::kNotFound, "this site has no peer named '", name, "'; it has ",
               names.empty() ? "none" : names);
}

const char* kind_of(const Change& change) {
  if (change.bucket == keys::kSystemBucket) return "identities";
  switch (change.kind) {
    case Change::Kind::kVersionAdded:
      return "write";
    case Change::Kind::kDeleteMarkerAdded:
      return "delete";
    case Change::Kind::kVersionRemoved:
      return "purge";
    case Change::Kind::kVersionUpdated:
      return "metadata";
    case Change::Kind::kBucketRemoved:
      return "bucket-removal";
    case Change::Kind::kBucketSettingChanged:
      return "setting";
    case Change::Kind::kBucketMade:
    case Change::Kind::kNothing:
      break;
  }
  return change.key.empty() ? "bucket" : "metadata";
}

Json describe(std::string_view peer, const OwedChange& owed) {
  const Change& change = owed.change;
  const bool is_identity = change.bucket == keys::kSystemBucket;
  const bool has_version =
      !is_identity && !change.key.empty() && change.kind != Change::Kind::kBucketSettingChanged;
  return {{"peer", peer},
          {"kind", kind_of(change)},
          {"bucket", or_null(is_identity ? "" : change.bucket)},
          {"key", or_null(is_identity ? "" : change.key)},
          {"version_id", or_null(has_version ? version_name(change.version) : "")},
          {"time", format_rfc3339(change.stamp)},
          {"size_bytes", tally_of(change).size_bytes},
          {"error", or_null(owed.error)}};
}

// Runs one of the replicator's lists, and adds its totals to `summary`. `stream` may be null.
Result<void> list_into(Json& summary, ProgressStream* stream,
                       const std::function<Result<void>(const OwedVisitor&)>& list) {
  const std::string name = summary.at("name");
  Tally total;
  XLFS_TRY(list([&](const OwedChange& owed) {
    total += tally_of(owed.change);
    return stream == nullptr || stream->item(describe(name, owed));
  }));
  summary["count"] = total.count;
  summary["bytes"] = total.size_bytes;
  return {};
}

Result<Json> list_inbound(const SiteParts& parts, ProgressStream* stream) {
  Replicator& replicator = parts.service.replicator();
  Json peers = Json::array();
  for (const InboundSource& source : replicator.sources()) {
    peers.push_back(peer_routes::describe(source));
    XLFS_TRY(list_into(peers.back(), stream, [&](const OwedVisitor& visit) {
      return replicator.list_inbound(source.id, visit);
    }));
  }
  return peers;
}

Result<Json> list_outbound(const SiteParts& parts, ProgressStream& stream) {
  Replicator& replicator = parts.service.replicator();
  Json peers = Json::array();
  for (const PeerStatus& peer : replicator.statuses()) {
    peers.push_back({{"name", peer.name},
                     {"deployment_id", peer.deployment_id.str()},
                     {"online", peer.online},
                     {"walking", peer.walking}});
    XLFS_TRY(list_into(peers.back(), &stream, [&](const OwedVisitor& visit) {
      return replicator.list_owed(peer.deployment_id, visit);
    }));
  }
  return peers;
}

// Until two sites have heard from each other, neither can say whether it lacks a first copy.
void await_first_notice(Replicator& replicator, std::string_view name) {
  const auto end = steady_now() + 3s;
  const auto is_heard = [&](const InboundSource& source) {
    return source.name == name && source.is_peer && source.last_heard;
  };
  const auto is_minio = [&](const PeerStatus& peer) {
    return peer.name == name && peer.online && !peer.is_xlfs;
  };
  for (; steady_now() < end; std::this_thread::sleep_for(10ms)) {
    const std::vector<InboundSource> sources = replicator.sources();
    const std::vector<PeerStatus> peers = replicator.statuses();
    if (std::ranges::any_of(sources, is_heard) || std::ranges::any_of(peers, is_minio)) return;
  }
}

Json counts_of(const VerifyReport& report) {
  return {{"keys_checked", report.keys_checked},
          {"versions_checked", report.versions_checked},
          {"differences", report.differences},
          {"owed", report.owed}};
}

Json describe(const VerifyReport& report) {
  Json result = counts_of(report);
  Json& findings = result["findings"] = Json::array();
  for (const Finding& finding : report.findings) {
    findings.push_back(
        {{"kind", finding.kind == Finding::Kind::kOwed ? "owed" : "differs"},
         {"bucket", finding.bucket},
         {"key", or_null(finding.key)},
         {"version_id", or_null(finding.version ? version_name(*finding.version) : "")},
         {"reason", finding.reason}});
  }
  return result;
}

// The conflict's path below the mount's root. Empty if the mount does not show that bucket.
std::string path_of(const SiteConfig& config, const Conflict& conflict) {
  if (!config.bucket.empty() && config.bucket != conflict.bucket) return {};
  const ObjectVersion& live =
      conflict.current.delete_marker ? conflict.losers[0] : conflict.current;
  std::string path = config.bucket.empty() ? conflict.bucket : "";
  for (const std::string_view segment : split(conflict.key, '/')) {
    const bool is_last = segment.end() == std::string_view(conflict.key).end();
    path += concat(path.empty() ? "" : "/",
                   name_for(segment, is_last ? value_of(live.system, keys::kName) : ""));
  }
  return path;
}

Json describe(const ObjectVersion& version, const Metadata& site_names) {
  const std::string_view origin = value_of(version.system, keys::kOrigin);
  return {{"version_id", version_name(version.id)},
          {"time", format_rfc3339(version.stamp)},
          {"delete_marker", version.delete_marker},
          {"size_bytes", version.size_bytes},
          {"origin", or_null(origin)},
          {"site", or_null(value_of(site_names, origin))},
          {"stranded", version.system.contains(keys::kStrandedBy)}};
}

}  // namespace

Json describe(const InboundSource& source) {
  return {{"name", source.name},
          {"deployment_id", source.id.str()},
          {"removed", !source.is_peer},
          {"last_heard", or_null(source.last_heard)},
          {"complete_until", or_null(source.complete_until)},
          {"first_copy", source.is_first_copy},
          {"parked_count", source.parked_count},
          {"watermark", or_null(source.watermark ? format_rfc3339(source.watermark->at) : "")}};
}

AdminReply add(const SiteParts& parts, const http::Request& request, std::string_view body) {
  PeerRequest peer;
  std::string mode_name;
  try {
    const Json fields = Json::parse(body);
    peer = {.name = fields.at("name"),
            .url = fields.at("url"),
            .own_name = fields.value("own_name", ""),
            .own_url = fields.value("own_url", "")};
    if (fields.contains("access_key")) {
      peer.credentials = Credentials{fields.at("access_key"), fields.at("secret_key")};
    }
    mode_name = fields.value("mode", "async");
  } catch (const Json::exception&) {
    // The exception's text may quote the secret.
    return invalid("the body must be a JSON object with the strings name and url");
  }
  const PeerMode mode = XLFS_TRY(parse_peer_mode(mode_name));
  XLFS_TRY(cut(parts, request));
  XLFS_TRY(parts.service.add_peer(peer));
  await_first_notice(parts.service.replicator(), peer.name);
  if (mode == PeerMode::kAsync) return reply_with();
  const Uuid id = XLFS_TRY(find_peer(parts, peer.name)).deployment_id;
  const Result<void> edited = parts.service.administration().edit_peer(id, {.mode = mode});
  if (edited) return reply_with();
  return Error(edited.error().code, "joined ", peer.name,
               ", but as async: ", edited.error().message);
}

AdminReply set(const SiteParts& parts, const http::Request& request, std::string_view) {
  const PeerStatus peer = XLFS_TRY(find_peer(parts, request.parameter("name")));
  PeerEdit edit;
  if (request.query.contains("mode"))
    edit.mode = XLFS_TRY(parse_peer_mode(request.parameter("mode")));
  if (request.query.contains("url")) edit.url = request.parameter("url");
  if (request.query.contains("bandwidth")) {
    edit.bandwidth_bytes_per_s = parse_integer<uint64_t>(request.parameter("bandwidth"));
    if (!edit.bandwidth_bytes_per_s) return invalid("bandwidth must be in bytes a second");
  }
  XLFS_TRY(parts.service.administration().edit_peer(peer.deployment_id, edit));
  return reply_with();
}

AdminReply remove(const SiteParts& parts, const http::Request& request, std::string_view) {
  const std::string_view name = request.parameter("name");
  Replicator& replicator = parts.service.replicator();
  if (!XLFS_TRY(flag(request, "forget"))) {
    const Uuid id = XLFS_TRY(find_peer(parts, name)).deployment_id;
    const auto not_told = XLFS_TRY(parts.service.administration().remove_peer(id));
    return reply_with({{"not_told", not_told}});
  }
  bool is_known = false;
  for (const InboundSource& source : replicator.sources()) {
    if (source.is_peer || source.name != name) continue;
    XLFS_TRY(replicator.forget_source(source.id));
    is_known = true;
  }
  if (is_known) return reply_with();
  return Error(ErrorCode::kNotFound, "no removed peer is named '", name,
               "'; `xlfs owed --inbound` lists them");
}

AdminReply renew(const SiteParts& parts, const http::Request& request, std::string_view) {
  const PeerStatus peer = XLFS_TRY(find_peer(parts, request.parameter("name")));
  const auto client = parts.service.replicator().client_of(peer.deployment_id);
  if (!client) return invalid(peer.name, " has been removed");
  XLFS_TRY(client->renew_secret());
  return reply_with();
}

AdminReply resync(const SiteParts& parts, const http::Request& request, std::string_view) {
  const Uuid id = XLFS_TRY(find_peer(parts, request.parameter("name"))).deployment_id;
  const bool cancel = XLFS_TRY(flag(request, "cancel"));
  const ResyncStatus status = XLFS_TRY(cancel ? parts.service.replicator().cancel_resync(id)
                                              : parts.service.administration().resync_peer(id));
  return reply_with({{"id", status.id.str()}});
}

AdminReply verify(const SiteParts& parts, const http::Request& request, std::string_view) {
  const bool deep = XLFS_TRY(flag(request, "deep"));
  const PeerStatus peer = XLFS_TRY(find_peer(parts, request.parameter("name")));
  XLFS_TRY(cut(parts, request));
  const auto work = [&parts, peer, deep](ProgressStream& stream) -> Result<Json> {
    Replicator& replicator = parts.service.replicator();
    const std::shared_ptr<PeerClient> client = replicator.client_of(peer.deployment_id);
    const auto identity = client ? client->greet() : invalid("it has been removed");
    if (!identity) {
      return Error(ErrorCode::kUnavailable, "cannot compare with ", peer.name, ": ",
                   identity.error().message);
    }
    const InventoryOptions options{deep, [&stream] { return stream.abandoned(); }};
    const auto here =
        local_inventory(parts.store, replicator, peer.deployment_id, identity->is_xlfs, options);
    const auto there = identity->is_xlfs
                           ? xlfs_inventory(*client, parts.store.deployment_id(), options)
                           : minio_inventory(*client, options);
    const auto progress = [&stream](const VerifyReport& report) {
      stream.progress([&report] { return counts_of(report); });
    };
    const auto is_sent = [&replicator](std::string_view bucket) {
      return replicator.sends(bucket);
    };
    return describe(XLFS_TRY(xlfs::verify(*here, *there, {deep, progress, is_sent})));
  };
  return ProgressStream::reply(request, work);
}

AdminReply owed(const SiteParts& parts, const http::Request& request, std::string_view) {
  const bool inbound = XLFS_TRY(flag(request, "inbound"));
  return ProgressStream::reply(request, [&parts, inbound](ProgressStream& stream) -> Result<Json> {
    Json result = {{"inbound", inbound}, {"time", format_rfc3339(parts.clock.now())}};
    // This is counted first, so that a file which settles meanwhile is seen at least once.
    if (!inbound) result["unsettled_files"] = parts.volume.status().unsettled_files;
    result["peers"] =
        XLFS_TRY(inbound ? list_inbound(parts, &stream) : list_outbound(parts, stream));
    return result;
  });
}

AdminReply role(const SiteParts& parts, const http::Request& request, std::string_view) {
  const Role wanted = XLFS_TRY(parse_role(request.parameter("role")));
  const bool takes_over = XLFS_TRY(flag(request, "take_over"));
  if (takes_over && wanted != Role::kActive) return invalid("take_over goes with the role active");
  Replicator& replicator = parts.service.replicator();
  const Role before = parts.service.role().role();
  const auto began = steady_now();
  // The list is read before the role changes, so that a failure leaves the site as it was.
  Json inbound = wanted == Role::kActive ? XLFS_TRY(list_inbound(parts, nullptr)) : Json::array();
  Activation activation;
  if (wanted == Role::kActive) {
    activation = XLFS_TRY(replicator.activate(takes_over, request.abandoned));
  } else {
    XLFS_TRY(replicator.step_down());
  }
  if (activation.has_opened_term) {
    if (auto after = list_inbound(parts, nullptr)) inbound = after.take();
    if (const Result<void> taken = parts.tables.take_over(); !taken) {
      return Error(taken.error().code,
                   "this site is now active, but not the tables primary: ", taken.error().message,
                   "; run `xlfs tables failover`");
    }
  }
  if (before == Role::kPassive && wanted == Role::kActive) {
    // The promotion stands even if its duration cannot be recorded.
    std::ignore = parts.safeguards.measurements().note_promotion(steady_now() - began);
  }
  // What the mount has already accepted still has to reach the peers.
  if (wanted == Role::kPassive) XLFS_TRY(cut(parts, request));
  return reply_with({{"role", name_of(wanted)},
                     {"previous_role", name_of(before)},
                     {"opened_term", activation.has_opened_term},
                     {"away", activation.away},
                     {"mountpoint", or_null(parts.config.mountpoint)},
                     {"inbound", std::move(inbound)}});
}

AdminReply resolve_conflicts(const SiteParts& parts, const http::Request&, std::string_view) {
  Conflicts& all = parts.service.conflicts();
  uint64_t count = 0;
  Result<void> resolved;
  XLFS_TRY(all.list([&](const Conflict& conflict) {
    ++count;
    resolved = all.resolve(conflict);
    return resolved.ok();
  }));
  XLFS_TRY(resolved);
  return reply_with({{"count", count}});
}

AdminReply conflicts(const SiteParts& parts, const http::Request& request, std::string_view) {
  return ProgressStream::reply(request, [&parts](ProgressStream& stream) -> Result<Json> {
    Metadata names;
    for (const InboundSource& source : parts.service.replicator().sources()) {
      names[source.id.str()] = source.name;
    }
    for (const SiteEntry& site : parts.service.administration().group().sites) {
      names[site.id.str()] = site.name;
    }
    uint64_t count = 0;
    XLFS_TRY(parts.service.conflicts().list([&](const Conflict& conflict) {
      ++count;
      const std::string path = path_of(parts.config, conflict);
      const std::string& root = parts.config.mountpoint;
      Json entry = {
          {"bucket", conflict.bucket},
          {"key", conflict.key},
          {"path", or_null(path.empty() || root.empty() ? path : concat(root, '/', path))},
          {"current", describe(conflict.current, names)},
          {"losers", Json::array()}};
      for (const ObjectVersion& loser : conflict.losers) {
        entry["losers"].push_back(describe(loser, names));
      }
      return stream.item(entry);
    }));
    return Json{{"count", count}};
  });
}

}  // namespace xlfs::peer_routes
