#pragma once

#include "peersync/remote/s3_client.h"

namespace xlfs::remote {

// What a store does with the requests on which stores differ.
struct Abilities {
  // What becomes of If-Match and If-None-Match on a kind of request.
  enum class Condition { kHonoured, kIgnored, kRefused, kUnknown };

  Product product = Product::kUnknown;
  Condition on_put = Condition::kUnknown;
  Condition on_completion = Condition::kUnknown;
  Condition on_delete = Condition::kUnknown;
  // Whether the ETag that a copy's source must have is checked.
  bool checks_copy_source = false;
  // Some versions of Ceph match an ETag only if it has no quotes.
  bool wants_quoted_etags = true;
  bool verifies_crc32c = false;
  // Garage copies no part from an object of under 5 MiB.
  bool copies_small_objects = true;
  // Garage gives a version id for each write, although it keeps no versions.
  bool invents_version_ids = false;
  // R2 needs all parts but the last to be equally long.
  bool needs_equal_parts = false;

  // MinIO can lose the old object if a write over it breaks off. An unknown store may do the same.
  bool replaces_atomically() const {
    return product != Product::kMinio && product != Product::kUnknown;
  }
  // Ceph decodes the source of a copied part twice. Given a key with a '%' or a '?', it reads
  // another, or even crashes. An unknown store may be Ceph behind a proxy.
  bool copies_parts_of(std::string_view key) const {
    return (product != Product::kCeph && product != Product::kUnknown) ||
           key.find_first_of("%?") == key.npos;
  }
  std::string spell(std::string_view etag) const;
};

// Finds out a store's abilities by trying each on an object of its own. Thread-safe.
class AbilityProbe {
 public:
  // The client must outlive it.
  explicit AbilityProbe(S3Client& client) : client_(client) {}

  // Tries them beside `key`, unless that has been done for the program that now answers. What the
  // account may not try stays unknown. Fails only in an outage.
  Result<Abilities> find_out(const std::string& bucket, std::string_view key);
  // Does no I/O. Empty until find_out() has succeeded.
  std::optional<Abilities> known() const;
  // Notes what the store's refusal of a real request has shown.
  void correct(const std::function<void(Abilities&)>& change);

 private:
  S3Client& client_;
  std::timed_mutex probing_;
  mutable std::mutex mutex_;
  std::optional<Abilities> known_;
};

// The prefix of the objects that a mount stores for a moment on behalf of `key`. It is in the key's
// own directory, which every account that may change the key is likely to have.
std::string scratch_prefix_for(std::string_view key);

}  // namespace xlfs::remote
