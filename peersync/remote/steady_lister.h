#pragma once

#include <mutex>
#include <set>

#include "peersync/remote/listing.h"

namespace xlfs::remote {

// When a client goes away in the middle of a write or a deletion, a MinIO cluster can leave the
// change on exactly half of its drives. The key is then *torn*: each request for it is answered
// from whichever half is quicker, and only listings always agree. For the keys that may be torn,
// this lister asks again until it gets the answer of the listing. Thread-safe.
class SteadyLister final : public Lister {
 public:
  // How often a request for a torn key is worth repeating.
  static constexpr int kTries = 40;

  explicit SteadyLister(std::unique_ptr<Lister> inner) : inner_(std::move(inner)) {}

  Result<Listing> list(std::string_view bucket, std::string_view prefix,
                       const Page& page) override {
    return inner_->list(bucket, prefix, page);
  }
  Result<bool> has_any(std::string_view bucket, std::string_view prefix) override {
    return inner_->has_any(bucket, prefix);
  }
  Result<ObjectPtr> describe(std::string_view bucket, std::string_view key,
                             std::string_view version_id) override;

  void suspect(std::string_view bucket, std::string_view key);
  bool may_be_torn(std::string_view bucket, std::string_view key) const;
  // Call it once the key has been written or deleted whole.
  void trust(std::string_view bucket, std::string_view key);

 private:
  const std::unique_ptr<Lister> inner_;
  mutable std::mutex mutex_;
  // As "BUCKET/KEY".
  std::set<std::string> suspects_;
};

}  // namespace xlfs::remote
