#include "peersync/s3/proxy.h"

#include <algorithm>
#include <future>

#include "engine/meta/object_lock.h"
#include "engine/meta/replication_marks.h"
#include "peersync/protocol/encryption_headers.h"
#include "peersync/protocol/tags.h"
#include "peersync/replication/wire/peer_client.h"
#include "peersync/s3/labels.h"
#include "peersync/s3/request_fields.h"

namespace xlfs::s3 {
namespace {

constexpr std::string_view kDeleteMarker = "x-amz-delete-marker";
// A peer that hangs delays each miss by this much, until it is seen to be offline.
constexpr auto kProxyPatience = 3s;
constexpr size_t kMaxTaggingBytes = 64 * kKiB;

// A peer that has the object, and what it said to a HEAD.
struct Holder {
  std::shared_ptr<PeerClient> peer;
  http::ClientResponse head;
};

// Whether this site knows that the key, or a version of it, was deleted.
Result<bool> knows_of_deletion(Context& context, const Call& call) {
  const auto entries = XLFS_TRY(context.store.entries(call.bucket, call.key));
  return std::ranges::any_of(entries, [](const ObjectVersion& entry) {
    return entry.delete_marker || marks::is_hidden(entry);
  });
}

http::ClientRequest request_for(const Call& call, const char* method, std::string_view version_id) {
  http::ClientRequest request{.method = method, .path = call.request.path};
  if (!version_id.empty()) request.query.emplace("versionId", version_id);
  request.headers.add(kProxyRequest, "true");
  request.max_reply_bytes = kMaxTaggingBytes;
  request.connect_timeout = kProxyPatience;
  request.stall_timeout = kProxyPatience;
  request.cancelled = call.request.abandoned;
  return request;
}

void pass_on(const Call& call, std::initializer_list<std::string_view> names,
             http::ClientRequest& request) {
  for (const std::string_view name : names) {
    if (call.request.headers.has(name)) request.headers.add(name, call.header(name));
  }
  if (const auto part = call.request.query.find("partNumber"); part != call.request.query.end()) {
    request.query.insert(*part);
  }
}

void pass_on_customer_key(const Call& call, http::ClientRequest& request) {
  for (const auto& [name, value] : call.request.headers) {
    if (is_customer_header(to_lower(name), kCustomerHeaders)) request.headers.add(name, value);
  }
}

// The peer with the newest copy. None if any site knows of a deletion, as the others are behind.
std::optional<Holder> find_holder(Context& context, const Call& call,
                                  const http::ClientRequest& head) {
  auto peers = context.replicator.proxy_peers();
  if (head.headers.has(concat(kCustomerHeaders, "key")))
    std::erase_if(peers, [](const auto& peer) { return !peer->is_confidential(); });
  if (peers.empty()) return std::nullopt;
  if (const auto deleted = knows_of_deletion(context, call); !deleted || *deleted) return {};
  std::vector<std::future<Result<http::ClientResponse>>> answers;
  answers.reserve(peers.size());
  for (const auto& peer : peers) {
    const auto policy =
        answers.empty() ? std::launch::deferred : std::launch::async | std::launch::deferred;
    answers.push_back(std::async(policy, [&peer, &head] { return peer->send(head); }));
  }
  const auto modified = [](const http::ClientResponse& reply) {
    return http::parse_date(reply.headers.get("last-modified"));
  };
  std::optional<Holder> best;
  for (size_t i = 0; i < peers.size(); ++i) {
    auto reply = answers[i].get();
    if (!reply) continue;
    if (reply->headers.get(kDeleteMarker) == "true") return std::nullopt;
    const bool has_it =
        reply->ok() || reply->status == 304 || reply->status == 412 || reply->status == 416;
    if (has_it && (!best || modified(*reply) > modified(best->head))) {
      best = {peers[i], reply.take()};
    }
  }
  return best;
}

Result<Tags> fetch_tags(const Call& call, const Holder& holder) {
  http::ClientRequest request = request_for(call, "GET", holder.head.headers.get(kVersionIdHeader));
  request.query.emplace("tagging", "");
  return parse_tagging(XLFS_TRY(holder.peer->call(std::move(request))).body, kMaxObjectTags);
}

// The caller was authorised before the object's tags were known, and a policy may depend on them.
Result<void> authorize_by_tags(const Call& call, std::string_view action, const Tags& tags) {
  Access access{action, call.bucket, call.key, call.parameter("versionId")};
  for (const auto& [key, value] : tags) access.conditions["s3:ExistingObjectTag/" + key] = {value};
  return call.authorize(access);
}

bool is_relayed(const std::string& name) {
  return is_client_field(name) || is_lock_key(name) || name.starts_with("x-amz-checksum-") ||
         name == "etag" || name == "last-modified" || name == "accept-ranges" ||
         name == "content-range" || name == kVersionIdHeader || name == "x-amz-mp-parts-count" ||
         name == "x-amz-tagging-count" || name == "x-amz-storage-class" ||
         name.starts_with(kEncryptionHeader) || name == "x-amz-replication-status";
}

Result<void> relay_body(PeerClient& peer, http::ClientRequest get, uint64_t size_bytes,
                        const http::Sink& sink) {
  const Error changed{ErrorCode::kUnavailable, "the object changed on the peer while it was read"};
  uint64_t left = size_bytes;
  get.sink = [&](std::string_view bytes) -> Result<void> {
    if (bytes.size() > left) return changed;
    left -= bytes.size();
    return sink(bytes);
  };
  const auto reply = XLFS_TRY(peer.send(std::move(get)));
  if (!reply.ok() || left > 0) return changed;
  return {};
}

bool is_miss(const Error& error) {
  return error.is(ErrorCode::kNotFound, ErrorCode::kNoSuchVersion);
}

bool may_proxy(const Call& call, const Error& miss) {
  return is_miss(miss) && !call.request.headers.has(kProxyRequest) &&
         call.caller.kind != Caller::Kind::kReplicator;
}

// Answers a miss without a proxy. If a proxying peer asked, the reply tells it of any deletion.
Reply own_miss(Context& context, const Call& call, const Error& miss) {
  if (!is_miss(miss) || call.header(kProxyRequest) != "true" ||
      !XLFS_TRY(knows_of_deletion(context, call))) {
    return miss;
  }
  http::Response response = error_response(miss, ErrorFormat::kXml, call.request.path);
  response.headers.add(kDeleteMarker, "true");
  return response;
}

}  // namespace

Reply proxy_object(Context& context, const Call& call, const Error& miss) {
  if (!may_proxy(call, miss)) return own_miss(context, call, miss);
  http::ClientRequest head = request_for(call, "HEAD", call.parameter("versionId"));
  pass_on(call,
          {"if-match", "if-none-match", "if-modified-since", "if-unmodified-since",
           "x-amz-checksum-mode"},
          head);
  XLFS_TRY(customer_key_in(call.request, kCustomerHeaders));
  pass_on_customer_key(call, head);
  // Not every peer honours If-Range, and the whole object is always a right answer to it.
  if (!call.request.headers.has("if-range")) pass_on(call, {"range"}, head);
  const auto holder = find_holder(context, call, head);
  if (!holder) return miss;
  const http::ClientResponse& found = holder->head;
  if (call.caller.kind != Caller::Kind::kRoot && found.headers.has("x-amz-tagging-count")) {
    XLFS_TRY(authorize_by_tags(call, "s3:GetObject", XLFS_TRY(fetch_tags(call, *holder))));
  }
  if (found.status == 412) return Error(ErrorCode::kPreconditionFailed, "the object has changed");
  if (found.status == 416) return Error(ErrorCode::kOutOfRange, "the range is past the end");

  http::Response response{.status = found.status};
  for (const auto& [name, value] : found.headers) {
    if (is_relayed(to_lower(name))) response.headers.add(to_lower(name), value);
  }
  hide_lock_headers(call, response.headers);
  override_headers(call, response.headers);
  if (!found.ok()) return response;
  response.stream_bytes = parse_integer<uint64_t>(found.headers.get("content-length"));
  if (!response.stream_bytes) return miss;

  http::ClientRequest get = request_for(call, "GET", found.headers.get(kVersionIdHeader));
  get.stall_timeout = http::ClientRequest().stall_timeout;
  get.headers.add("If-Match", found.headers.get("etag"));
  pass_on_customer_key(call, get);
  if (found.status == 206) pass_on(call, {"range"}, get);
  response.stream = [peer = holder->peer, get, size = *response.stream_bytes](const auto& sink) {
    return relay_body(*peer, get, size, sink);
  };
  return response;
}

Reply proxy_tags(Context& context, const Call& call, const Error& miss) {
  if (!may_proxy(call, miss)) return miss;
  const auto holder =
      find_holder(context, call, request_for(call, "HEAD", call.parameter("versionId")));
  if (!holder) return miss;
  const Tags tags = XLFS_TRY(fetch_tags(call, *holder));
  XLFS_TRY(authorize_by_tags(call, "s3:GetObjectTagging", tags));
  http::Response response = xml_response(format_tagging(tags));
  const std::string_view id = holder->head.headers.get(kVersionIdHeader);
  if (!id.empty()) response.headers.add(kVersionIdHeader, id);
  return response;
}

}  // namespace xlfs::s3
