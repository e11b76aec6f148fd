#include "peersync/group/remote_site.h"

#include "peersync/protocol/xml.h"

namespace xlfs {

Result<RemoteSite> RemoteSite::of_peer(const SiteContext& site, const Peer& peer) {
  const std::shared_ptr<PeerClient> client = site.replicator.connect(peer);
  XLFS_TRY(client->greet(site.stopping));
  RemoteSite remote(site, peer.url, client->credentials());
  remote.peer_ = client;
  return remote;
}

Result<std::string> RemoteSite::call(http::ClientRequest request) const {
  request.cancelled = site_.stopping;
  // A site answers a GET about its group at once, or else it is as good as down.
  request.stall_timeout = std::chrono::seconds(
      request.query.contains("api-version") && request.method == "GET" ? 10 : 30);
  auto reply =
      peer_ ? peer_->call(std::move(request))
            : SignedClient({.url = url_}, credentials_, site_.clock).call(std::move(request));
  if (reply) return std::move(reply->body);
  const Error& error = reply.error();
  if (error.message.find(url_) != std::string::npos) return error;
  const bool denied = error.code == ErrorCode::kAccessDenied;
  return Error(error.code, url_, denied ? " refused the credentials: " : ": ", error.message);
}

Result<void> RemoteSite::put(std::string_view route, std::string body) const {
  XLFS_TRY(call(site_request("PUT", route, std::move(body))));
  return {};
}

Result<Uuid> RemoteSite::deployment_id() const {
  auto id = parse_server_info(XLFS_TRY(call({.path = concat(kAdminPrefix, "info")})));
  if (!id) return invalid(url_, ": ", id.error().message);
  return id;
}

Result<GroupInfo> RemoteSite::group_info() const {
  return parse_group_info(XLFS_TRY(call(site_request("GET", "info"))));
}

Result<bool> RemoteSite::holds_data() const {
  const XmlElement list =
      XLFS_TRY(parse_xml(XLFS_TRY(call({.path = "/"})), "ListAllMyBucketsResult"));
  const XmlElement* buckets = list.find("Buckets");
  if (buckets == nullptr) return false;
  for (const XmlElement& bucket : buckets->children) {
    const http::ClientRequest request{
        .path = concat('/', bucket.text_of("Name")),
        .query = {{"versions", ""}, {"max-keys", "1"}, {"encoding-type", "url"}}};
    const XmlElement page = XLFS_TRY(parse_xml(XLFS_TRY(call(request)), "ListVersionsResult"));
    if (page.find("Version") != nullptr || page.find("DeleteMarker") != nullptr) return true;
  }
  return false;
}

}  // namespace xlfs
