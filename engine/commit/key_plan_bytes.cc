// The part of KeyPlan that decides how a new version's bytes are stored, and where.

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/commit/key_plan.h"
#include "engine/meta/customer_seal.h"
#include "engine/meta/key_name.h"
#include "engine/meta/sealed_version.h"
#include "engine/meta/version_view.h"
#include "engine/parts/encrypted_part.h"
#include "engine/patch/part_layout.h"
#include "engine/read/version_cipher.h"
#include "engine/read/version_decoder.h"

namespace xlfs {
namespace {

// Every change to a key rewrites its inline bytes, so all its versions share this much.
constexpr uint64_t kMaxInlineBytesPerKey = kMaxInlineBytes;
// A version this small takes about as much as its entry, and far less than a data directory.
constexpr uint64_t kAlwaysInlineBytes = kKiB;

Result<SharedBytes> bytes_of(const Part& part) {
  if (const auto* held = dynamic_cast<const MemoryPart*>(&part)) return held->bytes();
  std::string bytes(part.size_bytes(), '\0');
  XLFS_TRY(part.read(0, bytes));
  return std::make_shared<const std::string>(std::move(bytes));
}

Result<void> check_parts(const PutVersion& put) {
  const auto& numbers = put.part_numbers;
  if (contains(put.parts, nullptr) ||
      (!numbers.empty() && (numbers.size() != put.parts.size() || numbers.front() == 0 ||
                            numbers.back() > INT32_MAX)) ||
      std::adjacent_find(numbers.begin(), numbers.end(), std::greater_equal<>()) != numbers.end()) {
    return invalid("each part needs a number, and these must ascend from 1");
  }
  uint64_t size = 0;
  for (const PartPtr& part : put.parts) size += std::min(part->size_bytes(), kMaxObjectBytes + 1);
  if (put.parts.size() > kMaxParts || size > kMaxObjectBytes) {
    return Error(ErrorCode::kTooLarge, "an object has at most 10,000 parts and 5 TiB");
  }
  return {};
}

// Whether the metadata `key` is true of the plain bytes, however they are stored.
bool describes_plain_bytes(std::string_view key) {
  return key == keys::kChecksum || key == kActualSizeKey;
}

// Numbers the parts of a patch so that those which are already encrypted can be shared.
std::vector<uint32_t> numbers_for_patch(std::span<const PartPtr> parts) {
  std::vector<uint32_t> numbers;
  for (const PartPtr& part : parts) {
    const auto* const encrypted = dynamic_cast<const EncryptedPart*>(part.get());
    numbers.push_back(std::max(numbers.empty() ? 1 : numbers.back() + 1,
                               encrypted != nullptr ? encrypted->keying().number : 0));
  }
  return numbers;
}

// The form in which a new version can take the bytes of `same` just as MinIO stored them. That
// form includes the ETag and the checksum, so the version must not have others.
std::optional<AdoptedForm> form_to_keep(const OpenVersion& same, const StoredVersion& version,
                                        bool encrypts) {
  const ObjectVersion& old = same.version;
  if (old.patch || is_encrypted(old) != encrypts ||
      version.system.contains(sealed_version::kAsKms) ||
      value_of(old.user, keys::kEtag) != value_of(version.user, keys::kEtag) ||
      value_of(old.system, keys::kChecksum) != value_of(version.system, keys::kChecksum)) {
    return std::nullopt;
  }
  return adopted_form_of(same.parts);
}

}  // namespace

Result<void> KeyPlan::take_bytes_of(const OpenVersion& same, StoredVersion& version,
                                    PutVersion& put, const BucketRules& rules) const {
  const ObjectVersion& old = same.version;
  if (old.delete_marker) return invalid("a delete marker has no bytes");
  for (const auto& [key, value] : old.system) {
    if (describes_plain_bytes(key)) version.system.emplace(key, value);
  }
  put.content = old.content;
  put.part_numbers.clear();
  if (!old.patch) {
    put.parts = same.parts;
    for (const PartInfo& part : old.parts) put.part_numbers.push_back(part.number);
    return {};
  }
  const bool is_readable =
      dynamic_cast<const UnreadablePart*>(same.patch_parts.front().get()) == nullptr;
  if (is_readable && encrypts(version, put, rules) != is_encrypted(old)) {
    // The bases would have to be rewritten too, so the copy is folded.
    put.parts = folded_parts(same);
  } else {
    put.parts = same.patch_parts;
    put.patch = {old.size_bytes, old.patch->data_bytes, old.patch->bases, {put.same_bytes_as}};
  }
  return {};
}

// A version that xlfs cannot read, or could not make, moves as it is stored. If its key cannot be
// unsealed here, it stays sealed for its old name.
void KeyPlan::copy_stored_form(const StoredVersion& source, const OpenVersion& same,
                               StoredVersion& version) const {
  version.layout = source.layout;
  version.parts = source.parts;
  version.part_etags = source.part_etags;
  version.part_indexes = source.part_indexes;
  version.size_bytes = source.size_bytes;
  for (const auto& [key, value] : source.system) {
    if (describes_bytes(key)) version.system[key] = value;
  }
  if (!is_patch(source)) unhide_from_minio(version.system);
  if (!is_encrypted(version)) return;
  if (!source.system.contains(keys::kChecksum)) version.system.erase(std::string(keys::kChecksum));
  set_value(version.user, keys::kEtag, value_of(source.user, keys::kEtag));
  if (sealed_version::reseal(context_.ring, {same.bucket, same.key}, {bucket_, key_},
                             version.system))
    return;
  version.system.emplace(kSealedForKey, concat(same.bucket, "/", same.key));
  if (value_of(version.system, kSealedForKey) == concat(bucket_, "/", key_)) {
    version.system.erase(std::string(kSealedForKey));
  }
}

// The mount moves plain bytes as they are, since a rename must not copy them. Without a master key
// the mount accepts no writes for a bucket that encrypts, so any bytes that it has came before that
// setting, and are stored plain.
bool KeyPlan::encrypts(const StoredVersion& version, const PutVersion& put,
                       const BucketRules& rules) const {
  if (put.encrypt) return true;
  if (!rules.encrypts || key_.starts_with(keys::kRecordPrefix)) return false;
  if (is_marker() && version.size_bytes == 0) return false;
  return context_.writer != Writer::kMount || (!put.same_bytes_as && context_.ring.has_key());
}

// Sets the version's parts and the metadata about them, and leaves the stored bytes in `put.parts`.
Result<void> KeyPlan::describe_bytes(StoredVersion& version, PutVersion& put,
                                     const BucketRules& rules) const {
  // A writer may have copied another version's metadata, which says nothing of these bytes.
  std::erase_if(version.system, [](const auto& field) {
    return describes_bytes(field.first) && !describes_plain_bytes(field.first);
  });
  const auto customer_seal = version.system.extract(std::string(kAsCiphertext));
  if (customer_seal && (put.patch || put.same_bytes_as || put.encrypt))
    return invalid("ciphertext can only be stored as it is");
  const OpenVersion* same = put.same_bytes_as.get();
  if (same != nullptr) XLFS_TRY(take_bytes_of(*same, version, put, rules));
  if (put.patch && (put.content.is_nil() || put.parts.empty() ||
                    put.patch->size_bytes > kMaxObjectBytes || is_marker())) {
    return invalid("a patch needs a content id and a table, and makes a file of at most 5 TiB");
  }
  if (put.patch && std::ranges::any_of(put.patch->sources, [](const auto& base) {
        return is_sse_c(base->version.system);
      })) {
    return invalid("an object with a client's own key (SSE-C) cannot be patched; write it anew");
  }
  if (put.patch) put.part_numbers = numbers_for_patch(put.parts);
  if (put.parts.empty()) put.parts.push_back(Staging::hold({}, PartId()));
  XLFS_TRY(check_parts(put));

  std::vector<PartId> ids;
  std::shared_ptr<const StoredVersion> source;
  for (PartPtr& part : put.parts) {
    const uint32_t number = put.part_numbers.empty() ? static_cast<uint32_t>(ids.size() + 1)
                                                     : put.part_numbers[ids.size()];
    ids.push_back(part->id());
    version.parts.push_back({number, part->size_bytes(), static_cast<int64_t>(part->size_bytes())});
    version.size_bytes += part->size_bytes();
    if (const auto* unreadable = dynamic_cast<const UnreadablePart*>(part.get())) {
      if (same == nullptr || !unreadable->source()) return unreadable->why();
      // A client that asks for encryption must not be told that plain bytes have it.
      if (put.encrypt && !is_encrypted(*unreadable->source())) return unreadable->why();
      if (version.system.contains(sealed_version::kAsKms)) return unreadable->why();
      source = unreadable->source();
      part = PartPtr(unreadable->stored());
    }
  }
  if (same != nullptr && !source) {
    if (auto kept = form_to_keep(*same, version, encrypts(version, put, rules))) {
      source = std::move(kept->entry);
      put.parts = std::move(kept->parts);
    }
  }
  if (source && same != nullptr) {
    copy_stored_form(*source, *same, version);
  } else if (customer_seal) {
    XLFS_TRY(describe_ciphertext(customer_seal.mapped(), bucket_, key_, version));
  } else {
    if (version.system.contains(kActualSizeKey) || version.parts.size() > 1) {
      set_value(version.system, kActualSizeKey, concat(version.size_bytes));
    }
    if (encrypts(version, put, rules)) {
      XLFS_TRY(context_.ring.check_has_key());
      XLFS_TRY(encrypt_version(context_.ring, bucket_, key_, version, put.parts));
    }
  }
  version.data_directory = Uuid::random();
  if (!is_system()) set_part_ids(version, ids);
  if (!put.content.is_nil()) set_value(version.system, kContentKey, put.content.bytes());
  return {};
}

Result<void> KeyPlan::store_bytes(StoredVersion& version, PutVersion& put, const BucketRules& rules,
                                  Placement placement) {
  XLFS_TRY(describe_bytes(version, put, rules));
  // Inline bytes are filed under their version's id, so only an entry with files can become a
  // support.
  return place_bytes(version, std::move(put.parts), put.patch ? Placement::kInFiles : placement);
}

Result<std::span<StoredVersion>> KeyPlan::all_entries() {
  XLFS_TRY(decode_all_but(0));
  return std::span(versions_);
}

void KeyPlan::set_data(StoredVersion& version, NewData data) {
  if (new_data(version) == nullptr) {
    // The ids may have been derived from the old directory, and patches and peers go by them.
    const std::vector<PartId> ids = part_ids_of(version);
    version.data_directory = Uuid::random();
    set_part_ids(version, ids);
    // MinIO may have flagged a version as inline whose bytes are in files.
    if (!data.payload) version.system.erase(std::string(kInlineDataKey));
  }
  new_data_[version.data_directory] = std::move(data);
}

uint64_t KeyPlan::inline_bytes_besides(const VersionId& id) const {
  uint64_t bytes = kept_ > 0 ? kMaxInlineBytesPerKey : 0;
  for (const StoredVersion& version : versions_) {
    if (version.has_inline_data() && version.id != id) bytes += version.size_bytes;
  }
  return bytes;
}

Result<void> KeyPlan::place_bytes(StoredVersion& version, std::vector<PartPtr> parts,
                                  Placement placement) {
  if (version.is_tiered()) return {};
  const int drives = context_.drives.size();
  const uint64_t size = version.size_bytes;
  const std::optional<Layout> existing = context_.staging.prevailing_layout(parts);
  version.layout = Layout::for_path(drives, is_system() ? drives / 2 : context_.drives.parity(),
                                    object_path(bucket_, key_));

  const bool fits_log =
      parts.size() == 1 && size <= std::min(kBlockBytes, context_.log_budget_bytes);
  const bool is_shareable = dynamic_cast<const VersionPart*>(parts[0].get()) != nullptr && existing;
  const bool goes_inline = (placement == Placement::kAnywhere || size == 0) && fits_log &&
                           !is_shareable && version.parts[0].number == 1 &&
                           (size <= kAlwaysInlineBytes ||
                            size + inline_bytes_besides(version.id) <= kMaxInlineBytesPerKey);
  NewData& data = new_data_[version.data_directory];
  if (goes_inline || (fits_log && !existing && !parts[0]->id().is_nil())) {
    data.payload = XLFS_TRY(bytes_of(*parts[0]));
    context_.log_budget_bytes -= size;
    if (goes_inline) version.system.emplace(kInlineDataKey, "true");
  } else {
    version.layout = existing.value_or(version.layout);
    data.parts = std::move(parts);
  }
  return {};
}

}  // namespace xlfs
