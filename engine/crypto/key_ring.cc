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

// Wrapping keys are HMACs of a 16-byte salt. The message here is longer, so the two never coincide.
std::string derive_from(const MasterKey& master, std::string_view purpose, std::string_view name) {
  return crypto::hmac_sha256(master.secret, concat("xlfs derived key\n", purpose, '\n', name));
}

// Takes the first key off a list of them.
Result<MasterKey> take_master_key(std::string_view& list) {
  const size_t colon = std::min(list.find(':'), list.size());
  const size_t end = std::min(list.find_first_of(",\n", colon), list.size());
  const std::string_view id = list.substr(0, colon);
  auto secret = colon < end ? crypto::from_base64(trim(list.substr(colon + 1, end - colon - 1)))
                            : std::nullopt;
  list = trim(list.substr(std::min(end + 1, list.size())));
  // Names are shown and stored, so a key that lacks its name must not pass for the next one's.
  const bool is_name = !id.empty() && printable(id) == id && id.find("=,") == id.npos;
  if (secret && secret->size() == kKeyBytes && is_name) {
    return MasterKey{std::string(id), std::move(*secret)};
  }
  return invalid(
      "a master key is a name, a colon and 32 bytes in base64; make one with "
      "`echo \"key1:$(openssl rand -base64 32)\"`");
}

// Older releases of MinIO wrote the three pieces of a wrapped key as JSON. Gives them end to end,
// or gives `wrapped` itself if it is not in that form.
std::string in_present_form(std::string_view wrapped) {
  const auto fields = wrapped.starts_with('{') ? parse_string_map(wrapped) : std::nullopt;
  if (!fields || value_of(*fields, "aead") != "AES-256-GCM-HMAC-SHA-256")
    return std::string(wrapped);
  std::string joined;
  for (const char* name : {"bytes", "iv", "nonce"})
    joined += crypto::from_base64(value_of(*fields, name)).value_or("");
  return joined;
}

std::string counted_nonce(uint64_t count) {
  std::string nonce(kNonceBytes, '\0');
  store_little_endian(nonce.data(), count, sizeof count);
  return nonce;
}

}  // namespace

Result<MasterKey> parse_master_key(std::string_view text) {
  text = trim(text);
  MasterKey master = XLFS_TRY(take_master_key(text));
  while (!text.empty()) {
    MasterKey retired = XLFS_TRY(take_master_key(text));
    if (retired.id == master.id || std::ranges::count(master.retired, retired.id, &MasterKey::id))
      return invalid("two master keys have the same name; give the new one a name of its own");
    master.retired.push_back(std::move(retired));
  }
  return master;
}

KeyRing::KeyRing(std::optional<MasterKey> master)
    : master_(std::move(master)),
      run_(random_bytes(kSaltBytes)),
      run_key_(master_ ? derive(kRecordPurpose, run_) : "") {}

const MasterKey& KeyRing::master() const {
  if (!master_) broken_invariant("there is no master key");
  return *master_;
}

std::vector<const MasterKey*> KeyRing::all() const {
  if (!master_) return {};
  std::vector<const MasterKey*> keys{&*master_};
  for (const MasterKey& retired : master_->retired) keys.push_back(&retired);
  return keys;
}

bool KeyRing::is_retired(std::string_view id) const {
  return master_ && std::ranges::count(master_->retired, id, &MasterKey::id) > 0;
}

std::vector<std::string> KeyRing::ids() const {
  std::vector<std::string> names;
  for (const MasterKey* const key : all()) names.push_back(key->id);
  return names;
}

Result<void> KeyRing::check_has_key() const {
  if (master_) return {};
  return Error(ErrorCode::kUnsupported, "encryption needs a master key; start the site with ",
               kHowToGiveIt);
}

Error KeyRing::other_key(std::string_view id) const {
  const std::string ours = !master_ ? "this site has none"
                           : master_->id == id || is_retired(id)
                               ? "this site's key of that name is another"
                               : concat("this site's is '", master_->id, "'");
  return Error(ErrorCode::kUnsupported, "it is encrypted with the master key '", printable(id),
               "', and ", ours, "; start the site with that key in ", kHowToGiveIt);
}

std::string KeyRing::derive(std::string_view purpose, std::string_view name) const {
  return derive_from(master(), purpose, name);
}

KeyRing::DataKey KeyRing::new_data_key(const Metadata& context) const {
  DataKey made{random_bytes(kKeyBytes)};
  const std::string salt = random_bytes(kSaltBytes);
  const std::string nonce = random_bytes(kNonceBytes);
  crypto::Aead(crypto::hmac_sha256(master().secret, salt))
      .seal(nonce, format_string_map(context), made.plain, made.wrapped);
  made.wrapped += salt + nonce;
  return made;
}

Result<std::string> KeyRing::unwrap(std::string_view id, std::string_view stored,
                                    const Metadata& context) const {
  constexpr size_t kSealedBytes = kKeyBytes + kTagBytes;
  if (!master_) return other_key(id);
  const std::string wrapped = in_present_form(stored);
  if (wrapped.size() != kSealedBytes + kSaltBytes + kNonceBytes) {
    return Error(ErrorCode::kUnsupported,
                 "its key is held by a key server, or is in an old form; read it with MinIO");
  }
  const std::string bound_to = format_string_map(context);
  for (const MasterKey* const key : all()) {
    std::string plain;
    crypto::Aead cipher(crypto::hmac_sha256(key->secret, wrapped.substr(kSealedBytes, kSaltBytes)));
    if (cipher.open(wrapped.substr(kSealedBytes + kSaltBytes), bound_to,
                    wrapped.substr(0, kSealedBytes), plain)) {
      return plain;
    }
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
  for (const MasterKey* const key : all()) {
    std::string plain;
    if (crypto::Aead(derive_from(*key, kRecordPurpose, run)).open(nonce, {}, sealed, plain))
      return plain;
  }
  return other_key(id);
}

std::string_view KeyRing::key_id_of_record(std::string_view bytes) {
  Decoder in(bytes);
  return in.number() == kRecordVersion ? in.bytes() : std::string_view();
}

}  // namespace xlfs
