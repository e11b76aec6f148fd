#include "peersync/s3/request_fields.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/meta/replication_marks.h"
#include "peersync/s3/encryption.h"

namespace xlfs::s3 {
namespace {

constexpr size_t kMaxKeyBytes = 1024;
constexpr size_t kMaxUserMetadataBytes = 2 * kKiB;
constexpr size_t kMaxPage = 1000;

constexpr ApiCode kMetadataTooLarge{"MetadataTooLarge", 400, ErrorCode::kTooLarge};

Error bucket_is_gone(std::string_view name) {
  return Error(ErrorCode::kNoSuchBucket, "there is no bucket ", name);
}

}  // namespace

bool is_replication(const Call& call) {
  return call.request.headers.has(kReplicationRequest) ||
         call.header(marks::kUserStatus) == marks::kReplica;
}

Result<BucketInfo> live_bucket(SiteStore& store, std::string_view name) {
  BucketInfo bucket = XLFS_TRY(store.bucket(name));
  if (bucket.is_removed) return bucket_is_gone(name);
  return bucket;
}

Result<void> check_not_removed(Context& context, const Call& call) {
  if (call.bucket.empty() || is_replication(call)) return {};
  const auto bucket = context.store.bucket(call.bucket);
  if (bucket && bucket->is_removed) return bucket_is_gone(call.bucket);
  return {};
}

Result<void> check_key(std::string_view key) {
  if (key.size() > kMaxKeyBytes) {
    return Error(ErrorCode::kNameTooLong, "a key may have at most 1,024 bytes");
  }
  if (key.empty() || !is_utf8(key) || key.find('\0') != std::string_view::npos) {
    return Error(ErrorCode::kInvalidName, "a key must be UTF-8 text without NUL");
  }
  if (key == keys::kBucketMarker) {
    return api_error(ApiCode::kAccessDenied, key, " takes only a PUT with no body");
  }
  return {};
}

Result<std::optional<VersionId>> version_parameter(const Call& call) {
  if (call.parameter("versionId").empty()) return std::optional<VersionId>();
  return std::optional(XLFS_TRY(parse_version_id(call.parameter("versionId"))));
}

Result<size_t> page_size(const Call& call, std::string_view parameter) {
  if (call.parameter(parameter).empty()) return kMaxPage;
  const auto size = parse_integer<size_t>(call.parameter(parameter));
  if (!size) return invalid(parameter, " must be a count");
  return std::min(*size, kMaxPage);
}

Error no_such_key() {
  return Error(ErrorCode::kNotFound, "there is no such key");
}

Result<ObjectVersion> live_version(Result<ObjectVersion> found, const Call& call) {
  if (!found || !found->delete_marker) return found;
  if (call.parameter("versionId").empty() || call.key.ends_with('/')) return no_such_key();
  return api_error(ApiCode::kMethodNotAllowed, "this version is a delete marker");
}

Result<ObjectVersion> requested_version(Context& context, const Call& call) {
  const auto id = XLFS_TRY(version_parameter(call));
  XLFS_TRY(context.fence.settle({call.bucket, call.key}));
  return live_version(context.store.stat(call.bucket, call.key, id), call);
}

void override_headers(const Call& call, http::Headers& headers) {
  constexpr std::string_view kOverride = "response-";
  for (const auto& [name, value] : call.request.query) {
    if (name.starts_with(kOverride)) headers.set(name.substr(kOverride.size()), value);
  }
}

Result<Metadata> new_metadata(const Call& call) {
  Metadata user = client_fields(call.request.headers);
  user.try_emplace(std::string(keys::kContentType), "binary/octet-stream");
  if (is_replication(call)) {
    const std::string_view storage_class = call.header(kStorageClass);
    if (!storage_class.empty() && storage_class != "STANDARD") {
      user.emplace(kStorageClass, storage_class);
    }
    return user;
  }
  size_t size_bytes = 0;
  for (const auto& [name, value] : user) {
    if (name.starts_with("X-Amz-Meta-")) size_bytes += name.size() + value.size();
  }
  if (size_bytes > kMaxUserMetadataBytes) {
    return api_error(kMetadataTooLarge, "user metadata may have at most 2 KiB");
  }
  return user;
}

bool etag_matches(std::string_view list, const ObjectVersion& version) {
  const auto etags = split(list, ',');
  return std::ranges::any_of(etags, [&](std::string_view etag) {
    return unquoted(etag) == "*" || unquoted(etag) == value_of(version.user, keys::kEtag);
  });
}

std::function<Result<void>(const ObjectVersion*)> write_conditions(const Call& call) {
  const std::string_view match = call.header("if-match");
  const std::string_view no_match = call.header("if-none-match");
  if (match.empty() && no_match.empty()) return {};
  return [match, no_match](const ObjectVersion* current) -> Result<void> {
    const bool exists = current != nullptr && !current->delete_marker;
    if (!match.empty() && !exists) return no_such_key();
    if ((!match.empty() && !etag_matches(match, *current)) ||
        (!no_match.empty() && exists && etag_matches(no_match, *current))) {
      return Error(ErrorCode::kPreconditionFailed,
                   "the key is not in the state that was asked for");
    }
    return {};
  };
}

Result<bool> check_conditions(const Call& call, std::string_view prefix,
                              const ObjectVersion& version) {
  const auto condition = [&](std::string_view name) { return call.header(concat(prefix, name)); };
  const Timestamp modified = std::chrono::floor<std::chrono::seconds>(version.stamp);
  const std::string_view match = condition("if-match");
  const auto until = http::parse_date(condition("if-unmodified-since"));
  if (match.empty() ? until && modified > *until : !etag_matches(match, version)) {
    return Error(ErrorCode::kPreconditionFailed, "the object has changed");
  }
  const std::string_view no_match = condition("if-none-match");
  const auto since = http::parse_date(condition("if-modified-since"));
  return no_match.empty() ? !since || modified > *since : !etag_matches(no_match, version);
}

Result<std::shared_ptr<const OpenVersion>> open_copy_source(Context& context, const Call& call) {
  std::string_view source = call.header(kCopySource);
  std::string_view id_text;
  std::optional<VersionId> id;
  constexpr std::string_view kVersionMark = "?versionId=";
  if (const size_t mark = source.rfind(kVersionMark); mark != std::string_view::npos) {
    id_text = source.substr(mark + kVersionMark.size());
    if (!id_text.empty()) id = XLFS_TRY(parse_version_id(id_text));
    source = source.substr(0, mark);
  }
  std::string path = http::percent_decode(source).value_or("");
  if (path.starts_with('/')) path.erase(0, 1);
  const auto [bucket, key] = http::split_once(path, '/');
  if (key.empty()) {
    return invalid("x-amz-copy-source must be BUCKET/KEY, URL-encoded");
  }
  const KeyScope scope{std::string(bucket), std::string(key)};
  XLFS_TRY(call.authorize({"s3:GetObject", scope.bucket, scope.key, id_text}));
  if (!is_replication(call)) XLFS_TRY(live_bucket(context.store, scope.bucket));
  XLFS_TRY(context.fence.settle(scope));
  auto opened = XLFS_TRY(context.store.open(scope.bucket, scope.key, id));
  if (opened->version.delete_marker) {
    if (id) return api_error(ApiCode::kMethodNotAllowed, "the source is a delete marker");
    return Error(ErrorCode::kNotFound, "the source was deleted");
  }
  if (!XLFS_TRY(check_conditions(call, "x-amz-copy-source-", opened->version))) {
    return Error(ErrorCode::kPreconditionFailed, "the source has not changed");
  }
  // A peer copies a version onto itself only to change its labels.
  if (is_replication(call) && scope.key == call.key) return opened;
  return with_customer_key(call.request, kSourceCustomerHeaders, opened);
}

}  // namespace xlfs::s3
