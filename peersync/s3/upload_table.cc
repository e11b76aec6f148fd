#include "peersync/s3/upload_table.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "peersync/protocol/api_error.h"
#include "peersync/s3/upload_record.h"
#include "peersync/state/system_files.h"

namespace xlfs::s3 {
namespace {

constexpr ApiCode kNoSuchUpload{"NoSuchUpload", 404, ErrorCode::kStale};
constexpr size_t kMaxUploads = 10000;
constexpr auto kMaxIdleTime = 24h;

Error no_such_upload() {
  return api_error(kNoSuchUpload, "the upload has ended or expired; begin it again");
}

// Number 0 is the upload itself. The keys sort as the numbers do.
std::string key_of(std::string_view id, uint32_t number) {
  return concat(keys::kUploads, id, '/', zero_padded(number, 5));
}

PutVersion object_for(std::string_view id, uint32_t number, std::string record, Timestamp now) {
  PutVersion put{std::string(keys::kSystemBucket), key_of(id, number), now};
  // The ETag has a multipart object's form, so an encrypted part can join such an object unchanged.
  put.user.emplace(keys::kEtag, to_hex(random_bytes(16)) + "-1");
  put.system.emplace(keys::kUploadRecord, std::move(record));
  return put;
}

Result<std::vector<ListEntry>> objects_of(SiteStore& store, std::string_view id,
                                          std::string after_key = {},
                                          size_t limit = kMaxParts + 1) {
  return XLFS_TRY(store.list({.bucket = std::string(keys::kSystemBucket),
                              .prefix = concat(keys::kUploads, id, '/'),
                              .after_key = std::move(after_key),
                              .limit = limit}))
      .entries;
}

}  // namespace

Result<std::unique_lock<std::mutex>> UploadTable::lock() {
  std::unique_lock lock(mutex_);
  if (loaded_) return lock;
  for (const std::string& id : XLFS_TRY(store_.child_names(keys::kSystemBucket, keys::kUploads))) {
    const auto stored = store_.stat(keys::kSystemBucket, key_of(id, 0));
    auto upload =
        stored ? decode_upload(value_of(stored->system, keys::kUploadRecord)) : stored.error();
    if (upload) {
      uploads_.insert(upload.take());
    } else if (upload.is(ErrorCode::kNotFound, ErrorCode::kCorrupt)) {
      // This is debris, such as a part that came as its upload ended. If removal fails, the next
      // start tries again.
      static_cast<void>(remove_objects(id));
    } else if (!upload.is(ErrorCode::kUnsupported)) {
      return upload.error();
    }
  }
  loaded_ = true;
  return lock;
}

bool UploadTable::has_its_bucket(const UploadName& name, const Upload& upload) {
  const auto bucket = store_.bucket(name.bucket);
  return bucket ? bucket->created_at == upload.bucket_created_at
                : !bucket.is(ErrorCode::kNoSuchBucket);
}

Result<void> UploadTable::remove_objects(std::string_view id) {
  Batch batch{Writer::kInternal};
  for (const ListEntry& entry : XLFS_TRY(objects_of(store_, id))) {
    batch.operations.push_back(remove_system_file(entry.key));
  }
  if (!batch.operations.empty()) XLFS_TRY(store_.commit(std::move(batch)));
  return {};
}

Result<std::string> UploadTable::begin(const std::string& bucket, const std::string& key,
                                       Upload upload) {
  if (const auto held = XLFS_TRY(lock()); uploads_.size() >= kMaxUploads) {
    return Error(ErrorCode::kBusy, "10,000 uploads are open; complete or abort some");
  }
  const UploadName name{bucket, key, Uuid::random().str()};
  upload.begun_at = clock_.now();
  upload.bucket_created_at = XLFS_TRY(store_.bucket(bucket)).created_at;
  XLFS_TRY(store_.commit(
      {Writer::kInternal, {object_for(name.id, 0, encode_upload(name, upload), upload.begun_at)}}));
  const std::lock_guard held(mutex_);
  uploads_[name] = std::move(upload);
  return name.id;
}

Result<Upload> UploadTable::find(const UploadName& name) {
  XLFS_TRY(store_.bucket(name.bucket));
  const auto held = XLFS_TRY(lock());
  const auto found = uploads_.find(name);
  if (found == uploads_.end() || !has_its_bucket(name, found->second)) return no_such_upload();
  return found->second;
}

Result<void> UploadTable::add_part(const UploadName& name, const Upload& upload,
                                   const UploadedPart& part) {
  // The record is encrypted too, because it holds digests of the plain bytes.
  std::string record = encode_part(part);
  if (upload.encrypt) record = XLFS_TRY(store_.encrypt_record(record));
  PutVersion put = object_for(name.id, part.number, std::move(record), part.uploaded_at);
  put.parts = {part.bytes};
  put.part_numbers = {part.number};
  put.encrypt = upload.encrypt;
  XLFS_TRY(store_.commit({Writer::kInternal, {std::move(put)}}));
  if (const std::lock_guard held(mutex_); uploads_.contains(name)) return {};
  XLFS_TRY(remove_objects(name.id));
  return no_such_upload();
}

Result<void> UploadTable::drop(const UploadName& name) {
  auto held = XLFS_TRY(lock());
  auto dropped = uploads_.extract(name);
  if (dropped.empty()) return no_such_upload();
  held.unlock();
  auto removed = remove_objects(name.id);
  held.lock();
  if (!removed) uploads_.insert(std::move(dropped));
  return removed;
}

Result<UploadedPart> UploadTable::describe_part(const ObjectVersion& version) {
  std::string record(value_of(version.system, keys::kUploadRecord));
  if (is_encrypted(version)) record = XLFS_TRY(store_.decrypt_record(record));
  UploadedPart part = XLFS_TRY(decode_part(record));
  part.size_bytes = version.size_bytes;
  part.uploaded_at = version.stamp;
  return part;
}

Result<UploadedPart> UploadTable::open_part(const UploadName& name, uint32_t number) {
  if (number == 0) return Error(ErrorCode::kNotFound, "there is no part 0");
  const auto opened = XLFS_TRY(store_.open(keys::kSystemBucket, key_of(name.id, number)));
  UploadedPart part = XLFS_TRY(describe_part(opened->version));
  if (opened->parts.size() != 1) return Error(ErrorCode::kCorrupt, "an uploaded part is damaged");
  part.bytes = opened->parts.front();
  return part;
}

Result<std::vector<UploadedPart>> UploadTable::parts(const UploadName& name, uint32_t after,
                                                     size_t limit) {
  const std::string start = key_of(name.id, std::min<uint32_t>(after, kMaxParts));
  std::vector<UploadedPart> found;
  for (const ListEntry& entry : XLFS_TRY(objects_of(store_, name.id, start, limit))) {
    found.push_back(XLFS_TRY(describe_part(*entry.version)));
  }
  return found;
}

Result<std::vector<std::pair<UploadName, Timestamp>>> UploadTable::list(std::string_view bucket) {
  const Timestamp created_at = XLFS_TRY(store_.bucket(bucket)).created_at;
  std::vector<std::pair<UploadName, Timestamp>> found;
  const auto held = XLFS_TRY(lock());
  for (const auto& [name, upload] : uploads_) {
    if (name.bucket == bucket && upload.bucket_created_at == created_at) {
      found.emplace_back(name, upload.begun_at);
    }
  }
  return found;
}

Result<size_t> UploadTable::expire(std::string_view bucket,
                                   const std::function<bool(std::string_view, Timestamp)>& doomed) {
  size_t count = 0;
  for (const auto& [name, begun_at] : XLFS_TRY(list(bucket))) {
    if (!doomed(name.key, begun_at)) continue;
    const auto dropped = drop(name);
    if (!dropped && !dropped.is(kNoSuchUpload.cause)) return dropped.error();
    if (dropped) ++count;
  }
  return count;
}

void UploadTable::drop_abandoned() {
  const Timestamp cutoff = clock_.now() - kMaxIdleTime;
  std::vector<UploadName> orphaned;
  std::vector<UploadName> old;
  if (const auto held = lock()) {
    for (const auto& [name, upload] : uploads_) {
      if (!has_its_bucket(name, upload)) {
        orphaned.push_back(name);
      } else if (upload.begun_at < cutoff) {
        old.push_back(name);
      }
    }
  }
  for (const UploadName& name : orphaned) static_cast<void>(drop(name));
  const auto is_old = [cutoff](const ListEntry& entry) { return entry.version->stamp < cutoff; };
  for (const UploadName& name : old) {
    const auto objects = objects_of(store_, name.id);
    if (objects && std::ranges::all_of(*objects, is_old)) {
      static_cast<void>(drop(name));
    }
  }
}

}  // namespace xlfs::s3
