#pragma once

#include <atomic>

#include "engine/api/store_options.h"
#include "engine/crypto/key_context.h"

namespace xlfs {

// "ID:BASE64", as MinIO takes it. Retired keys may follow, each after a comma or on a line of its
// own. The error never quotes `text`.
Result<MasterKey> parse_master_key(std::string_view text);

// The site's master key, if it has one, and the keys that are derived from it. Thread-safe.
//
// The master key encrypts no data itself. Each object or document has a random *data key*, which is
// stored wrapped under the master key and bound to its "BUCKET/KEY". Log records are encrypted with
// a key that is derived for each run of the daemon. If the master key is missing, or is not the one
// that encrypted something, the error is kUnsupported. Retired master keys still open what they
// have encrypted.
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
  bool is_retired(std::string_view id) const;
  // The name of the master key, and then those of the retired ones.
  std::vector<std::string> ids() const;

  // These four abort if there is no master key.
  const std::string& id() const { return master().id; }
  MasterKey without_retired() const { return {master().id, master().secret}; }
  DataKey new_data_key(const Metadata& context) const;
  // Always gives the same key for a `name`, which reveals neither the master key nor any other.
  std::string derive(std::string_view purpose, std::string_view name) const;

  // Decrypts a data key. `id` is the object's name for the master key, and is used only in errors.
  Result<std::string> unwrap(std::string_view id, std::string_view stored,
                             const Metadata& context) const;

  // As in StoreKeys.
  Result<std::string> encrypt_record(std::string_view bytes) const;
  Result<std::string> decrypt_record(std::string_view bytes) const;
  // The name of the master key that encrypted a record.
  static std::string_view key_id_of_record(std::string_view bytes);

 private:
  const MasterKey& master() const;
  // The master key, and then the retired ones.
  std::vector<const MasterKey*> all() const;
  Error other_key(std::string_view id) const;

  const std::optional<MasterKey> master_;
  // Each run of the daemon derives its record key from a random salt. Nonces count the records.
  const std::string run_;
  const std::string run_key_;
  mutable std::atomic<uint64_t> records_ = 0;
};

}  // namespace xlfs
