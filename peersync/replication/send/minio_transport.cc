#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/base/time_format.h"
#include "engine/meta/object_lock.h"
#include "engine/meta/replication_marks.h"
#include "engine/meta/sealed_version.h"
#include "peersync/protocol/encryption_headers.h"
#include "peersync/protocol/object_checksum.h"
#include "peersync/protocol/object_headers.h"
#include "peersync/protocol/part_streams.h"
#include "peersync/protocol/xml.h"
#include "peersync/replication/send/transport.h"
#include "peersync/replication/wire/version_edits.h"

namespace xlfs {
namespace {

constexpr uint64_t kQuickBytes = 4 * kMiB;
constexpr size_t kMd5HexDigits = 32;

// MinIO refuses a part under 5 MiB unless it is the last, so such a part is joined to the next.
std::vector<http::ByteRange> upload_ranges(const ObjectVersion& version) {
  std::vector<http::ByteRange> ranges(1);
  for (const PartInfo& part : version.parts) {
    const http::ByteRange last = ranges.back();
    if (last.size_bytes >= kMinPartBytes && part.size_bytes > 0) {
      ranges.push_back({last.offset + last.size_bytes, 0});
    }
    ranges.back().size_bytes += part.size_bytes;
  }
  return ranges;
}

// Sends one shipment with the requests that MinIO itself would make.
class Delivery {
 public:
  Delivery(LinkContext& link, const Shipment& shipment, std::atomic<bool>& broken)
      : store_(link.site.store),
        peer_(*link.client),
        now_(link.site.clock.now()),
        shipment_(shipment),
        broken_(broken) {}

  Result<void> deliver() {
    auto delivered = try_to_deliver();
    // If MinIO lacks the bucket of a request with a version id, it complains of versioning instead.
    if (delivered.is(ErrorCode::kInvalidArgument)) {
      const auto bucket = send({.method = "HEAD", .path = "/" + shipment_.bucket});
      if (bucket && bucket->status == 404) {
        return Error(ErrorCode::kNoSuchBucket, "the peer does not have the bucket");
      }
    }
    return delivered;
  }

 private:
  Result<void> try_to_deliver() {
    const bool is_directory = shipment_.key.ends_with('/');
    const bool deletes = shipment_.is_removal || version_.delete_marker;
    if (deletes && !shipment_.is_removal && !is_directory) return send_marker();
    // Two lanes may send a directory's marker at once, and the older state must not arrive last.
    static std::array<std::mutex, 64> turns;
    std::unique_lock turn(turns[std::hash<std::string>()(shipment_.key) % turns.size()],
                          std::defer_lock);
    if (is_directory) turn.lock();
    if (is_directory && !deletes) XLFS_TRY(open_shipment(store_, shipment_));
    // MinIO lets any null version replace another, so we must not send an older one.
    const bool was_edited = !edits::times_in(version_.system).empty();
    if (version_.id.is_nil() || version_.size_bytes > kQuickBytes || was_edited ||
        shipment_.is_resent) {
      const auto held = XLFS_TRY(probe());
      const auto modified = http::parse_date(held.headers.get("last-modified"));
      if (held.ok() && version_.id.is_nil() && modified > version_.stamp) return {};
      if (held.ok() && held.headers.get("etag") == s3::quoted_etag(version_.user)) {
        // Edits are sent before a removal too, since they may have lifted a lock.
        if (was_edited || (is_directory && !deletes))
          XLFS_TRY(send_metadata(held.headers, is_directory));
        if (!deletes && (is_directory || !version_.id.is_nil())) return {};
      }
    }
    if (deletes) {
      http::ClientRequest removal = replica_request("DELETE");
      if (retention_of(version_.user))
        removal.headers.add("X-Amz-Bypass-Governance-Retention", "true");
      return expect_success(std::move(removal));
    }
    const auto opened = XLFS_TRY(open_shipment(store_, shipment_));
    if (seal_) return send_ciphertext(*opened);
    const bool whole = etag_.size() == kMd5HexDigits && version_.size_bytes <= 5 * kGiB;
    return whole || version_.size_bytes == 0 ? send_whole(*opened) : send_in_parts(*opened);
  }

