#include "peersync/group/site_routes.h"

#include <thread>

#include "peersync/group/bucket_receiver.h"
#include "peersync/group/group_changes.h"
#include "peersync/group/join.h"
#include "peersync/group/minio_identities.h"
#include "peersync/group/shared_bucket.h"
#include "peersync/group/site_summary.h"
#include "peersync/group/status_documents.h"
#include "peersync/protocol/api_error.h"
#include "peersync/replication/wire/pairing.h"

namespace xlfs {
namespace {

using Reply = Result<http::Response>;

constexpr std::string_view kResyncMetrics = "16";
constexpr std::chrono::milliseconds kProgressEvery(500);
constexpr size_t kMaxPeerBodyBytes = 64 * kMiB;

Reply done(const Result<void>& outcome) {
  return outcome ? Reply(http::Response{}) : outcome.error();
}

Reply group_info(const SiteContext& site, const Call&) {
  return json_response(format_group_info({site.membership.group(), site.is_tables_replica()},
                                         site.store.deployment_id()));
}

Reply add(const SiteContext& site, const Call& call) {
  XLFS_TRY(join_sites(site, XLFS_TRY(parse_candidates(call.body)),
                      call.parameter("replicateILMExpiry") == "true"));
  return json_response(R"({"success":true,"status":"The sites now replicate to each other."})");
}

Reply edit(const SiteContext& site, const Call& call) {
  EditRequest request = XLFS_TRY(parse_edit_request(call.body));
  if (call.parameter("enableILMExpiryReplication") == "true") request.edit.shares_lifecycle = true;
  if (call.parameter("disableILMExpiryReplication") == "true")
    request.edit.shares_lifecycle = false;
  XLFS_TRY(edit_site(site, request.site, request.edit));
  return json_response(R"({"success":true,"status":"The change is in force."})");
}

Reply remove(const SiteContext& site, const Call& call) {
  return json_response(
      format_removal(XLFS_TRY(remove_sites(site, XLFS_TRY(parse_departure(call.body))))));
}

Reply status(const SiteContext& site, const Call& call) {
  return json_response(XLFS_TRY(format_site_status(site, call.request)));
}

Reply resync(const SiteContext& site, const Call& call) {
  const Uuid peer = XLFS_TRY(parse_site(call.body)).id;
  const std::string_view operation = call.parameter("operation");
  if (operation != "start" && operation != "cancel")
    return not_implemented("the resync operation ", operation);
  const ResyncStatus outcome = XLFS_TRY(operation == "start" ? resync_site(site, peer)
                                                             : site.replicator.cancel_resync(peer));
  return json_response(format_resync_operation(operation, outcome));
}

std::optional<ResyncStatus> resync_of(const SiteContext& site, const Uuid& peer) {
  for (const PeerStatus& link : site.replicator.statuses()) {
    if (link.deployment_id == peer) return link.resync;
  }
  return std::nullopt;
}

// Sends lines until the resync ends, or until `n` have been sent.
Reply resync_progress(const SiteContext& site, const Call& call) {
  if (call.parameter("types") != kResyncMetrics)
    return not_implemented("live metrics other than a resync's");
  const SiteEntry peer = XLFS_TRY(
      site.membership.group().require(Uuid::parse(call.parameter("by-depID")).value_or(Uuid())));
  if (!resync_of(site, peer.id))
    return Error(ErrorCode::kNotFound, "no resync of ", peer.name, " has been started");
  http::Response response = json_response("");
  response.stream = [&site, id = peer.id,
                     limit = parse_integer<uint64_t>(call.parameter("n")).value_or(0),
                     abandoned = call.request.abandoned](const http::Sink& sink) -> Result<void> {
    for (uint64_t line = 1;; ++line) {
      const auto progress = resync_of(site, id);
      const bool is_final =
          line == limit || !progress || progress->state != ResyncStatus::State::kOngoing;
      XLFS_TRY(sink(format_resync_progress(id, progress, site.clock.now(), is_final)));
      if (is_final || (abandoned && abandoned())) return {};
      std::this_thread::sleep_for(kProgressEvery);
    }
  };
  return response;
}

Reply metainfo(const SiteContext& site, const Call& call) {
  return json_response(XLFS_TRY(format_summary(site.store, site.registry, site.membership.group(),
                                               summary_query(call.request))));
}

// xlfs has neither LDAP nor OpenID.
Reply identity_providers(const SiteContext&, const Call&) {
  return json_response("{}");
}

Reply accept_join(const SiteContext& site, const Call& call) {
  return done(accept_invitation(site, XLFS_TRY(parse_invitation(call.body))));
}

Reply accept_departure(const SiteContext& site, const Call& call) {
  return done(site.membership.depart(XLFS_TRY(parse_departure(call.body))));
}

Reply accept_edit(const SiteContext& site, const Call& call) {
  return done(site.membership.follow(XLFS_TRY(parse_site(call.body))));
}

Reply bucket_operation(const SiteContext& site, const Call& call) {
  return done(take_bucket_operation(site, call.request));
}

Reply bucket_setting(const SiteContext& site, const Call& call) {
  return done(take_minio_setting(site, call.request, call.body));
}

Reply shared_bucket(const SiteContext& site, const Call& call) {
  return done(take_bucket(site, XLFS_TRY(parse_shared_bucket(call.body)), Writer::kPeer,
                          gaps_of_shared_bucket(call.body)));
}

Reply identity_item(const SiteContext& site, const Call& call) {
  return done(take_minio_identity(site.registry, call.request, call.body));
}

}  // namespace

void add_site_routes(Gateway& gateway, const SiteContext& site, IdentitySender& identities) {
  const auto route = [&](const char* method, std::string path, std::string_view action,
                         Reply (*handler)(const SiteContext&, const Call&), bool sealed = false) {
    gateway.add({.method = method,
                 .selector = std::move(path),
                 .action = action,
                 .handler = [&site, handler](Call& call) { return handler(site, call); },
                 .sealed_request = sealed,
                 .controls_standby = action == actions::kAddSites ||
                                     action == actions::kRemoveSites ||
                                     action == actions::kSiteOperation});
  };
  const auto at = [](const char* name) { return concat(kSitePrefix, name); };
  route("PUT", at("add"), actions::kAddSites, add, true);
  route("PUT", at("edit"), actions::kAddSites, edit, true);
  route("PUT", at("remove"), actions::kRemoveSites, remove);
  route("PUT", at("resync/op"), actions::kResyncSite, resync);
  route("GET", concat(kAdminPrefix, "metrics"), actions::kServerInfo, resync_progress);
  route("GET", at("info"), actions::kSiteInfo, group_info);
  route("GET", at("status"), actions::kSiteInfo, status);
  route("GET", at("metainfo"), actions::kSiteInfo, metainfo);
  route("GET", at("peer/idp-settings"), actions::kSiteInfo, identity_providers);
  route("PUT", at("peer/join"), actions::kSiteOperation, accept_join, true);
  route("PUT", at("peer/remove"), actions::kSiteOperation, accept_departure);
  route("PUT", at("peer/edit"), actions::kSiteOperation, accept_edit);
  // What these routes store is passed on to no other site, so only a peer may call them.
  route("PUT", at("peer/bucket-ops"), actions::kReplicate, bucket_operation);
  route("PUT", at("peer/bucket-meta"), actions::kReplicate, bucket_setting);
  route("PUT", at("peer/iam-item"), actions::kReplicate, identity_item);
  route("PUT", std::string(kPeerBucketPath), actions::kReplicate, shared_bucket);
  add_peer_route(gateway, "GET", kPeerIdentitiesPath, [&identities](Call& call) -> Reply {
    return json_response(identities.position(call.request));
  });
  const auto take_identities = [&identities](Call& call) -> Reply {
    return json_response(XLFS_TRY(identities.take(call.request, call.body)));
  };
  add_peer_route(gateway, "PUT", kPeerIdentitiesPath, take_identities, kMaxPeerBodyBytes);
}

}  // namespace xlfs
