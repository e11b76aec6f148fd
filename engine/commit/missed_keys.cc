#include "engine/commit/missed_keys.h"

#include "engine/drive/checked_file.h"
#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"

namespace xlfs {
namespace {

constexpr std::string_view kMissedKind = "MISS";
constexpr size_t kFullListBytes = 64 * kKiB;
// These hold several million paths. A drive that has missed more gains little from a list.
constexpr size_t kMaxLists = 4096;

}  // namespace

void MissedKeys::add_paths(const CommitRecord& record, SetId set, Paths& paths) {
  for (const RemovedBucket& bucket : record.removed_buckets) paths.insert(bucket.name);
  for (const auto& key : record.keys) {
    if (key->touches(set)) paths.insert(key->path);
  }
}

std::string MissedKeys::encode_file(const Paths& paths) {
  Encoder out;
  for (const std::string& path : paths) out.bytes(path);
  return wrap_checked(kMissedKind, out.str());
}

Result<MissedKeys::Paths> MissedKeys::parse_file(std::string_view bytes) {
  Decoder in(XLFS_TRY(unwrap_checked(kMissedKind, bytes)));
  Paths paths;
  while (!in.at_end()) paths.insert(in.string());
  if (in.ok() && !paths.contains("")) return paths;
  return Error(ErrorCode::kCorrupt, "a list of missed keys is malformed");
}

void MissedKeys::save(List list) {
  const std::lock_guard lock(mutex_);
  may_have_files_ = true;
  std::vector<std::string> obsolete;
  if (growing_ && growing_->after <= list.after && list.after <= growing_->last) {
    if (list.last <= growing_->last) return;
    obsolete.push_back(range_file_path(directory_, {growing_->after, growing_->last}));
    list.after = growing_->after;
    list.paths.merge(growing_->paths);
  } else {
    for (std::set<BatchRange> old = list_range_files(drives_, directory_); old.size() >= kMaxLists;
         old.erase(old.begin()))
      obsolete.push_back(range_file_path(directory_, *old.begin()));
  }
  const auto bytes = std::make_shared<const std::string>(encode_file(list.paths));
  const auto write = [bytes, obsolete, path = range_file_path(directory_, {list.after, list.last})](
                         Drive& drive, int) -> Result<void> {
    XLFS_TRY(replace_file(drive, path, *bytes, Flush::kYes));
    XLFS_TRY(sync_directories(drive, paths::parent_of(path)));
    return remove_files(drive, obsolete);
  };
  const bool is_saved = !drives_.run(drives_.online(), write).succeeded.empty();
  growing_.reset();
  if (is_saved && bytes->size() < kFullListBytes) growing_ = std::move(list);
}

std::optional<MissedKeys::List> MissedKeys::after(uint64_t batch) {
  const std::lock_guard lock(mutex_);
  const std::set<BatchRange> ranges = list_range_files(drives_, directory_);
  for (auto range = ranges.rbegin(); range != ranges.rend(); ++range) {
    if (range->first > batch || range->second <= batch) continue;
    auto found = drives_.gather<Paths>(
        drives_.reachable(), [path = range_file_path(directory_, *range)](Drive& drive, int) {
          const auto bytes = read_file(drive, path);
          return bytes ? parse_file(*bytes) : bytes.error();
        });
    if (!found.succeeded.empty())
      return List{range->first, range->second, std::move(*found.values[found.succeeded.first()])};
  }
  return std::nullopt;
}

void MissedKeys::clear() {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(may_have_files_, false)) return;
  growing_.reset();
  drives_.run(drives_.online(),
              [path = directory_](Drive& drive, int) { return remove_tree(drive, path); });
}

}  // namespace xlfs