  // The client's key is not at hand, so the version can only go as it is stored.
  Result<void> send_ciphertext(const OpenVersion& opened) {
    if (seal_->path != sealing_path(shipment_.bucket, shipment_.key)) {
      return Error(ErrorCode::kUnsupported,
                   "it is encrypted with SSE-C and has been renamed, so MinIO could not decrypt "
                   "it; copy it onto itself with its key, and delete this version");
    }
    return seal_->is_multipart ? send_in_parts(opened) : send_whole(opened);
  }

  http::ClientRequest request(const char* method) const {
    return {.method = method, .path = concat('/', shipment_.bucket, '/', shipment_.key)};
  }

  http::ClientRequest replica_request(const char* method) const {
    http::ClientRequest replica = request(method);
    replica.query["versionId"] = s3::format_version_id(version_.id);
    replica.headers.add(marks::kUserStatus, marks::kReplica);
    replica.headers.add(s3::kReplicationRequest, "true");
    replica.headers.add(s3::kSourceMtime, format_rfc3339(version_.stamp));
    return replica;
  }

  http::ClientRequest request_with_metadata(const char* method) const {
    http::ClientRequest described = replica_request(method);
    described.headers.add(s3::kSourceEtag, etag_);
    for (const auto& [key, value] : version_.user) {
      if (s3::is_client_field(key) || key == keys::kTagging || is_lock_key(key) ||
          key == "x-amz-storage-class") {
        if (!value.empty()) described.headers.add(key, value);
      }
    }
    for (const edits::Label& label : edits::kLabels) {
      const std::string_view time = value_of(version_.system, label.timestamp_key);
      if (!time.empty()) described.headers.add(label.timestamp_header, time);
    }
    if (const auto context = sealed_version::kms_context_of(version_.system)) {
      described.headers.add(s3::kEncryptionHeader, s3::kKmsMethod);
      if (!context->empty()) described.headers.add(s3::kKmsContextHeader, *context);
    } else if (is_encrypted(version_) && !seal_) {
      described.headers.add(s3::kEncryptionHeader, s3::kAesMethod);
    }
    return described;
  }

  Result<http::ClientResponse> send(http::ClientRequest outgoing) {
    if (broken_) return Error(ErrorCode::kUnavailable, "the connection to the peer broke");
    const auto content =
        outgoing.method == "PUT" ? PeerClient::Content::kData : PeerClient::Content::kControl;
    auto reply = peer_.send(std::move(outgoing), content);
    if (reply.is(ErrorCode::kUnavailable, ErrorCode::kTimedOut)) broken_ = true;
    if (reply && (reply->headers.has(kSiteHeader) || reply->headers.get("server") == "xlfs")) {
      return Error(ErrorCode::kStale, "the peer now runs xlfs, and is owed more than MinIO takes");
    }
    return reply;
  }

  // 412 is how MinIO says that it has the version. A copy or a completion can fail under a 200.
  static Result<void> outcome_of(const http::ClientResponse& reply) {
    if (reply.status == 412 || (reply.ok() && !parse_xml(reply.body, "Error"))) return {};
    Error error = error_from_reply(reply);
    // kNoSuchVersion is reserved for a version that has vanished on this site.
    if (error.code == ErrorCode::kNoSuchVersion) error.code = ErrorCode::kNotFound;
    return error;
  }

  Result<void> expect_success(http::ClientRequest outgoing) {
    return outcome_of(XLFS_TRY(send(std::move(outgoing))));
  }

  // Asks the peer for the version. The reply's status is 200, 404, or 405 for a delete marker.
  Result<http::ClientResponse> probe() {
    http::ClientRequest head = request("HEAD");
    head.query["versionId"] = s3::format_version_id(version_.id);
    head.headers.add("X-Minio-Source-Proxy-Request", "false");
    if (version_.delete_marker) head.headers.add(s3::kCheckReady, "true");
    auto reply = XLFS_TRY(send(std::move(head)));
    // MinIO says nothing of an SSE-C version but that it needs a key.
    if (seal_ && reply.status == 400 &&
        error_from_reply(reply).message.find("InvalidRequest") != std::string::npos) {
      reply.status = 200;
      reply.headers.set("etag", s3::quoted_etag(version_.user));
    }
    if (reply.ok() || reply.status == 405) return reply;
    Error error = error_from_reply(reply);
    if (reply.status != 404 || error.code == ErrorCode::kNoSuchBucket) return error;
    return reply;
  }

