#include "engine/api/metadata_keys.h"
#include "engine/base/codec.h"
#include "engine/base/duration.h"
#include "engine/crypto/dare.h"
#include "engine/crypto/sealed_document.h"
#include "engine/meta/object_lock.h"
#include "engine/meta/sealed_version.h"
#include "engine/parts/encrypted_part.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

// Nothing random is authentic, so the input is also laid over what is.
std::string patched(std::string bytes, std::string_view input) {
  Decoder in(input);
  const uint64_t offset = in.number() % (bytes.size() + 1);
  const uint64_t count = in.number();
  return bytes.replace(offset, count, in.bytes());
}

void read_stream(const std::string& key, std::string_view input) {
  const std::string sealed = dare::seal_all(key, input);
  invariant(dare::open_all(key, sealed) == input, "a stream does not open");
  const auto stored = std::make_shared<const std::string>(patched(sealed, input));
  const EncryptedPart part(std::make_shared<MemoryPart>(stored, PartId()), {}, {key});
  std::string plain(part.size_bytes(), '\0');
  if (part.read(0, plain)) invariant(plain.empty() || plain == input, "other bytes were read");
}

void read_version(const KeyRing& ring, const std::string& key, std::string_view input) {
  ObjectVersion sealed{.user = {{"etag", std::string(32, 'a')}}};
  sealed.system.emplace(keys::kChecksum, input);
  invariant(sealed_version::seal(ring, "books", input, key, false, sealed.user, sealed.system).ok(),
            "a version could not be sealed");
  for (const auto& [name, value] : sealed.system) {
    ObjectVersion version = sealed;
    version.system[name] = patched(value, input);
    sealed_version::reveal(ring, "books", input, version);
    const auto found = sealed_version::object_key(ring, "books", input, version.system);
    invariant(!found || *found == key, "another key was unsealed");
  }
}

void fuzz(std::string_view input) {
  const std::string key(crypto::kKeyBytes, 'k');
  const KeyRing ring(MasterKey{"key", key});
  read_stream(key, input);
  read_version(ring, key, input);
  std::ignore = sealed_document::open(ring, "a", input);
  std::ignore =
      sealed_document::open(ring, "a", patched(sealed_document::seal(ring, "a", "{}"), input));
  std::ignore = ring.decrypt_record(input);
  std::ignore = parse_master_key(input);
  std::ignore = sealed_document::master_key_id(input);
  if (const auto pairs = parse_string_map(input))
    invariant(parse_string_map(format_string_map(*pairs)) == pairs, "a key's context changed");
  std::ignore = parse_duration(input);
  if (const auto until = parse_retain_until(input)) {
    invariant(parse_retain_until(format_retain_until(*until)).has_value(),
              "a date cannot be read back");
  }
}

Seeds seeds() {
  const KeyRing ring(MasterKey{"key", std::string(crypto::kKeyBytes, 'k')});
  return {ring.encrypt_record("bytes").take(), sealed_document::seal(ring, "a", "{}"),
          format_string_map({{"a", "<b>"}}), Encoder().number(3).number(1).bytes("x").take(),
          format_retain_until(from_unix_ns(INT64_MAX / 2))};
}

const Fuzzer kFuzzer("encryption", fuzz, seeds);

}  // namespace
}  // namespace xlfs
