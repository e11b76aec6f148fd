#include "engine/meta/packed_versions.h"

#include "engine/base/little_endian.h"
#include "engine/meta/msgpack_codec.h"
#include "engine/meta/version_name.h"
#include "engine/meta/xl_format.h"

namespace xlfs {
namespace {

using namespace xl_format;

void append_big_endian(std::string& out, uint64_t value) {
  append_little_endian(out, __builtin_bswap32(static_cast<uint32_t>(value)), 4);
}

// Packs an object's fields from ID to MTime, with an EcIndex of 0. Gives that value's offset.
size_t pack_object_core(const StoredVersion& version, MsgpackWriter& out) {
  const Layout& layout = version.layout;
  out.str("ID").bin(version.id.bytes()).str("DDir").bin(version.data_directory.bytes());
  out.str("EcAlgo").natural(1).str("EcM").integer(layout.data).str("EcN").integer(layout.parity);
  out.str("EcBSize").integer(static_cast<int64_t>(layout.block_bytes)).str("EcIndex");
  const size_t index_offset = out.bytes().size();
  out.integer(0).str("EcDist").array(layout.drives());
  for (int i = 0; i < layout.drives(); ++i) out.natural(layout.shard_at[i] + 1U);
  out.str("CSumAlgo").natural(1).str("PartNums").array(version.parts.size());
  for (const auto& part : version.parts) out.integer(part.number);
  out.str("PartETags");
  version.part_etags.empty() ? out.nil() : out.array(version.part_etags.size());
  for (const std::string& etag : version.part_etags) out.str(etag);
  out.str("PartSizes").array(version.parts.size());
  for (const auto& part : version.parts) out.integer(static_cast<int64_t>(part.size_bytes));
  out.str("PartASizes").array(version.parts.size());
  for (const auto& part : version.parts) out.integer(part.plain_bytes);
  if (!version.part_indexes.empty()) out.str("PartIdx").array(version.part_indexes.size());
  for (const std::string& index : version.part_indexes) out.bin(index);
  out.str("Size").integer(static_cast<int64_t>(version.size_bytes));
  out.str("MTime").integer(unix_ns(version.stamp));
  return index_offset;
}

size_t object_field_count(const StoredVersion& version) {
  return version.part_indexes.empty() ? 17 : 18;
}

void pack_marker_core(const StoredVersion& version, MsgpackWriter& out) {
  out.str("ID").bin(version.id.bytes()).str("MTime").integer(unix_ns(version.stamp));
}

uint64_t hash_metadata(const Metadata& metadata, uint64_t hash) {
  for (const auto& [key, value] : metadata) {
    hash ^= (XXH3_64bits(key.data(), key.size()) ^ 0x4ee3bbaf7ab2506b) +
            (XXH3_64bits(value.data(), value.size()) ^ 0x8da4c8da66194257);
  }
  return hash;
}

std::string signature_of(const StoredVersion& version) {
  MsgpackWriter core;
  uint64_t hash = hash_metadata(version.system, 0x1bbc7e1dde654743);
  if (version.delete_marker) {
    pack_marker_core(version, core.map(2));
  } else {
    pack_object_core(version, core.map(object_field_count(version)));
    core.str("MetaSys").nil().str("MetaUsr").nil();
    hash ^= hash_metadata(version.user, 0xc2b40bbac11a7295);
  }
  hash ^= XXH64(core.bytes().data(), core.bytes().size(), 0);
  std::string signature;
  append_little_endian(signature, hash ^ hash >> 32, 4);
  return signature;
}

unsigned flags_of(const StoredVersion& version) {
  if (version.delete_marker) return version.is_free() ? kFreeFlag : 0;
  return (version.is_tiered() ? 0 : kDataDirectoryFlag) | (version.is_inline() ? kInlineFlag : 0);
}

int type_of(const StoredVersion& version) {
  return version.delete_marker ? kDeleteMarkerType : kObjectType;
}

std::string pack_header(const StoredVersion& version) {
  MsgpackWriter out;
  out.array(7).bin(version.id.bytes()).integer(unix_ns(version.stamp)).bin(signature_of(version));
  out.natural(type_of(version)).natural(flags_of(version));
  out.natural(version.layout.parity).natural(version.layout.data);
  return std::move(out.bytes());
}

// Gives the offset of EcIndex's value, or 0.
size_t pack_version(const StoredVersion& version, MsgpackWriter& out) {
  size_t index_offset = 0;
  const size_t unknown = version.unknown_inner.size();
  out.map(3 + version.unknown_outer.size()).str("Type").natural(type_of(version));
  if (version.delete_marker) {
    pack_marker_core(version, out.str("DelObj").map((version.system.empty() ? 2 : 3) + unknown));
  } else {
    out.str("V2Obj").map(object_field_count(version) + unknown);
    index_offset = pack_object_core(version, out);
  }
  if (!version.delete_marker || !version.system.empty()) {
    out.str("MetaSys").map(version.system.size());
    for (const auto& [key, value] : version.system) out.str(key).bin(value);
  }
  if (!version.delete_marker) {
    out.str("MetaUsr").map(version.user.size());
    for (const auto& [key, value] : version.user) out.str(key).str(value);
  }
  for (const auto& [key, packed] : version.unknown_inner) out.str(key).raw(packed);
  out.str("v").natural(version.writer_release);
  for (const auto& [key, packed] : version.unknown_outer) out.str(key).raw(packed);
  return index_offset;
}

}  // namespace

PackedVersions::PackedVersions(std::span<const StoredVersion> versions) {
  MsgpackWriter body;
  MsgpackWriter packed;
  for (const StoredVersion& version : versions) {
    packed.bytes().clear();
    const size_t offset = pack_version(version, packed);
    const std::string header = pack_header(version);
    fingerprint_ = extend_fingerprint(fingerprint_, header);
    body.bin(header).bin(packed.bytes());
    const size_t start = body.bytes().size() - packed.bytes().size();
    entries_.push_back({version.id, offset == 0 ? 0 : start + offset, version.layout.shard_at});
  }
  body_ = std::move(body.bytes());
}

uint64_t PackedVersions::fingerprint(const XlMeta& old, size_t kept) const {
  uint64_t fingerprint = fingerprint_;
  for (const XlMeta::Entry& entry : std::span(old.entries_).last(kept)) {
    fingerprint = extend_fingerprint(fingerprint, entry.packed_header);
  }
  return fingerprint;
}

std::string PackedVersions::file(int position, std::span<const std::optional<std::string>> shards,
                                 const XlMeta& old, size_t kept) const {
  constexpr size_t kFramingBytes = 64;
  const auto older = std::span(old.entries_).last(kept);
  size_t shard_count = 0;
  size_t size = kFramingBytes + body_.size() + (kept == 0 ? 0 : old.size_bytes());
  for (const auto& shard : shards) {
    shard_count += shard ? 1 : 0;
    size += shard ? shard->size() + kFramingBytes : 0;
  }
  for (const XlMeta::Entry& entry : older) shard_count += entry.inline_name.empty() ? 0 : 1;

  MsgpackWriter out;
  std::string& file = out.bytes();
  file.reserve(size);
  file.resize(kPrefixBytes);
  out.natural(kHeaderVersion).natural(kMetadataVersion);
  out.integer(static_cast<int64_t>(entries_.size() + kept));
  const size_t start = file.size();
  file += body_;
  for (const Entry& entry : entries_) {
    if (entry.index_offset == 0) continue;
    file[start + entry.index_offset] = static_cast<char>(entry.shard_at[position] + 1);
  }
  for (const XlMeta::Entry& entry : older) out.bin(entry.packed_header).bin(entry.packed);

  const size_t body_bytes = file.size() - kPrefixBytes;
  std::string prefix = std::string(kMagic) + kBin32;
  append_big_endian(prefix, body_bytes);
  prefix.copy(file.data(), kPrefixBytes);
  const uint64_t checksum = XXH64(file.data() + kPrefixBytes, body_bytes, 0);
  file += kUint32;
  append_big_endian(file, checksum);
  if (shard_count == 0) return std::move(file);

  file += kInlineDataVersion;
  out.map(shard_count);
  for (size_t i = 0; i < shards.size(); ++i) {
    if (shards[i]) out.str(version_name(entries_[i].id)).bin(*shards[i]);
  }
  for (const XlMeta::Entry& entry : older) {
    if (!entry.inline_name.empty()) out.str(entry.inline_name).bin(entry.inline_shard);
  }
  return std::move(file);
}

}  // namespace xlfs
