#include "engine/roster/pool_record.h"

#include <set>

#include "engine/base/codec.h"
#include "engine/drive/ballast.h"
#include "engine/drive/checked_file.h"
#include "engine/drive/drive_mask.h"
#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"

namespace xlfs {
namespace {

constexpr std::string_view kPoolsKind = "POOL";

PoolRecord::Set decode_set(Decoder& in) {
  PoolRecord::Set set{SetId{static_cast<uint32_t>(in.up_to(uint64_t{UINT32_MAX - 1}))}};
  for (size_t left = in.up_to(uint64_t{kMaxDrives}); left > 0; --left) {
    set.drives.push_back(in.uuid());
    set.paths.push_back(in.string());
  }
  if (set.drives.empty()) in.fail();
  return set;
}

}  // namespace

std::vector<std::string> PoolRecord::Pool::paths() const {
  std::vector<std::string> all;
  for (const Set& set : sets) all.insert(all.end(), set.paths.begin(), set.paths.end());
  std::erase(all, "");
  return all;
}

PoolRecord::Pool& PoolRecord::add_pool(const DriveFormat& format) {
  uint32_t next_id = 0;
  for (const Pool& pool : pools) {
    for (const Set& set : pool.sets) next_id = std::max(next_id, static_cast<uint32_t>(set.id) + 1);
  }
  Pool& added = pools.emplace_back(Pool{.algorithm = format.algorithm});
  for (const std::vector<Uuid>& drives : format.sets)
    added.sets.push_back({SetId{next_id++}, drives, std::vector<std::string>(drives.size())});
  return added;
}

DriveFormat PoolRecord::format_of(const Pool& pool, const Set& set) const {
  DriveFormat format{deployment, set.drives, 0, {}, pool.algorithm};
  for (const Set& one : pool.sets) format.sets.push_back(one.drives);
  return format;
}

std::string PoolRecord::encode() const {
  Encoder out;
  out.number(revision).bytes(deployment.bytes()).number(static_cast<uint32_t>(log_set));
  out.number(pools.size());
  for (const Pool& pool : pools) {
    out.number(static_cast<uint64_t>(pool.state)).flag(pool.parity.has_value());
    out.number(pool.parity.value_or(0)).bytes(pool.algorithm).number(pool.sets.size());
    for (const Set& set : pool.sets) {
      out.number(static_cast<uint32_t>(set.id)).number(set.drives.size());
      for (size_t i = 0; i < set.drives.size(); ++i)
        out.bytes(set.drives[i].bytes()).bytes(set.paths[i]);
    }
  }
  return wrap_checked(kPoolsKind, out.str());
}

Result<PoolRecord> PoolRecord::decode(std::string_view bytes) {
  Decoder in(XLFS_TRY(unwrap_checked(kPoolsKind, bytes)));
  PoolRecord record{in.number(), in.uuid(), SetId{static_cast<uint32_t>(in.number())}};
  std::set<SetId> ids;
  bool has_log_set = false;
  for (size_t pools = in.count(); pools > 0 && in.ok(); --pools) {
    Pool& pool = record.pools.emplace_back(Pool{in.up_to(PoolState::kDrained)});
    const bool has_parity = in.flag();
    const auto parity = static_cast<int>(in.up_to(uint64_t{kMaxDrives}));
    if (has_parity) pool.parity = parity;
    pool.algorithm = in.string();
    for (size_t sets = in.count(); sets > 0 && in.ok(); --sets) {
      const SetId id = pool.sets.emplace_back(decode_set(in)).id;
      if (!ids.insert(id).second) in.fail();
      if (id == record.log_set)
        has_log_set = pool.state != PoolState::kJoining && pool.state != PoolState::kDrained;
    }
    if (pool.sets.empty()) in.fail();
  }
  if (in.ok() && in.at_end() && has_log_set) return record;
  return Error(ErrorCode::kCorrupt, "the list of pools is malformed");
}

Result<void> PoolRecord::write(Drive& drive) const {
  XLFS_TRY(using_ballast(
      drive, [&] { return replace_file(drive, paths::kPools, encode(), Flush::kYes); }));
  return drive.sync(paths::kPrivate);
}

}  // namespace xlfs
