#include "engine/meta/xl_meta.h"

#include <xxhash.h>

#include <algorithm>

#include "engine/base/little_endian.h"
#include "engine/meta/msgpack_codec.h"
#include "engine/meta/replication_marks.h"
#include "engine/meta/version_name.h"

namespace xlfs {
namespace {

constexpr std::string_view kMagic("XL2 \x01\x00\x03\x00", 8);
constexpr char kBin32 = '\xc6';
constexpr char kUint32 = '\xce';
// The magic, and the type and length of the body.
constexpr size_t kPrefixBytes = 13;
constexpr size_t kChecksumBytes = 5;
constexpr int kHeaderVersion = 3;
constexpr int kMetadataVersion = 3;
constexpr char kInlineDataVersion = 1;

constexpr int kObjectType = 1;
constexpr int kDeleteMarkerType = 2;
constexpr int kLegacyType = 3;
constexpr unsigned kFreeFlag = 1;
constexpr unsigned kDataDirectoryFlag = 2;
constexpr unsigned kInlineFlag = 4;
constexpr uint64_t kLargestSize = uint64_t{1} << 48;

Error damaged() {
  return {ErrorCode::kCorrupt, "xl.meta is damaged"};
}

Error legacy() {
  return {ErrorCode::kUnsupported,
          "the object is in a MinIO format that xlfs does not read; copy it over S3 instead"};
}

uint32_t load_big_endian(std::string_view bytes) {
  return __builtin_bswap32(static_cast<uint32_t>(load_little_endian(bytes.substr(0, 4))));
}

void append_big_endian(std::string& out, uint64_t value) {
  append_little_endian(out, __builtin_bswap32(static_cast<uint32_t>(value)), 4);
}

Uuid uuid_of(const msgpack::object& value) {
  const auto id = Uuid::from_bytes(bytes_of(value));
  if (!id) throw msgpack::type_error();
  return *id;
}

Metadata metadata_of(const msgpack::object& value) {
  Metadata metadata;
  for (const auto& field : fields_of(value)) {
    metadata.emplace_hint(metadata.end(), bytes_of(field.key), bytes_of(field.val));
  }
  return metadata;
}

std::vector<std::string> strings_of(const msgpack::object& value) {
  std::vector<std::string> strings;
  for (const auto& item : items_of(value)) strings.emplace_back(bytes_of(item));
  return strings;
}

bool decode_marker_field(std::string_view name, const msgpack::object& value, StoredVersion& out) {
  if (name == "ID") {
    out.id = {uuid_of(value)};
  } else if (name == "MTime") {
    out.stamp = from_unix_ns(integer_of(value));
  } else if (name == "MetaSys") {
    out.system = metadata_of(value);
  } else {
    return false;
  }
  return true;
}

void decode_marker(const msgpack::object& object, StoredVersion& out) {
  for (const auto& field : fields_of(object)) {
    const std::string_view name = bytes_of(field.key);
    if (!decode_marker_field(name, field.val, out))
      out.unknown_inner.emplace(name, repack(field.val));
  }
}

Result<void> decode_object(const msgpack::object& object, StoredVersion& out) {
  std::span<const msgpack::object> distribution, numbers, sizes, plain_sizes;
  for (const auto& field : fields_of(object)) {
    const std::string_view name = bytes_of(field.key);
    const msgpack::object& value = field.val;
    if (decode_marker_field(name, value, out) || name == "EcIndex") continue;
    if (name == "DDir") {
      out.data_directory = uuid_of(value);
    } else if (name == "EcAlgo" || name == "CSumAlgo") {
      if (integer_of(value) != 1) return legacy();
    } else if (name == "EcM") {
      out.layout.data = static_cast<int>(natural_of(value, kMaxDrives));
    } else if (name == "EcN") {
      out.layout.parity = static_cast<int>(natural_of(value, kMaxDrives));
    } else if (name == "EcBSize") {
      out.layout.block_bytes = natural_of(value, kLargestSize);
    } else if (name == "EcDist") {
      distribution = items_of(value);
    } else if (name == "PartNums") {
      numbers = items_of(value);
    } else if (name == "PartETags") {
      out.part_etags = strings_of(value);
    } else if (name == "PartSizes") {
      sizes = items_of(value);
    } else if (name == "PartASizes") {
      plain_sizes = items_of(value);
    } else if (name == "PartIdx") {
      out.part_indexes = strings_of(value);
    } else if (name == "Size") {
      out.size_bytes = natural_of(value, kLargestSize);
    } else if (name == "MetaUsr") {
      out.user = metadata_of(value);
    } else {
      out.unknown_inner.emplace(name, repack(value));
    }
  }

  if (distribution.size() > kMaxDrives || std::ssize(distribution) != out.layout.drives()) {
    return damaged();
  }
  for (size_t i = 0; i < distribution.size(); ++i) {
    out.layout.shard_at[i] = static_cast<uint8_t>(natural_of(distribution[i], kMaxDrives) - 1);
  }
  if (!out.layout.is_valid() || sizes.size() != numbers.size()) return damaged();
  uint64_t total = 0;
  for (size_t i = 0; i < numbers.size(); ++i) {
    const uint64_t size = natural_of(sizes[i], kLargestSize - total);
    total += size;
    out.parts.push_back(
        {static_cast<uint32_t>(natural_of(numbers[i], INT32_MAX)), size,
         i < plain_sizes.size() ? integer_of(plain_sizes[i]) : static_cast<int64_t>(size)});
  }
  if (total != out.size_bytes) return damaged();
  return {};
}

Result<StoredVersion> decode_version(std::string_view packed) {
  MsgpackReader in(packed);
  StoredVersion version;
  int64_t type = 0;
  const msgpack::object* object = nullptr;
  const msgpack::object* marker = nullptr;
  for (const auto& field : fields_of(in.next())) {
    const std::string_view name = bytes_of(field.key);
    if (name == "Type") {
      type = integer_of(field.val);
    } else if (name == "V2Obj") {
      object = &field.val;
    } else if (name == "DelObj") {
      marker = &field.val;
    } else if (name == "v") {
      version.writer_release = natural_of(field.val, UINT64_MAX);
    } else {
      version.unknown_outer.emplace(name, repack(field.val));
    }
  }
  if (type == kLegacyType) return legacy();
  version.delete_marker = type == kDeleteMarkerType;
  if (version.delete_marker && marker != nullptr) {
    decode_marker(*marker, version);
  } else if (type == kObjectType && object != nullptr) {
    XLFS_TRY(decode_object(*object, version));
  } else {
    return damaged();
  }
  return version;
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

bool StoredVersion::is_tiered() const {
  return value_of(system, "x-minio-internal-transition-status") == "complete";
}

bool StoredVersion::is_free() const {
  return delete_marker && system.contains("x-minio-internal-free-version");
}

bool StoredVersion::has_data() const {
  return !delete_marker && !is_tiered() && !marks::is_hidden(system);
}

void sort_versions(std::vector<StoredVersion>& versions) {
  const auto comes_first = [](const StoredVersion& a, const StoredVersion& b) {
    if (a.stamp != b.stamp) return a.stamp > b.stamp;
    if (a.delete_marker != b.delete_marker) return b.delete_marker;
    // MinIO compares signatures first. They cover each site's own replication marks, so sites
    // would not agree on which of two versions with one stamp is current.
    return a.id > b.id;
  };
  if (!std::is_sorted(versions.begin(), versions.end(), comes_first)) {
    std::stable_sort(versions.begin(), versions.end(), comes_first);
  }
}

uint64_t XlMeta::size_without_data(std::string_view start) {
  if (start.size() < kPrefixBytes || !start.starts_with(kMagic) || start[8] != kBin32) return 0;
  return uint64_t{kPrefixBytes} + load_big_endian(start.substr(9)) + kChecksumBytes;
}

Result<XlMeta> XlMeta::parse(std::string bytes) {
  XlMeta meta;
  meta.bytes_ = std::make_shared<const std::string>(std::move(bytes));
  const std::string_view file = *meta.bytes_;
  const uint64_t end = size_without_data(file);
  if (end == 0 && file.size() > kPrefixBytes && file.starts_with(kMagic.substr(0, 6)) &&
      file[6] < kMagic[6]) {
    return legacy();
  }
  if (end == 0 || end > file.size()) return damaged();
  const std::string_view body = file.substr(kPrefixBytes, end - kPrefixBytes - kChecksumBytes);
  const std::string_view checksum = file.substr(end - kChecksumBytes);
  if (checksum[0] != kUint32 || load_big_endian(checksum.substr(1)) !=
                                    static_cast<uint32_t>(XXH64(body.data(), body.size(), 0))) {
    return damaged();
  }
  try {
    MsgpackReader in(body);
    const int64_t header_version = integer_of(in.next());
    if (header_version > kHeaderVersion || integer_of(in.next()) > kMetadataVersion)
      return legacy();
    XLFS_TRY(meta.parse_entries(in.rest(), header_version));
  } catch (const std::exception&) {
    return damaged();
  }
  meta.parse_inline_data(file.substr(end));
  return meta;
}

Result<void> XlMeta::parse_entries(std::string_view body, int64_t header_version) {
  MsgpackReader in(body);
  const size_t type_field = header_version == 1 ? 2 : 3;
  for (uint64_t left = natural_of(in.next(), body.size()); left > 0; --left) {
    const std::string_view packed_header = bytes_of(in.next());
    MsgpackReader header_reader(packed_header);
    const auto fields = items_of(header_reader.next());
    if (fields.size() <= type_field) return damaged();
    Header header{{uuid_of(fields[0])}, from_unix_ns(integer_of(fields[1]))};
    if (header_version != 1) {
      header.signature =
          static_cast<uint32_t>(load_little_endian(bytes_of(fields[2]).substr(0, 4)));
    }
    header.delete_marker = integer_of(fields[type_field]) == kDeleteMarkerType;
    entries_.push_back({header, bytes_of(in.next())});
    fingerprint_ = XXH3_64bits_withSeed(packed_header.data(), packed_header.size(), fingerprint_);
  }
  return {};
}

void XlMeta::parse_inline_data(std::string_view bytes) {
  if (!bytes.starts_with(kInlineDataVersion)) return;
  std::map<std::string_view, std::string_view> shards;
  try {
    MsgpackReader in(bytes.substr(1));
    for (const auto& field : fields_of(in.next()))
      shards[bytes_of(field.key)] = bytes_of(field.val);
  } catch (const std::exception&) {
    // No checksum covers this section. Damage to it costs shards, which parity makes up for.
    return;
  }
  for (Entry& entry : entries_) {
    const auto found = shards.find(version_name(entry.header.id));
    if (found != shards.end()) entry.inline_shard = found->second;
  }
}

Result<StoredVersion> XlMeta::version(size_t index) const {
  try {
    return decode_version(entries_[index].packed);
  } catch (const std::exception&) {
    return damaged();
  }
}

Result<std::vector<StoredVersion>> XlMeta::versions() const {
  std::vector<StoredVersion> all;
  all.reserve(size());
  for (size_t i = 0; i < size(); ++i) all.push_back(XLFS_TRY(version(i)));
  return all;
}

std::string_view XlMeta::inline_shard(const StoredVersion& wanted) const {
  for (size_t i = 0; i < size(); ++i) {
    if (entries_[i].header.id != wanted.id || entries_[i].inline_shard.empty()) continue;
    // A stale drive may have other bytes, with good hashes, under the same id.
    const auto own = version(i);
    if (own && own->stamp == wanted.stamp && own->data_directory == wanted.data_directory &&
        own->layout == wanted.layout) {
      return entries_[i].inline_shard;
    }
  }
  return {};
}

PackedVersions::PackedVersions(std::span<const StoredVersion> versions) {
  MsgpackWriter body;
  body.natural(kHeaderVersion).natural(kMetadataVersion);
  body.integer(static_cast<int64_t>(versions.size()));
  MsgpackWriter packed;
  for (const StoredVersion& version : versions) {
    packed.bytes().clear();
    const size_t offset = pack_version(version, packed);
    body.bin(pack_header(version)).bin(packed.bytes());
    const size_t start = body.bytes().size() - packed.bytes().size();
    entries_.push_back({version.id, offset == 0 ? 0 : start + offset, version.layout.shard_at});
  }
  body_ = std::move(body.bytes());
}

std::string PackedVersions::file(int position,
                                 std::span<const std::optional<std::string>> shards) const {
  size_t shard_count = 0;
  size_t shard_bytes = 0;
  for (const auto& shard : shards) {
    shard_count += shard ? 1 : 0;
    shard_bytes += shard ? shard->size() + 64 : 0;
  }
  MsgpackWriter out;
  std::string& file = out.bytes();
  file.reserve(kPrefixBytes + body_.size() + kChecksumBytes + shard_bytes);
  file.append(kMagic).push_back(kBin32);
  append_big_endian(file, body_.size());
  file += body_;
  for (const Entry& entry : entries_) {
    if (entry.index_offset == 0) continue;
    file[kPrefixBytes + entry.index_offset] = static_cast<char>(entry.shard_at[position] + 1);
  }
  const uint64_t checksum = XXH64(file.data() + kPrefixBytes, body_.size(), 0);
  file += kUint32;
  append_big_endian(file, checksum);
  if (shard_count > 0) {
    file += kInlineDataVersion;
    out.map(shard_count);
    for (size_t i = 0; i < shards.size(); ++i) {
      if (shards[i]) out.str(version_name(entries_[i].id)).bin(*shards[i]);
    }
  }
  return std::move(file);
}

}  // namespace xlfs
