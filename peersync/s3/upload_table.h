#pragma once

#include <functional>
#include <mutex>

#include "engine/object_store.h"
#include "peersync/auth/checksum.h"

namespace xlfs::s3 {

struct UploadedPart {
  PartPtr bytes;
  std::string etag;
  std::optional<ChecksumValue> checksum;
  Timestamp uploaded_at;
};

struct UploadName {
  std::string bucket;
  std::string key;
  std::string id;

  friend auto operator<=>(const UploadName&, const UploadName&) = default;
};

struct Upload {
  Timestamp begun_at;
  Metadata user;
  std::optional<VersionId> replica;
  std::map<uint32_t, UploadedPart> parts;
};

// The multipart uploads in progress. They end with the daemon, or after a day without a part.
// Thread-safe.
class UploadTable {
 public:
  UploadTable() = default;
  UploadTable(ObjectStore& /*store*/, const Clock& /*clock*/) {}

  // Gives the upload's id.
  Result<std::string> begin(const std::string& bucket, const std::string& key, Upload upload);
  // These three fail with NoSuchUpload. `visit` runs under the table's lock.
  Result<void> with(const UploadName& name, const std::function<void(Upload&)>& visit);
  Result<Upload> copy_of(const UploadName& name);
  Result<void> drop(const UploadName& name);

  // In order of key, then id.
  std::vector<std::pair<UploadName, Timestamp>> list(std::string_view bucket);
  void drop_bucket(std::string_view bucket);
  void drop_abandoned();

 private:
  struct Entry {
    Upload upload;
    std::chrono::steady_clock::time_point used_at;
  };

  std::mutex mutex_;
  std::map<UploadName, Entry> uploads_;
};

}  // namespace xlfs::s3
