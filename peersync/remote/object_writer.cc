#include "peersync/remote/object_writer.h"

#include <algorithm>

#include "engine/base/text.h"
#include "engine/metadata_keys.h"
#include "peersync/remote/multipart_upload.h"
#include "peersync/remote/upload_body.h"

namespace xlfs::remote {
namespace {

constexpr uint64_t kMaxSinglePutBytes = 16 * kMiB;
constexpr uint64_t kMaxSingleCopyBytes = 5 * kGiB;
// To read and send so little again takes fewer requests than a conditional copy does.
constexpr uint64_t kMaxResentBytes = 64 * kKiB;

Error changed_elsewhere(std::string_view bucket, std::string_view key) {
  return {ErrorCode::kPreconditionFailed, concat(bucket, '/', key, " was changed by another host")};
}

bool says_changed(const Error& error) {
  return error.code == ErrorCode::kPreconditionFailed || error.code == ErrorCode::kNotFound ||
         error.code == ErrorCode::kStale;
}

}  // namespace

struct ObjectWriter::Write {
  const PutVersion& put;
  Expectation expected;
  http::Headers metadata;

  OpenObjects::Target target() const { return {put.bucket, put.key, expected.value_or("")}; }
  // Whether an earlier attempt, whose answer was lost, made this object.
  bool made(const ObjectPtr& object) const {
    const std::string_view token = value_of(put.system, keys::kBatch);
    return object && !token.empty() &&
           value_of(version_of(put.key, *object).system, keys::kBatch) == token;
  }
};

Result<ObjectPtr> ObjectWriter::put(const PutVersion& put, const Expectation& expected) {
  Write write{put, expected, headers_for(put.key, put.user, put.system)};
  XLFS_TRY(objects_.rescue(write.target(), &put));
  Result<ObjectPtr> stored = upload(write);
  if (stored.is(ErrorCode::kTooLarge)) {
    write.metadata = without_foreign_metadata(write.metadata);
    stored = upload(write);
    if (stored) {
      logger_.warn(concat(write.target().path(), " lost the metadata that another tool gave it, ",
                          "which left no room for its mode, owner and times"));
    }
  }
  if (stored || !says_changed(stored.error())) return stored;
  return changed_elsewhere(put.bucket, put.key);
}

Result<ObjectPtr> ObjectWriter::upload(const Write& write) {
  const PutVersion& put = write.put;
  const std::vector<PartPtr>& parts = bytes_of(put);
  const uint64_t size_bytes = total_bytes(parts);
  S3Request request{
      .method = "PUT", .bucket = put.bucket, .key = put.key, .headers = write.metadata};

  const bool copies = std::any_of(parts.begin(), parts.end(), [this](const PartPtr& part) {
    return objects_.origin_of(*part).has_value();
  });
  // Stores ignore the conditions on a copy's target, but here those on its source do as well.
  const auto origin = put.same_bytes_as && copies ? objects_.origin_of(*parts[0]) : std::nullopt;
  if (origin && origin->location.bucket == put.bucket && origin->location.key == put.key &&
      origin->location.object->etag == write.expected && size_bytes <= kMaxSingleCopyBytes) {
    set_copy_source(request, origin->location);
    request.headers.set("x-amz-metadata-directive", "REPLACE");
    return conclude(write, std::move(request), "CopyObjectResult", false);
  }

  if (size_bytes <= (copies ? kMaxResentBytes : kMaxSinglePutBytes)) {
    XLFS_TRY(set_body(request, parts));
    const Conditions known = conditions_;
    Result<ObjectPtr> stored = conclude(write, request, "", known != Conditions::kHonoured);
    if (stored && known == Conditions::kUntried && !request.prepare) try_conditions(request);
    return stored;
  }

  // An upload is lost with the site that it was started on.
  for (bool is_last_try = false;; is_last_try = true) {
    MultipartUpload multipart(client_, objects_, state_, put.bucket, put.key);
    const Result<void> sent = multipart.send(write.metadata, parts);
    Result<ObjectPtr> stored =
        sent ? conclude(write, multipart.completion(), "CompleteMultipartUploadResult", true)
             : sent.error();
    if (stored) {
      multipart.note_completed();
      return stored;
    }
    may_have_leftovers_ = true;
    if (!is_outage(stored.error())) multipart.abort();
    if (!stored.is(ErrorCode::kStale)) return stored;
    if (is_last_try) return Error{ErrorCode::kUnavailable, stored.error().message};
  }
}

// Sends the request that makes the object appear.
Result<ObjectPtr> ObjectWriter::conclude(const Write& write, S3Request request,
                                         std::string_view reply_root, bool checks_first) {
  if (write.expected && write.expected->empty()) {
    request.headers.set("If-None-Match", "*");
  } else if (write.expected) {
    request.headers.set("If-Match", in_quotes(*write.expected));
  }
  ObjectPtr stored;
  const Result<void> done =
      objects_.replace(write.target(), &write.put, [&]() -> Result<ObjectPtr> {
        return stored = XLFS_TRY(send_conditionally(write, request, reply_root, checks_first));
      });
  if (done) return stored;
  if (!says_changed(done.error())) names_.doubt(write.put.bucket, write.put.key);
  return done.error();
}

Result<ObjectPtr> ObjectWriter::send_conditionally(const Write& write, const S3Request& request,
                                                   std::string_view reply_root, bool checks_first) {
  const PutVersion& put = write.put;
  if (checks_first && write.expected) {
    const ObjectPtr current = XLFS_TRY(names_.head(put.bucket, put.key));
    if (current && current->etag != *write.expected && !write.made(current)) {
      return changed_elsewhere(put.bucket, put.key);
    }
  }
  const Result<http::ClientResponse> reply = client_.call(request);
  if (!reply) {
    if (!says_changed(reply.error())) return reply.error();
    const ObjectPtr current = XLFS_TRY(names_.head(put.bucket, put.key));
    if (write.made(current)) return current;
    return reply.error();
  }
  auto etag = XLFS_TRY(etag_in(*reply, reply_root));
  RemoteObject object{total_bytes(bytes_of(put)),
                      std::chrono::floor<std::chrono::seconds>(clock_.now()), std::move(etag),
                      version_id_in(*reply)};
  object.set_fields(write.metadata);
  const auto stored = std::make_shared<const RemoteObject>(std::move(object));
  names_.learn(put.bucket, put.key, stored, steady_now());
  return stored;
}

// Repeats a PUT that has just succeeded, in a way that a store with conditions must refuse.
void ObjectWriter::try_conditions(S3Request stored) {
  Conditions untried = Conditions::kUntried;
  if (!conditions_.compare_exchange_strong(untried, Conditions::kBeingTried)) return;
  stored.headers.set("If-None-Match", "*");
  stored.waits = false;
  const auto reply = client_.call(stored);
  if (reply) {
    logger_.warn(
        "the store ignores conditional writes, so each is checked just before it is made; "
        "of two hosts that write a file in that instant, one can overwrite the other");
  }
  conditions_ = reply                                      ? Conditions::kIgnored
                : reply.is(ErrorCode::kPreconditionFailed) ? Conditions::kHonoured
                                                           : Conditions::kUntried;
}

Result<void> ObjectWriter::remove(const std::string& bucket, const std::string& key,
                                  const Expectation& expected) {
  const OpenObjects::Target target{bucket, key, expected.value_or("")};
  XLFS_TRY(objects_.rescue(target, nullptr));
  S3Request request{.method = "DELETE", .bucket = bucket, .key = key};
  if (expected) {
    // Many stores ignore the condition on a DELETE.
    const ObjectPtr current = XLFS_TRY(names_.head(bucket, key));
    if (!current) return {};
    if (current->etag != *expected) return changed_elsewhere(bucket, key);
    request.headers.set("If-Match", in_quotes(*expected));
  }
  const auto reply = client_.call(request);
  if (!reply && !reply.is(ErrorCode::kNotFound) && !reply.is(ErrorCode::kNoSuchBucket)) {
    names_.doubt(bucket, key);
    return reply.error();
  }
  names_.note_removed(bucket, key);
  return {};
}

void ObjectWriter::tidy() {
  if (may_have_leftovers_.exchange(false) && !MultipartUpload::abort_leftovers(client_, state_)) {
    may_have_leftovers_ = true;
  }
}

}  // namespace xlfs::remote
