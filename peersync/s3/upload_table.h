#pragma once

#include <functional>
#include <mutex>

#include "engine/api/site_store.h"
#include "peersync/protocol/object_checksum.h"

namespace xlfs::s3 {

struct UploadName {
  std::string bucket;
  std::string key;
  std::string id;

  friend auto operator<=>(const UploadName&, const UploadName&) = default;
};

// What is fixed when an upload begins.
struct Upload {
  Timestamp begun_at;
  // A later bucket of the same name does not inherit the upload.
  Timestamp bucket_created_at;
  Metadata user;
  Metadata system;
  std::optional<VersionId> replica;
  std::optional<ChecksumScheme> scheme;
  bool encrypt = false;
};

struct UploadedPart {
  uint32_t number = 0;
  // Null in what UploadTable::parts() gives.
  PartPtr bytes;
  uint64_t size_bytes = 0;
  std::string etag;
  std::optional<ChecksumValue> checksum;
  Timestamp uploaded_at;
};

// The multipart uploads in progress. Each upload and each part is an object in the system bucket,
// so it is as durable as any other object and is healed in the same way. Thread-safe.
class UploadTable {
 public:
  // The references must outlive the table.
  UploadTable(SiteStore& store, const Clock& clock) : store_(store), clock_(clock) {}

  // Sets the upload's times, and gives its id.
  Result<std::string> begin(const std::string& bucket, const std::string& key, Upload upload);
  // These three fail with NoSuchUpload.
  Result<Upload> find(const UploadName& name);
  Result<void> add_part(const UploadName& name, const Upload& upload, const UploadedPart& part);
  Result<void> drop(const UploadName& name);

  // Fails with kNotFound if the part was not uploaded.
  Result<UploadedPart> open_part(const UploadName& name, uint32_t number);
  // In ascending order.
  Result<std::vector<UploadedPart>> parts(const UploadName& name, uint32_t after, size_t limit);

  // The bucket's uploads, with the time that each began, sorted by key and then id.
  Result<std::vector<std::pair<UploadName, Timestamp>>> list(std::string_view bucket);
  // Drops the bucket's uploads that `doomed` picks by key and beginning. Gives how many.
  Result<size_t> expire(std::string_view bucket,
                        const std::function<bool(std::string_view, Timestamp)>& doomed);
  // Drops the uploads that got no part for a day, or whose bucket is gone. Failures wait for the
  // next call.
  void drop_abandoned();

 private:
  // The first call reads the uploads from the store.
  Result<std::unique_lock<std::mutex>> lock();
  bool has_its_bucket(const UploadName& name, const Upload& upload);
  Result<UploadedPart> describe_part(const ObjectVersion& version);
  Result<void> remove_objects(std::string_view id);

  SiteStore& store_;
  const Clock& clock_;
  std::mutex mutex_;
  bool loaded_ = false;
  std::map<UploadName, Upload> uploads_;
};

}  // namespace xlfs::s3
