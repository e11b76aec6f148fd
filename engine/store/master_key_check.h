#pragma once

#include <atomic>

#include "engine/crypto/key_ring.h"
#include "engine/store/local_store.h"

namespace xlfs {

// Refuses a master key that differs from the one which has encrypted objects here under the same
// name. A mistyped key would otherwise encrypt new objects, and no key could then read them all.
// The store's state holds a value derived from the key, which is noted when the key is first used.
// Thread-safe.
class MasterKeyCheck {
 public:
  // The references must outlive this object.
  MasterKeyCheck(LocalStore& store, const KeyRing& ring) : store_(store), ring_(ring) {}

  // Call this first, when the store opens.
  Result<void> verify(const Logger& logger);
  Result<void> note();
  // Notes the key if the batch has added an encrypted version. After a failure, the next such batch
  // tries again.
  void note_if_used_by(const CommittedBatch& batch);

 private:
  std::string state_name() const;
  std::string check_value() const;

  LocalStore& store_;
  const KeyRing& ring_;
  std::atomic<bool> is_noted_ = false;
};

}  // namespace xlfs
