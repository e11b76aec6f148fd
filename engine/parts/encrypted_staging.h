#pragma once

#include "engine/crypto/key_ring.h"
#include "engine/parts/encrypted_part.h"
#include "engine/parts/pool_staging.h"

namespace xlfs {

// Wraps PoolStaging for parts that may be encrypted, so that it sees only ciphertext. Thread-safe.
class EncryptedStaging {
 public:
  EncryptedStaging(PoolStaging& staging, const KeyRing& ring) : staging_(staging), ring_(ring) {}

  Result<std::unique_ptr<PartWriter>> stage(const StageOptions& options);
  Result<PartPtr> restage(const PartPtr& part);
  Result<void> flush(std::span<const PartPtr> parts);
  Result<PartPtr> recover(std::string_view reference, bool flushed,
                          std::string_view directory = paths::kStaged);

 private:
  class Writer;

  // Makes an EncryptedPart whose reference holds its object key, encrypted with the master key.
  PartPtr wrap(PartPtr staged, PartId id, EncryptedPart::Keying keying) const;
  // Stages the plain bytes of a part whose ciphertext is of no use, since it is compressed.
  Result<PartPtr> encrypt_anew(const Part& part);

  PoolStaging& staging_;
  const KeyRing& ring_;
};

}  // namespace xlfs
