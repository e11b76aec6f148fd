#pragma once

#include <optional>

#include "peersync/http/bandwidth_limit.h"
#include "peersync/protocol/xml.h"
#include "peersync/remote/s3_client.h"

namespace xlfs::backup {

// Where a backup is, and how to get in.
struct Address {
  // "https://HOST[:PORT]/BUCKET[/PREFIX]".
  std::string url;
  remote::AwsProfile profile;
  remote::Addressing addressing = remote::Addressing::kAuto;
};

// One version of an object in the backup. Its key is relative to the backup's prefix.
struct StoredObject {
  std::string key;
  std::string version;

  friend auto operator<=>(const StoredObject&, const StoredObject&) = default;
};

struct ListedVersion {
  StoredObject object;
  // By the store's clock, which a sender cannot set.
  Timestamp stored_at;
  bool is_latest = false;
  bool is_delete_marker = false;
};

// Bytes to send. They are made a block at a time, and are the same each time.
struct Body {
  static Body of(std::string bytes);

  uint64_t size_bytes = 0;
  size_t blocks = 0;
  // The view lasts until the next call.
  std::function<Result<std::string_view>(size_t block)> block;
};

// The versioned bucket, or the prefix in one, that holds a backup. Thread-safe. A call waits out a
// short outage, and gives up when the caller's Interruption says so.
class Destination {
 public:
  // The references must outlive the result.
  static Result<std::unique_ptr<Destination>> open(const Address& address,
                                                   std::chrono::milliseconds outage_wait,
                                                   const Clock& clock, const Logger& logger);

  Result<void> check_versioned();
  // Whether a key is short enough for S3.
  bool fits(std::string_view key) const;

  // The headers of the latest version, or of the given one. Empty if there is no such object.
  Result<std::optional<http::Headers>> head(const StoredObject& object);
  Result<std::string> read(const StoredObject& object);
  // Gives `sink` each byte from `offset` on exactly once, even if the connection breaks.
  Result<void> read(const StoredObject& object, uint64_t offset, const http::Sink& sink);
  // The versions of each key come newest first.
  Result<void> list(std::string_view prefix,
                    const std::function<void(const ListedVersion&)>& visit);

  // Whether any key starts with the prefix.
  Result<bool> has_any(std::string_view prefix);

  Result<StoredObject> put(const std::string& key, const Body& body, http::Headers headers = {});
  Result<StoredObject> copy(const StoredObject& source, const std::string& key,
                            http::Headers headers);
  // Deletes that version for good or, without a version, only adds a delete marker.
  Result<void> remove(const StoredObject& object);

  // An upload in parts, which are numbered from 1.
  struct Upload {
    std::string key;
    std::string id;
  };
  Result<Upload> begin(const std::string& key, http::Headers headers);
  // The next three give ETags.
  Result<std::map<size_t, std::string>> parts_of(const Upload& upload);
  Result<std::string> put_part(const Upload& upload, size_t number, const Body& body);
  Result<std::string> copy_part(const Upload& upload, size_t number, const StoredObject& source,
                                uint64_t offset, uint64_t size_bytes);
  Result<StoredObject> complete(const Upload& upload, const std::vector<std::string>& etags);
  Result<void> abort(const Upload& upload);

  http::BandwidthLimit& bandwidth() { return bandwidth_; }
  // The bytes of the bodies that were sent.
  uint64_t sent_bytes() const { return sent_bytes_; }

 private:
  class PacedBody;

  Destination(remote::ClientOptions options, std::string bucket, std::string prefix,
              const Clock& clock, const Logger& logger)
      : client_(std::move(options), clock, logger),
        bucket_(std::move(bucket)),
        prefix_(std::move(prefix)) {}

  remote::S3Request request(const char* method, const StoredObject& object) const;
  Result<http::ClientResponse> send(remote::S3Request request, const Body& body);
  Result<XmlElement> ask(const remote::S3Request& request, std::string_view root);
  void set_source(remote::S3Request& request, const StoredObject& source) const;
  Result<StoredObject> stored_by(const Result<http::ClientResponse>& reply,
                                 const std::string& key) const;
  // For a request that reads an object. It fails with kIo if the store answers all but this one.
  // The tries start over whenever `progress` has changed.
  Result<http::ClientResponse> call_reading(remote::S3Request request,
                                            const uint64_t& progress = 0);
  Error not_versioned() const;

  remote::S3Client client_;
  const std::string bucket_;
  // Empty, or ends in '/'.
  const std::string prefix_;
  http::BandwidthLimit bandwidth_;
  std::atomic<uint64_t> sent_bytes_ = 0;
};

// Whether an error concerns one object, which is missing or cannot be read, and not the whole
// store.
bool is_lost_object(const Error& error);

}  // namespace xlfs::backup
