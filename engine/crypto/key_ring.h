#pragma once

#include <atomic>

#include "engine/api/store_options.h"

namespace xlfs {

// "ID:BASE64", as MinIO takes it. The error never quotes `text`.
Result<MasterKey> parse_master_key(std::string_view text);

// The site's master key, if it has one, and the keys that are derived from it. Thread-safe.
//
// The master key encrypts no data itself. Each object or document has a random *data key*, which is
// stored wrapped under the master key and bound to its "BUCKET/KEY". Log records are encrypted with
// a key that is derived for each run of the daemon. If the master key is missing, or is not the one
// that encrypted something, the error is kUnsupported.
class KeyRing {
 public:
  // A random key, and its encryption with the master key for one object.
  struct DataKey {
    std::string plain;
    std::string wrapped;
  };

  explicit KeyRing(std::optional<MasterKey> master);

  bool has_key() const { return master_.has_value(); }
  Result<void> check_has_key() const;

  // These three abort if there is no master key.
  const std::string& id() const { return master().id; }
  DataKey new_data_key(std::string_view bucket, std::string_view key) const;
  // Always gives the same key for a `name`, which reveals neither the master key nor any other.
  std::string derive(std::string_view purpose, std::string_view name) const;

  // Decrypts a data key. `id` is the object's name for the master key, and is used only in errors.
  Result<std::string> unwrap(std::string_view id, std::string_view wrapped, std::string_view bucket,
                             std::string_view key) const;

  // As in StoreKeys.
  Result<std::string> encrypt_record(std::string_view bytes) const;
  Result<std::string> decrypt_record(std::string_view bytes) const;

 private:
  const MasterKey& master() const;
  Error other_key(std::string_view id) const;

  const std::optional<MasterKey> master_;
  // Each run of the daemon derives its record key from a random salt. Nonces count the records.
  const std::string run_;
  const std::string run_key_;
  mutable std::atomic<uint64_t> records_ = 0;
};

// The path that an object's encryption keys are bound to: "BUCKET/KEY", with no '/' at the end.
std::string sealing_path(std::string_view bucket, std::string_view key);

}  // namespace xlfs