  // The request toggles the marker, so it is sent only when the marker is known to be absent.
  Result<void> send_marker() {
    const auto before = XLFS_TRY(probe());
    if (before.status == 405) return {};
    if (before.headers.get(s3::kReady) != "true") {
      // On a key with no versions MinIO would take the marker for its own, and send it back.
      const auto history = XLFS_TRY(store_.versions(shipment_.bucket, shipment_.key));
      const bool hides_nothing = std::ranges::none_of(history, [&](auto& other) {
        return !other.delete_marker && other.stamp <= version_.stamp;
      });
      if (hides_nothing) return {};
      return Error(ErrorCode::kBusy, "the version that a delete marker hides has not arrived");
    }
    http::ClientRequest marker = replica_request("DELETE");
    marker.headers.add(s3::kSourceDeleteMarker, "true");
    XLFS_TRY(expect_success(std::move(marker)));
    if (XLFS_TRY(probe()).status == 405) return {};
    return Error(ErrorCode::kIo, "the peer did not keep a delete marker");
  }

  // A copy erases each lock on MinIO that it does not restate with a later time. So every lock is
  // dated now, and a lock that was not changed on this site is restated as MinIO has it.
  void restate_locks(const http::Headers& held, http::Headers& copy) const {
    const auto restate = [&](const edits::Label& label, bool is_theirs) {
      const auto changed = parse_rfc3339(value_of(version_.system, label.timestamp_key));
      for (const std::string_view field : label.keys) {
        if ((is_theirs || !changed) && held.has(field)) copy.set(field, held.get(field));
      }
      const auto their_now = http::parse_date(held.get("date")).value_or(Timestamp());
      copy.set(label.timestamp_header,
               format_rfc3339(std::max({now_, their_now, changed.value_or(now_)})));
    };
    const auto ours = retention_of(version_.user);
    const bool is_binding =
        parse_retention_mode(held.get(keys::kLockMode)) == RetentionMode::kCompliance &&
        (!ours || parse_retain_until(held.get(keys::kLockUntil)) >= ours->until);
    restate(edits::kRetention, is_binding);
    restate(edits::kHold, false);
  }

  // Sends tags and locks as a copy of the version onto itself. A directory marker's metadata goes
  // the same way: its ETag never changes, so MinIO would answer a PUT with 412 and ignore it.
  Result<void> send_metadata(const http::Headers& held, bool replaces_all) {
    http::ClientRequest copy = request_with_metadata("PUT");
    restate_locks(held, copy.headers);
    copy.headers.add(s3::kCopySource, concat(http::encode_path(copy.path.substr(1)),
                                             "?versionId=", s3::format_version_id(version_.id)));
    if (replaces_all) copy.headers.add(s3::kMetadataDirective, "REPLACE");
    copy.headers.add("X-Amz-Tagging-Directive", "REPLACE");
    return expect_success(std::move(copy));
  }

  Result<void> send_whole(const OpenVersion& opened) {
    const uint64_t size_bytes = opened.version.size_bytes;
    PartsReader bytes(opened.parts, {0, size_bytes});
    http::ClientRequest put = request_with_metadata("PUT");
    if (seal_) s3::add_replica_seal(*seal_, put.headers);
    const auto checksum = s3::checksum_of(version_);
    if (checksum && checksum->part_count == 0) {
      put.headers.add(Checksum::header_of(checksum->scheme.kind), checksum->text());
    }
    if (size_bytes <= kBlockBytes) {
      put.body = XLFS_TRY(bytes.read_all(size_bytes));
    } else {
      put.stream = &bytes;
      put.stream_bytes = size_bytes;
    }
    return expect_success(std::move(put));
  }

