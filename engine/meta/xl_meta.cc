#include "engine/meta/xl_meta.h"

#include <xxhash.h>

#include <algorithm>
#include <unordered_map>

#include "engine/base/little_endian.h"
#include "engine/meta/msgpack_codec.h"
#include "engine/meta/replication_marks.h"
#include "engine/meta/version_name.h"
#include "engine/meta/xl_format.h"

namespace xlfs {
namespace {

using namespace xl_format;

constexpr uint64_t kLargestSize = uint64_t{1} << 48;

Error damaged() {
  return Error(ErrorCode::kCorrupt, "xl.meta is damaged");
}

Error legacy() {
  return Error(ErrorCode::kUnsupported,
               "the object is in a MinIO format that xlfs does not read; copy it over S3 instead");
}

uint32_t load_big_endian(std::string_view bytes) {
  return __builtin_bswap32(static_cast<uint32_t>(load_little_endian(bytes.substr(0, 4))));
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

Result<void> decode_object(const msgpack::object& object, StoredVersion& out,
                           int64_t& shard_number) {
  std::span<const msgpack::object> distribution, numbers, sizes, plain_sizes;
  for (const auto& field : fields_of(object)) {
    const std::string_view name = bytes_of(field.key);
    const msgpack::object& value = field.val;
    if (decode_marker_field(name, value, out)) continue;
    if (name == "EcIndex") {
      shard_number = integer_of(value);
    } else if (name == "DDir") {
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

Result<StoredVersion> decode_entry(std::string_view packed, int64_t& shard_number) {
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
    XLFS_TRY(decode_object(*object, version, shard_number));
  } else {
    return damaged();
  }
  return version;
}

// Also sets `shard_number`, which is the only field that differs from drive to drive.
Result<StoredVersion> decode_version(std::string_view packed, int64_t& shard_number) {
  try {
    return decode_entry(packed, shard_number);
  } catch (const std::exception&) {
    return damaged();
  }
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

bool StoredVersion::may_have_part_files() const {
  return has_data() && (!is_inline() || size_bytes > 0);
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
    std::ranges::stable_sort(versions, comes_first);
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
    XLFS_TRY(meta.parse_entries(body));
  } catch (const std::exception&) {
    return damaged();
  }
  meta.parse_inline_data(file.substr(end));
  return meta;
}

Result<void> XlMeta::parse_entries(std::string_view body) {
  MsgpackReader in(body);
  const int64_t header_version = integer_of(in.next());
  const int64_t metadata_version = integer_of(in.next());
  if (header_version > kHeaderVersion || metadata_version > kMetadataVersion) return legacy();
  has_present_form_ = header_version == kHeaderVersion && metadata_version == kMetadataVersion;
  const size_t type_field = header_version == 1 ? 2 : 3;
  MsgpackReader header_reader({});
  for (uint64_t left = natural_of(in.next(), body.size()); left > 0; --left) {
    const std::string_view packed_header = in.next_bytes();
    header_reader.restart(packed_header);
    const auto fields = items_of(header_reader.next());
    if (fields.size() <= type_field) return damaged();
    Header header{{uuid_of(fields[0])}, from_unix_ns(integer_of(fields[1]))};
    if (header_version != 1) {
      header.signature =
          static_cast<uint32_t>(load_little_endian(bytes_of(fields[2]).substr(0, 4)));
    }
    header.delete_marker = integer_of(fields[type_field]) == kDeleteMarkerType;
    entries_.push_back({header, packed_header, in.next_bytes()});
    fingerprint_ = extend_fingerprint(fingerprint_, packed_header);
  }
  return {};
}

void XlMeta::parse_inline_data(std::string_view bytes) {
  if (!bytes.starts_with(kInlineDataVersion)) return;
  std::unordered_map<std::string_view, std::string_view> shards;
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
    if (found != shards.end()) std::tie(entry.inline_name, entry.inline_shard) = *found;
  }
}

Result<StoredVersion> XlMeta::version(size_t index) const {
  int64_t shard_number = 0;
  return decode_version(entries_[index].packed, shard_number);
}

std::optional<int> XlMeta::drive_position(size_t index) const {
  int64_t number = 0;
  const auto own = decode_version(entries_[index].packed, number);
  if (!own || own->delete_marker || number < 1 || number > own->layout.drives())
    return std::nullopt;
  return own->layout.position_of(static_cast<int>(number - 1));
}

Result<std::vector<StoredVersion>> XlMeta::versions(size_t first, size_t end) const {
  end = std::min(end, size());
  std::vector<StoredVersion> all;
  all.reserve(end - first);
  for (size_t i = first; i < end; ++i) all.push_back(XLFS_TRY(version(i)));
  return all;
}

// A shard's hash does not cover its number, so one that was copied from another drive looks sound.
std::string_view XlMeta::inline_shard(const StoredVersion& version, int position) const {
  const auto [shard, number] = find_inline_shard(version);
  return number == version.layout.shard_at[position] + 1 ? shard : std::string_view();
}

std::pair<std::string_view, int64_t> XlMeta::find_inline_shard(const StoredVersion& wanted) const {
  // A binary search finds where to start. All entries are still tried, in case they are unsorted.
  size_t start = 0;
  for (size_t step = std::bit_floor(size()); step > 0; step /= 2) {
    if (start + step <= size() && header(start + step - 1).stamp > wanted.stamp) start += step;
  }
  for (size_t tried = 0; tried < size(); ++tried) {
    const size_t i = (start + tried) % size();
    if (entries_[i].header.id != wanted.id || entries_[i].inline_shard.empty()) continue;
    // A stale drive may have other bytes, with good hashes, under the same id.
    int64_t number = 0;
    const auto own = decode_version(entries_[i].packed, number);
    if (own && own->stamp == wanted.stamp && own->data_directory == wanted.data_directory &&
        own->layout == wanted.layout) {
      return {entries_[i].inline_shard, number};
    }
  }
  return {};
}

}  // namespace xlfs
