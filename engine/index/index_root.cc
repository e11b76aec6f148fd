#include "engine/index/index_root.h"

#include "engine/drive/checked_file.h"
#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"

namespace xlfs {
namespace {

constexpr std::string_view kRootKind = "ROOT";
// This covers pages and rows too. An index of any other format is built again.
constexpr uint64_t kIndexFormat = 1;

std::string root_path(const std::string& directory, BatchId batch) {
  return concat(directory, '/', static_cast<uint64_t>(batch));
}

}  // namespace

std::string IndexRoot::to_file() const {
  Encoder out;
  out.number(kIndexFormat).number(static_cast<uint64_t>(batch)).number(next_file);
  out.flag(place.is_whole).bytes(place.built_to).flag(top.has_value());
  if (top) top->encode(out);
  return wrap_checked(kRootKind, out.str());
}

Result<IndexRoot> IndexRoot::from_file(std::string_view file) {
  Decoder in(XLFS_TRY(unwrap_checked(kRootKind, file)));
  if (in.number() != kIndexFormat) in.fail();
  IndexRoot root{BatchId{in.number()}, in.number()};
  root.place = {in.flag(), in.string()};
  if (in.flag()) root.top = PageRef::decode(in);
  if (in.ok() && in.at_end()) return root;
  return Error(ErrorCode::kCorrupt, "the root of the index is malformed");
}

std::optional<IndexRoot> IndexRoot::find(DriveSet& drives, const std::string& directory,
                                         BatchId batch) {
  const auto read = [path = root_path(directory, batch)](Drive& drive, int) -> Result<IndexRoot> {
    return from_file(XLFS_TRY(read_file(drive, path)));
  };
  std::optional<IndexRoot> latest;
  for (const auto& root : drives.gather<IndexRoot>(drives.reachable(), read).values) {
    if (root && root->batch == batch && (!latest || root->next_file > latest->next_file))
      latest = root;
  }
  return latest;
}

Result<void> IndexRoot::write(DriveSet& drives, DriveMask targets,
                              const std::string& directory) const {
  const auto put = [path = root_path(directory, batch), file = to_file()](Drive& drive, int) {
    return replace_file(drive, path, file, Flush::kNo);
  };
  if (!drives.run(targets, put).succeeded.empty()) return {};
  return Error(ErrorCode::kIo, "no drive took the root of the index");
}

void IndexRoot::remove_others(DriveSet& drives, DriveMask targets,
                              const std::string& directory) const {
  const auto prune = [directory, targets, own = root_path(directory, batch)](
                         Drive& drive, int position) -> Result<void> {
    for (const DirectoryEntry& entry : XLFS_TRY(list_or_empty(drive, directory))) {
      const std::string path = paths::join(directory, entry.name);
      if (path != own || !targets.has(position)) XLFS_TRY(drive.remove_file(path));
    }
    return {};
  };
  drives.run(drives.online(), prune);
}

}  // namespace xlfs