  Result<void> send_in_parts(const OpenVersion& opened) {
    http::ClientRequest begin = request_with_metadata("POST");
    begin.query["uploads"] = "";
    if (seal_) s3::add_replica_seal(*seal_, begin.headers);
    const auto begun = XLFS_TRY(send(std::move(begin)));
    if (!begun.ok()) return outcome_of(begun);
    const XmlElement result = XLFS_TRY(parse_xml(begun.body, "InitiateMultipartUploadResult"));
    const std::string upload_id(result.text_of("UploadId"));
    auto sent = send_parts(opened, upload_id);
    // If this fails too, MinIO expires the upload by itself.
    if (!sent) static_cast<void>(send(upload_request("DELETE", upload_id)));
    return sent;
  }

  http::ClientRequest upload_request(const char* method, const std::string& upload_id) const {
    http::ClientRequest step = request(method);
    step.query["uploadId"] = upload_id;
    step.headers.add(s3::kReplicationRequest, "true");
    return step;
  }

  Result<void> send_parts(const OpenVersion& opened, const std::string& upload_id) {
    const std::vector<http::ByteRange> ranges = upload_ranges(opened.version);
    XmlWriter list("CompleteMultipartUpload");
    for (size_t i = 0; i < ranges.size(); ++i) {
      const size_t number =
          ranges.size() == opened.version.parts.size() ? opened.version.parts[i].number : i + 1;
      PartsReader bytes(opened.parts, ranges[i]);
      http::ClientRequest put = upload_request("PUT", upload_id);
      put.query["partNumber"] = concat(number);
      if (seal_) put.headers.add(marks::kUserStatus, marks::kReplica);
      put.stream = &bytes;
      put.stream_bytes = ranges[i].size_bytes;
      const auto reply = XLFS_TRY(send(std::move(put)));
      if (!reply.ok()) return error_from_reply(reply);
      list.open("Part").number("PartNumber", number).add("ETag", reply.headers.get("etag")).close();
    }
    http::ClientRequest complete = upload_request("POST", upload_id);
    complete.headers.add(s3::kSourceEtag, etag_);
    complete.headers.add(s3::kSourceMtime, format_rfc3339(version_.stamp));
    complete.headers.add("X-Minio-Replication-Actual-Object-Size", concat(version_.size_bytes));
    if (seal_) s3::add_replica_checksum(*seal_, complete.headers);
    complete.body = list.finish();
    return expect_success(std::move(complete));
  }

  LocalStore& store_;
  PeerClient& peer_;
  const Timestamp now_;
  const Shipment& shipment_;
  const ObjectVersion& version_ = shipment_.version;
  const std::string_view etag_ = value_of(version_.user, keys::kEtag);
  const std::optional<CustomerSeal> seal_ =
      is_sse_c(version_.system)
          ? std::optional(CustomerSeal::of(shipment_.bucket, shipment_.key, version_.system))
          : std::nullopt;
  std::atomic<bool>& broken_;
};

void ship_key(LinkContext& link, std::span<Shipment> shipments, Pace pace,
              std::atomic<bool>& broken) {
  bool waits = false;
  for (Shipment& shipment : shipments) {
    waits = waits || (pace == Pace::kQuick && !shipment.is_removal &&
                      shipment.version.size_bytes > kQuickBytes);
    if (!shipment.is_removal && is_encrypted(shipment.version) &&
        !is_sse_c(shipment.version.system) && !link.client->is_confidential()) {
      shipment.fail(
          {ErrorCode::kNotPermitted,
           "it is encrypted here, and would reach MinIO in clear; give that peer an https URL"});
    } else if (waits) {
      shipment.outcome = Shipment::Outcome::kTooSlow;
    } else if (const auto sent = Delivery(link, shipment, broken).deliver(); !sent) {
      shipment.fail(sent.error());
    } else {
      shipment.outcome = Shipment::Outcome::kDelivered;
    }
  }
}

}  // namespace

void ship_to_minio(LinkContext& link, std::span<Shipment> shipments, Pace pace) {
  const size_t workers = pace == Pace::kQuick ? link.site.settings.workers.load() : 1;
  std::atomic<bool> broken = false;
  send_in_parallel(link, split_between_keys(shipments), workers,
                   [&](std::span<Shipment> key) { ship_key(link, key, pace, broken); });
}

}  // namespace xlfs
