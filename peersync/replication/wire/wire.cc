#include "peersync/replication/wire/wire.h"

#include "engine/api/metadata_keys.h"
#include "engine/meta/metadata_codec.h"
#include "engine/meta/replication_marks.h"
#include "engine/meta/sealed_version.h"
#include "engine/read/ciphertext.h"
#include "peersync/replication/wire/field_codec.h"
#include "peersync/replication/wire/tagged_fields.h"
#include "peersync/replication/wire/version_edits.h"

namespace xlfs::wire {
namespace {

using namespace fields;

enum EntryTag : uint64_t { kPatchTag = 1, kContentTag = 2 };

TaggedFields tagged_fields_of(const Entry& entry) {
  TaggedFields tagged;
  if (!entry.content.is_nil()) tagged[kContentTag] = entry.content.bytes();
  if (entry.patch) {
    Encoder out;
    out.number(entry.patch->size_bytes)
        .number(entry.patch->data_bytes)
        .number(entry.patch->bases.size());
    for (const ContentId& base : entry.patch->bases) put(out, base);
    tagged[kPatchTag] = out.take();
  }
  return tagged;
}

Result<void> take_tagged_fields(Decoder& outer, Entry& entry) {
  const TaggedFields tagged = XLFS_TRY(take_tagged(outer, {kPatchTag, kContentTag}));
  if (tagged.contains(kContentTag))
    entry.content = {Uuid::from_bytes(tagged.at(kContentTag)).value_or(Uuid())};
  if (!tagged.contains(kPatchTag)) return {};
  Decoder in(tagged.at(kPatchTag));
  entry.patch = {in.up_to(kMaxObjectBytes), in.up_to(kMaxObjectBytes)};
  for (size_t left = in.count(); left > 0 && in.ok(); --left)
    entry.patch->bases.push_back({in.uuid()});
  return check_end(in);
}

std::vector<PartEntry> take_parts(Decoder& in) {
  std::vector<PartEntry> parts;
  for (size_t left = in.up_to(kMaxParts); left > 0 && in.ok(); --left) {
    PartEntry& part = parts.emplace_back();
    part.info.number = static_cast<uint32_t>(in.up_to(UINT32_MAX));
    part.info.size_bytes = in.up_to(kMaxObjectBytes);
    part.info.id = PartId{in.uuid()};
    if (in.flag()) part.bytes = in.string();
    if (part.bytes && part.bytes->size() != part.info.size_bytes) in.fail();
  }
  return parts;
}

}  // namespace

Result<void> check_format(Decoder& in) {
  const uint64_t format = in.number();
  if (format == kFormat) return {};
  return Error(ErrorCode::kUnsupported, "replication format ", format,
               " is unknown; upgrade the older site");
}

Result<void> check_end(const Decoder& in) {
  if (in.ok() && in.at_end()) return {};
  return invalid("a replication message is malformed");
}

bool travels(std::string_view system_key) {
  return system_key.starts_with(keys::kOwnPrefix) || system_key == keys::kChecksum ||
         system_key == kAsCiphertext || edits::is_time_key(system_key);
}

Entry entry_for(std::string_view bucket, std::string_view key, const ObjectVersion& stored) {
  const ObjectVersion version = as_ciphertext(bucket, key, stored);
  Entry entry{version.delete_marker ? Entry::Kind::kDeleteMarker : Entry::Kind::kVersion,
              std::string(bucket),
              std::string(key),
              version.id,
              version.stamp,
              version.user};
  for (const auto& field : version.system) {
    if (travels(field.first)) entry.system.insert(field);
  }
  if (is_encrypted(version)) entry.system.emplace(kEncryptedKey, "1");
  sealed_version::keep_kms(version.system, entry.system);
  marks::erase_all(entry.user, entry.system);
  entry.content = version.content;
  for (const PartInfo& part : version.parts) {
    if (part.size_bytes > 0) entry.parts.push_back({part});
  }
  return entry;
}

std::string encode(const Offer& offer) {
  Encoder out;
  out.number(kFormat).bytes(offer.sender.bytes()).number(offer.entries.size());
  for (const Entry& entry : offer.entries) {
    out.number(static_cast<uint64_t>(entry.kind)).bytes(entry.bucket).bytes(entry.key);
    out.bytes(entry.id.bytes()).time(entry.stamp);
    encode_metadata(out, entry.user);
    encode_metadata(out, entry.system);
    out.number(entry.parts.size());
    for (const PartEntry& part : entry.parts) {
      out.number(part.info.number).number(part.info.size_bytes).bytes(part.info.id.bytes());
      out.flag(part.bytes.has_value());
      if (part.bytes) out.bytes(*part.bytes);
    }
    out.flag(entry.is_current);
    put_tagged(out, tagged_fields_of(entry));
  }
  put_tagged(out);
  return out.take();
}

Result<Offer> decode_offer(std::string_view message) {
  Decoder in(message);
  XLFS_TRY(check_format(in));
  Offer offer{in.uuid()};
  for (size_t left = in.up_to(kMaxEntries); left > 0 && in.ok(); --left) {
    Entry& entry = offer.entries.emplace_back();
    entry.kind = in.up_to(Entry::Kind::kRemoval);
    entry.bucket = in.bytes();
    entry.key = in.bytes();
    entry.id = VersionId{in.uuid()};
    entry.stamp = in.time();
    entry.user = decode_metadata(in);
    entry.system = decode_metadata(in);
    entry.parts = take_parts(in);
    entry.is_current = in.flag();
    XLFS_TRY(take_tagged_fields(in, entry));
  }
  XLFS_TRY(take_tagged(in));
  XLFS_TRY(check_end(in));
  return offer;
}

std::string encode(std::span<const Answer> answers) {
  Encoder out;
  out.number(kFormat).number(answers.size());
  for (const Answer& answer : answers) {
    out.number(static_cast<uint64_t>(answer.kind)).bytes(answer.reason);
    out.number(answer.missing.size());
    for (const size_t index : answer.missing) out.number(index);
  }
  put_tagged(out);
  return out.take();
}

Result<std::vector<Answer>> decode_answers(std::string_view message) {
  Decoder in(message);
  XLFS_TRY(check_format(in));
  std::vector<Answer> answers(in.up_to(kMaxEntries));
  for (Answer& answer : answers) {
    answer.kind = in.up_to(Answer::Kind::kBaseMissing);
    answer.reason = in.bytes();
    answer.missing.resize(in.up_to(kMaxParts));
    for (size_t& index : answer.missing) index = in.up_to(kMaxParts);
  }
  XLFS_TRY(take_tagged(in));
  XLFS_TRY(check_end(in));
  return answers;
}

}  // namespace xlfs::wire
