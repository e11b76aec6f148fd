#include "engine/crypto/key_ring.h"

#include "engine/base/codec.h"
#include "engine/base/little_endian.h"
#include "engine/crypto/primitives.h"

namespace xlfs {
namespace {

using crypto::kKeyBytes;
using crypto::kNonceBytes;
using crypto::kTagBytes;

constexpr size_t kSaltBytes = 16;
constexpr uint64_t kRecordVersion = 1;
constexpr std::string_view kRecordPurpose = "records";
constexpr std::string_view kHowToGiveIt = "XLFS_KMS_SECRET_KEY or kms_key_file=";

// MinIO authenticates these very bytes, so its choice of escapes is part of the format.
std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  while (!text.empty()) {
    const std::string_view one = text.substr(0, std::max<size_t>(utf8_length(text), 1));
    text.remove_prefix(one.size());
    if (const size_t named = std::string_view("\"\\\n\r\t").find(one[0]); named != one.npos) {
      quoted += {'\\', "\"\\nrt"[named]};
    } else if (static_cast<uint8_t>(one[0]) < ' ' || one == "<" || one == ">" || one == "&") {
      quoted += concat("\\u00", to_hex(one));
    } else if (one == "\u2028" || one == "\u2029") {
      quoted += one == "\u2028" ? "\\u2028" : "\\u2029";
    } else {
      quoted += one;
    }
  }
  return quoted + '"';
}

std::string context_of(std::string_view bucket, std::string_view key) {
  return concat('{', json_string(bucket), ':', json_string(sealing_path(bucket, key)), '}');
}

std::string counted_nonce(uint64_t count) {
  std::string nonce(kNonceBytes, '\0');
  store_little_endian(nonce.data(), count, sizeof count);
  return nonce;
}

}  // namespace

std::string sealing_path(std::string_view bucket, std::string_view key) {
  if (key.ends_with('/')) key.remove_suffix(1);
  return concat(bucket, '/', key);
}

Result<MasterKey> parse_master_key(std::string_view text) {
  text = trim(text);
  const size_t colon = text.find(':');
  const std::string_view id = text.substr(0, colon);
  auto secret = colon == text.npos ? std::nullopt : crypto::from_base64(text.substr(colon + 1));
  if (secret && secret->size() == kKeyBytes && !id.empty() && printable(id) == id) {
    return MasterKey{std::string(id), std::move(*secret)};
  }
  return invalid(
      "a master key is a name, a colon and 32 bytes in base64; make one with "
      "`echo \"key1:$(openssl rand -base64 32)\"`");
}

KeyRing::KeyRing(std::optional<MasterKey> master)
    : master_(std::move(master)),
      run_(random_bytes(kSaltBytes)),
      run_key_(master_ ? derive(kRecordPurpose, run_) : "") {}

const MasterKey& KeyRing::master() const {
  if (!master_) broken_invariant("there is no master key");
  return *master_;
}

Result<void> KeyRing::check_has_key() const {
  if (master_) return {};
  return Error(ErrorCode::kUnsupported, "encryption needs a master key; start the site with ",
               kHowToGiveIt);
}

Error KeyRing::other_key(std::string_view id) const {
  const std::string ours = !master_            ? "this site has none"
                           : master_->id == id ? "this site's key of that name is another"
                                               : concat("this site's is '", master_->id, "'");
  return Error(ErrorCode::kUnsupported, "it is encrypted with the master key '", printable(id),
               "', and ", ours, "; start the site with that key in ", kHowToGiveIt);
}

// Wrapping keys are HMACs of a 16-byte salt. The message here is longer, so the two never coincide.
std::string KeyRing::derive(std::string_view purpose, std::string_view name) const {
  return crypto::hmac_sha256(master().secret, concat("xlfs derived key\n", purpose, '\n', name));
}

KeyRing::DataKey KeyRing::new_data_key(std::string_view bucket, std::string_view key) const {
  DataKey made{random_bytes(kKeyBytes)};
  const std::string salt = random_bytes(kSaltBytes);
  const std::string nonce = random_bytes(kNonceBytes);
  crypto::Aead(crypto::hmac_sha256(master().secret, salt))
      .seal(nonce, context_of(bucket, key), made.plain, made.wrapped);
  made.wrapped += salt + nonce;
  return made;
}

Result<std::string> KeyRing::unwrap(std::string_view id, std::string_view wrapped,
                                    std::string_view bucket, std::string_view key) const {
  constexpr size_t kSealedBytes = kKeyBytes + kTagBytes;
  if (!master_) return other_key(id);
  if (wrapped.size() != kSealedBytes + kSaltBytes + kNonceBytes) {
    return Error(ErrorCode::kUnsupported,
                 "its key is held by a key server, or is in an old form; read it with MinIO");
  }
  std::string plain;
  crypto::Aead cipher(
      crypto::hmac_sha256(master_->secret, wrapped.substr(kSealedBytes, kSaltBytes)));
  if (cipher.open(wrapped.substr(kSealedBytes + kSaltBytes), context_of(bucket, key),
                  wrapped.substr(0, kSealedBytes), plain)) {
    return plain;
  }
  return other_key(id);
}

Result<std::string> KeyRing::encrypt_record(std::string_view bytes) const {
  XLFS_TRY(check_has_key());
  const uint64_t count = ++records_;
  std::string sealed;
  crypto::Aead(run_key_).seal(counted_nonce(count), {}, bytes, sealed);
  return Encoder()
      .number(kRecordVersion)
      .bytes(id())
      .bytes(run_)
      .number(count)
      .bytes(sealed)
      .take();
}

Result<std::string> KeyRing::decrypt_record(std::string_view bytes) const {
  Decoder in(bytes);
  if (in.number() != kRecordVersion) in.fail();
  const std::string_view id = in.bytes();
  const std::string_view run = in.bytes();
  const std::string nonce = counted_nonce(in.number());
  const std::string_view sealed = in.bytes();
  if (!in.ok()) return Error(ErrorCode::kUnsupported, "a newer xlfs encrypted it; upgrade xlfs");
  std::string plain;
  if (master_ && crypto::Aead(derive(kRecordPurpose, run)).open(nonce, {}, sealed, plain)) {
    return plain;
  }
  return other_key(id);
}

}  // namespace xlfs
