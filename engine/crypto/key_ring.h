#pragma once

#include <atomic>

#include "engine/api/store_options.h"

namespace xlfs {

// "ID:BASE64", as MinIO takes it. The error never quotes `text`.
Result<MasterKey> parse_master_key(std::string_view text);

// The site's master key, if it has one, and the keys that come of it. A key that is missing or
// another gives kUnsupported. Thread-safe.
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

  // These need the key.
  const std::string& id() const { return master().id; }
  DataKey new_data_key(std::string_view bucket, std::string_view key) const;
  // The same for each `name`, and telling nothing of the master key or of other names' keys.
  std::string derive(std::string_view purpose, std::string_view name) const;

  // `id` is what the object calls the master key, and only words the error.
  Result<std::string> unwrap(std::string_view id, std::string_view wrapped, std::string_view bucket,
                             std::string_view key) const;

  // As ObjectStore's.
  Result<std::string> encrypt_record(std::string_view bytes) const;
  Result<std::string> decrypt_record(std::string_view bytes) const;

 private:
  const MasterKey& master() const;
  Error other_key(std::string_view id) const;

  const std::optional<MasterKey> master_;
  // Records have a key for each run, and count their nonces.
  const std::string run_;
  const std::string run_key_;
  mutable std::atomic<uint64_t> records_ = 0;
};

// "BUCKET/KEY" as keys are bound to it, with no '/' at the end.
std::string sealing_path(std::string_view bucket, std::string_view key);

}  // namespace xlfs
