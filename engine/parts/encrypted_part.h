#pragma once

#include "engine/crypto/dare.h"
#include "engine/parts/part_kinds.h"

namespace xlfs {

// The plain bytes of a part that is stored encrypted.
class EncryptedPart final : public BoundedPart {
 public:
  // What the part's ciphertext depends on.
  struct Keying {
    std::string object_key;
    // As StageOptions::part_number.
    uint32_t number = 0;
    // If false, the part is only the start of an unfinished stream, and no version can share it.
    bool is_whole = true;
    // The entry that the part was opened from, if that is encrypted as SSE-KMS.
    std::shared_ptr<const StoredVersion> kms_entry;
  };

  EncryptedPart(PartPtr stored, PartId id, Keying keying, std::string reference = {});

  const PartPtr& stored() const { return stored_; }
  const Keying& keying() const { return keying_; }
  std::string reference() const override { return reference_; }
  bool is_in_memory() const override { return stored_->is_in_memory(); }

 private:
  Result<void> read_within(uint64_t offset, std::span<char> out) const override;

  const PartPtr stored_;
  const Keying keying_;
  const std::string stream_key_;
  const std::string reference_;
};

// The ciphertext of a part, which is computed as it is read. Parts never change, so reading a range
// twice never seals two different messages with one nonce.
class EncryptingPart final : public BoundedPart {
 public:
  EncryptingPart(PartPtr plain, std::string stream_key);

 private:
  Result<void> read_within(uint64_t offset, std::span<char> out) const override;

  const PartPtr plain_;
  const dare::Sealer sealer_;
};

}  // namespace xlfs
