#include "engine/roster/minio_pools.h"

#include "engine/drive/drive_paths.h"
#include "engine/meta/msgpack_codec.h"
#include "engine/roster/election.h"

namespace xlfs {
namespace {

// A format and a version, of two bytes each.
constexpr size_t kPoolListHeaderBytes = 4;

// A nil value if there is no such field.
msgpack::object field_named(const msgpack::object& map, std::string_view name) {
  for (const auto& field : fields_of(map)) {
    if (bytes_of(field.key) == name) return field.val;
  }
  return {};
}

// A pool that has been drained stays listed until MinIO is started without it.
size_t count_pools_in_use(std::string_view bytes) {
  MsgpackReader in(bytes.substr(kPoolListHeaderBytes));
  size_t count = 0;
  for (const msgpack::object& pool : items_of(field_named(in.next(), "pls"))) {
    const msgpack::object is_drained = field_named(field_named(pool, "dec"), "cmp");
    count += is_drained.type == msgpack::type::BOOLEAN && is_drained.via.boolean ? 0 : 1;
  }
  return count;
}

}  // namespace

Result<size_t> count_minio_pools(DriveSet& drives, DriveMask recognised) {
  auto found = drives.gather<MetaCopy>(recognised, [](Drive& drive, int) {
    return MetaCopy::read(drive, paths::kPoolList, MetaCopy::Extent::kWithInlineData,
                          Drive::Wait::kAllowed);
  });
  MetaCopies copies(drives.size());
  for (const int position : found.succeeded) copies[position] = std::move(*found.values[position]);
  const Error unknown{ErrorCode::kCorrupt,
                      "MinIO's list of pools cannot be read, so these drives may have only some of "
                      "its objects; start MinIO on them once to mend it"};
  const auto elected = elect(paths::kPoolList, copies, {drives.size(), recognised});
  if (elected && elected->meta.size() == 0) return 0;
  const auto version = elected ? elected->meta.version(0) : unknown;
  const auto bytes = version ? decode_inline_data(*version, copies) : std::nullopt;
  if (!bytes) return unknown;
  try {
    return count_pools_in_use(*bytes);
  } catch (const std::exception&) {
    return unknown;
  }
}

}  // namespace xlfs
