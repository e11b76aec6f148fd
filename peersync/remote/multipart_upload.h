#pragma once

#include "peersync/remote/abilities.h"
#include "peersync/remote/leftovers.h"
#include "peersync/remote/open_objects.h"

namespace xlfs::remote {

// One multipart upload. From its start until it is completed or aborted it is a Leftover.
class MultipartUpload {
 public:
  // The references must outlive it.
  MultipartUpload(S3Client& client, OpenObjects& objects, Drive& state, const Abilities& store,
                  std::string bucket, std::string key)
      : client_(client),
        objects_(objects),
        state_(state),
        store_(store),
        bucket_(std::move(bucket)),
        key_(std::move(key)) {}

  // Starts the upload and sends the parts in parallel. The store copies those that it already has.
  Result<void> send(const http::Headers& metadata, const std::vector<PartPtr>& parts);
  S3Request completion() const;
  // Call one of these last. An abort that fails leaves the Leftover.
  void note_completed();
  void abort();

  // The request that completes any upload. The ETags are those of its parts, without quotes.
  // `crcs` are theirs too, if the upload has declared that its parts have any.
  static S3Request completion(const std::string& bucket, const std::string& key,
                              const std::string& id, const std::vector<std::string>& etags,
                              const std::vector<std::string>& crcs = {});
  // Fails only if the store gave no answer.
  static Result<void> abort(S3Client& client, const Leftover& upload);

 private:
  // One part of the upload: either local bytes to send, or a range that the store copies.
  struct Span {
    PartPtr part;
    std::optional<OpenObjects::Origin> origin;
    uint64_t size_bytes = 0;
  };

  std::vector<Span> plan(const std::vector<PartPtr>& parts) const;
  // Whether the store can copy `next` as the rest of `last`.
  static bool continues(const Span& last, const Span& next);
  Span span_of(const PartPtr& part) const;
  std::vector<Span> plan_equal_parts(const std::vector<PartPtr>& parts) const;
  Result<void> send_span(size_t index, const Span& span);
  Result<void> check_sources(const std::vector<Span>& spans);

  S3Client& client_;
  OpenObjects& objects_;
  Drive& state_;
  const Abilities store_;
  const std::string bucket_;
  const std::string key_;
  std::string id_;
  Leftover record_;
  std::vector<std::string> etags_;
  std::vector<std::string> crcs_;
};

// Makes `request` copy from this object, and from no other that may have taken its place.
void set_copy_source(S3Request& request, const Location& source);
std::string upload_id_in(const http::ClientResponse& reply);
// Gives the ETag in a reply's XML or header, without quotes.
Result<std::string> etag_in(const http::ClientResponse& reply, std::string_view root);

}  // namespace xlfs::remote
