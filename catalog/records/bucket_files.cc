#include "catalog/records/bucket_files.h"

#include <algorithm>

#include "catalog/avro/compression.h"
#include "engine/api/metadata_keys.h"
#include "engine/base/digest.h"
#include "peersync/protocol/part_streams.h"

namespace xlfs::catalog {
namespace {

constexpr uint64_t kMaxFileBytes = 256 * kMiB;
constexpr size_t kOperationsAtOnce = 512;

constexpr std::string_view kScheme = "s3://";

std::string_view bucket_in(std::string_view uri) {
  const size_t slashes = uri.find("://");
  if (slashes == std::string_view::npos) return {};
  uri.remove_prefix(slashes + 3);
  return uri.substr(0, uri.find('/'));
}

Error deleted() {
  return Error(ErrorCode::kNotFound, "it was deleted");
}

}  // namespace

std::string BucketFiles::uri_of(std::string_view key) const {
  return concat("s3://", bucket_, '/', key);
}

Result<std::string> BucketFiles::key_of(std::string_view uri) const {
  for (const std::string_view scheme : {"s3://", "s3a://", "s3n://"}) {
    const std::string root = concat(scheme, bucket_, '/');
    if (!uri.starts_with(root)) continue;
    const std::string_view key = uri.substr(root.size());
    const auto segments = split(key, '/');
    const bool strays = std::ranges::any_of(
        segments, [](std::string_view segment) { return segment == "." || segment == ".."; });
    if (!key.empty() && !strays && !concat(key, '/').starts_with(keys::kRecordPrefix)) {
      return std::string(key);
    }
  }
  return invalid("the path ", printable(uri.substr(0, 1024)), " is outside the warehouse ",
                 uri_of(""));
}

Result<std::string> BucketFiles::key_of_data(std::string_view uri) const {
  Result<std::string> own = key_of(uri);
  const std::string_view bucket = bucket_in(uri);
  if (own || bucket == keys::kSystemBucket || !store_.bucket(bucket)) return own;
  const BucketFiles other(store_, std::string(bucket));
  return other.uri_of(XLFS_TRY(other.key_of(uri)));
}

Result<ObjectVersion> BucketFiles::stat(std::string_view key) const {
  std::string_view bucket = bucket_;
  if (key.starts_with(kScheme)) {
    bucket = bucket_in(key);
    key.remove_prefix(std::min(key.size(), kScheme.size() + bucket.size() + 1));
  }
  ObjectVersion version = XLFS_TRY(store_.stat(bucket, key));
  if (version.delete_marker) return deleted();
  return version;
}

Result<std::string> BucketFiles::read(std::string_view key) const {
  const auto opened = XLFS_TRY(store_.open(bucket_, key));
  if (opened->version.delete_marker) return deleted();
  if (opened->version.size_bytes > kMaxFileBytes) {
    return Error(ErrorCode::kTooLarge, "it is over 256 MiB");
  }
  const uint64_t size_bytes = opened->version.size_bytes;
  return PartsReader(opened->parts, {0, size_bytes}).read_all(size_bytes);
}

Result<std::string> BucketFiles::read_metadata(std::string_view key) const {
  std::string bytes = XLFS_TRY(read(key));
  if (bytes.starts_with("\x1f\x8b")) bytes = XLFS_TRY(avro::gunzip(bytes, kMaxFileBytes));
  if (bytes.starts_with("\xef\xbb\xbf")) bytes.erase(0, 3);
  return bytes;
}

Result<iceberg::Document> BucketFiles::read_document(Kind kind, std::string_view key) const {
  iceberg::Document document{XLFS_TRY(read_metadata(key))};
  document.outline = XLFS_TRY(kind == Kind::kView ? iceberg::outline_of_view(document.text)
                                                  : iceberg::outline_of_table(document.text));
  return document;
}

Result<PutVersion> BucketFiles::put(std::string key, std::string_view bytes, Timestamp now) const {
  if (bytes.size() > kMaxFileBytes) {
    return Error(ErrorCode::kTooLarge, key, " would be over 256 MiB");
  }
  const bool is_packed = key.ends_with(kGzipMetadataSuffix);
  const std::string packed = is_packed ? avro::gzip(bytes) : "";
  if (is_packed) bytes = packed;
  PutVersion put{bucket_, std::move(key), now};
  put.user.emplace(keys::kEtag, to_hex(md5(bytes)));
  if (put.key.ends_with(".json"))
    put.user.emplace(keys::kContentType, is_packed ? "application/gzip" : "application/json");
  if (bytes.size() <= kBlockBytes) {
    put.parts.push_back(store_.hold(std::string(bytes)));
    return put;
  }
  const auto writer = XLFS_TRY(store_.stage({}));
  XLFS_TRY(writer->append(bytes));
  put.parts.push_back(XLFS_TRY(writer->finish()));
  return put;
}

Result<void> BucketFiles::sweep(std::string_view prefix, Writer writer, const Planner& plan) const {
  std::string reached;
  for (bool more = true; more;) {
    Batch batch{writer};
    more = false;
    const auto visit = [&](std::string_view key, std::span<const ObjectVersion> entries) {
      reached = key;
      plan(reached, entries, batch.operations);
      more = batch.operations.size() >= kOperationsAtOnce;
      return !more;
    };
    XLFS_TRY(store_.walk(bucket_, prefix, std::string(reached), visit));
    if (!batch.operations.empty()) XLFS_TRY(store_.commit(std::move(batch)));
  }
  return {};
}

}  // namespace xlfs::catalog
