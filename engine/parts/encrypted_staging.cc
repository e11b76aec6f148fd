#include "engine/parts/encrypted_staging.h"

#include "engine/meta/sealed_version.h"
#include "engine/parts/compressed_part.h"

namespace xlfs {
namespace {

// The first number of a reference. A plain PartReference starts with 1 instead.
constexpr uint64_t kEncryptedReferenceVersion = 2;

const EncryptedPart* as_encrypted(const PartPtr& part) {
  return dynamic_cast<const EncryptedPart*>(part.get());
}

PartPtr stored_form(const PartPtr& part) {
  return as_encrypted(part) != nullptr ? as_encrypted(part)->stored() : part;
}

}  // namespace

class EncryptedStaging::Writer final : public PartWriter {
 public:
  Writer(const EncryptedStaging& staging, std::unique_ptr<PartWriter> stored, PartId id,
         EncryptedPart::Keying keying)
      : staging_(staging),
        stored_(std::move(stored)),
        id_(id),
        keying_(std::move(keying)),
        sealer_(sealed_version::stream_key(keying_.object_key, keying_.number)) {}

  // A full package is held back until more bytes come, because the last one must be marked as such.
  Result<void> append(std::string_view bytes) override {
    if (id_.is_nil() && bytes.find_first_not_of('\0') != bytes.npos) id_ = {Uuid::random()};
    while (waiting_.size() + bytes.size() > dare::kPlainBytes) {
      if (waiting_.empty()) {
        const uint64_t count = (bytes.size() - 1) / dare::kPlainBytes * dare::kPlainBytes;
        const std::string_view piece = bytes.substr(0, std::min(count, kBlockBytes));
        XLFS_TRY(write(piece, false));
        bytes.remove_prefix(piece.size());
      } else {
        const std::string_view piece = bytes.substr(0, dare::kPlainBytes - waiting_.size());
        bytes.remove_prefix(piece.size());
        XLFS_TRY(write(std::exchange(waiting_.append(piece), {}), false));
      }
    }
    waiting_ += bytes;
    return {};
  }

  PartPtr written() const override {
    return staging_.wrap(stored_->written(), {Uuid::random()},
                         {keying_.object_key, keying_.number, false});
  }

  Result<PartPtr> finish() override {
    XLFS_TRY(write(std::exchange(waiting_, {}), true));
    return staging_.wrap(XLFS_TRY(stored_->finish()), id_, keying_);
  }

 private:
  // A package number is used up even if the write fails, so no nonce is ever used twice.
  Result<void> write(std::string_view plain, bool ends) {
    std::string sealed;
    sealer_.seal(packages_, plain, ends, sealed);
    packages_ += (plain.size() + dare::kPlainBytes - 1) / dare::kPlainBytes;
    return stored_->append(sealed);
  }

  const EncryptedStaging& staging_;
  const std::unique_ptr<PartWriter> stored_;
  PartId id_;
  const EncryptedPart::Keying keying_;
  const dare::Sealer sealer_;
  uint64_t packages_ = 0;
  std::string waiting_;
};

PartPtr EncryptedStaging::wrap(PartPtr staged, PartId id, EncryptedPart::Keying keying) const {
  Encoder out;
  out.number(kEncryptedReferenceVersion).bytes(staged->reference()).bytes(id.bytes());
  out.bytes(ring_.encrypt_record(keying.object_key).take());
  out.number(keying.number).flag(keying.is_whole);
  return std::make_shared<EncryptedPart>(std::move(staged), id, std::move(keying), out.take());
}

Result<std::unique_ptr<PartWriter>> EncryptedStaging::stage(const StageOptions& options) {
  StageOptions stored{.like = stored_form(options.like),
                      .settling = options.settling,
                      .block_bytes = options.block_bytes};
  if (!options.encrypt) {
    stored.id = options.id;
    return staging_.stage(stored);
  }
  XLFS_TRY(ring_.check_has_key());
  const EncryptedPart* const like = as_encrypted(options.like);
  std::string key = like != nullptr            ? like->keying().object_key
                    : options.key_name.empty() ? random_bytes(crypto::kKeyBytes)
                                               : ring_.derive("object", options.key_name);
  return std::make_unique<Writer>(*this, XLFS_TRY(staging_.stage(stored)),
                                  options.id.value_or(PartId{Uuid::random()}),
                                  EncryptedPart::Keying{std::move(key), options.part_number});
}

Result<PartPtr> EncryptedStaging::encrypt_anew(const Part& part) {
  const auto writer = XLFS_TRY(stage({.id = part.id(), .settling = true, .encrypt = true}));
  return write_copy(part, *writer);
}

Result<PartPtr> EncryptedStaging::restage(const PartPtr& part) {
  const EncryptedPart* const encrypted = as_encrypted(part);
  if (encrypted == nullptr && is_stored_encrypted(part)) return encrypt_anew(*part);
  if (encrypted == nullptr || part->id().is_nil()) return staging_.restage(part);
  return wrap(XLFS_TRY(staging_.restage(encrypted->stored())), part->id(), encrypted->keying());
}

Result<void> EncryptedStaging::flush(std::span<const PartPtr> parts) {
  std::vector<PartPtr> stored;
  for (const PartPtr& part : parts) stored.push_back(stored_form(part));
  return staging_.flush(stored);
}

Result<PartPtr> EncryptedStaging::recover(std::string_view reference, bool flushed,
                                          std::string_view directory) {
  Decoder in(reference);
  if (in.number() != kEncryptedReferenceVersion)
    return staging_.recover(reference, flushed, directory);
  const std::string_view staged = in.bytes();
  const PartId id{in.uuid()};
  const std::string_view sealed_key = in.bytes();
  EncryptedPart::Keying keying{{}, static_cast<uint32_t>(in.number()), in.flag()};
  const Error damaged{ErrorCode::kCorrupt, "the reference to an encrypted part is damaged"};
  if (!in.ok()) return damaged;
  keying.object_key = XLFS_TRY(ring_.decrypt_record(sealed_key));
  if (keying.object_key.size() != crypto::kKeyBytes) return damaged;
  PartPtr stored = XLFS_TRY(staging_.recover(staged, flushed, directory));
  // The journal will name the part again, and must then do without the retired key.
  if (KeyRing::key_id_of_record(sealed_key) != ring_.id())
    return wrap(std::move(stored), id, std::move(keying));
  return std::make_shared<EncryptedPart>(std::move(stored), id, std::move(keying),
                                         std::string(reference));
}

}  // namespace xlfs
