#include "engine/commit/key_loader.h"

#include "engine/roster/drive_state.h"

namespace xlfs {
namespace {

constexpr size_t kKeysPerLoad = 256;
// A load of more keys than this joins no group, so that it holds up no short load.
constexpr size_t kMaxKeysInSharedLoad = 8;

bool all_have(const XlMeta& meta, const MetaCopies& copies, DriveMask drives) {
  for (const int position : drives) {
    const XlMeta& own = copies[position].meta;
    if (!own.has_present_form() || own.fingerprint() != meta.fingerprint()) return false;
  }
  return true;
}

// Takes in what one more set has of the key.
void add_to(KeyLoader::Loaded& loaded, SetId set, Result<XlMeta> found) {
  if (found && found->size() == 0) return;
  if (found && loaded.meta) {
    const Result<void> added = loaded.place.add(set, found.take(), *loaded.meta);
    if (!added) loaded.meta = Error(ErrorCode::kIo, added.error().message);
  } else if (!loaded.place.home) {
    loaded.place.home = set;
    loaded.meta = std::move(found);
  } else {
    // A damaged key may be overwritten, but not while another pool has some of its versions.
    loaded.meta = Error(ErrorCode::kIo, (found ? loaded.meta : found).error().message);
  }
}

}  // namespace

std::vector<KeyLoader::Loaded> KeyLoader::load(std::span<const std::string> paths) {
  std::vector<Loaded> loaded(paths.size(), Loaded{XlMeta()});
  if (paths.size() <= kMaxKeysInSharedLoad) {
    Request request{paths, loaded};
    groups_.join(request, [this](std::span<Request* const> group, const auto&) { serve(group); });
    return loaded;
  }
  for (size_t done = 0; done < paths.size(); done += kKeysPerLoad) {
    const size_t count = std::min(kKeysPerLoad, paths.size() - done);
    Request request{paths.subspan(done, count), std::span(loaded).subspan(done, count)};
    serve(std::array{&request});
  }
  return loaded;
}

void KeyLoader::serve(std::span<Request* const> requests) {
  BySet<std::vector<Wanted>> wanted;
  for (const Request* request : requests) {
    for (size_t i = 0; i < request->paths.size(); ++i) {
      for (const Pools::Pool& pool : pools_.pools())
        wanted[pool.set_for(request->paths[i]).id()].emplace_back(&request->paths[i],
                                                                  &request->loaded[i]);
    }
  }
  wanted.try_emplace(pools_.log_set().id());
  for (const auto& [set, keys] : wanted) load_from(set, keys);
}

void KeyLoader::load_from(SetId set, std::span<const Wanted> wanted) {
  DriveSet& drives = pools_.drives(set);
  SetReader& reader = reader_.of(set);
  std::vector<std::string> paths;
  for (const auto& [path, loaded] : wanted) paths.push_back(*path);
  auto read = [paths = std::move(paths)](Drive& drive, int) -> Result<MetaCopies> {
    MetaCopies copies;
    for (const std::string& path : paths) {
      XLFS_TRY(report_progress());
      auto copy = MetaCopy::read(drive, path, MetaCopy::Extent::kEntries, Drive::Wait::kAllowed);
      copies.push_back(copy ? copy.take() : MetaCopy());
    }
    // This check comes after the reads, since a drive that was wiped says that every key is absent.
    XLFS_TRY(check_present(drive));
    return copies;
  };
  auto found = drives.gather<MetaCopies>(drives.online() | reader.voters(), std::move(read));
  for (const auto& [position, error] : found.failures) drives.set_unreachable(position, error);

  for (size_t index = 0; index < wanted.size(); ++index) {
    const auto& [path, loaded] = wanted[index];
    MetaCopies copies(drives.size());
    for (const int position : found.succeeded) {
      copies[position] = std::move((*found.values[position])[index]);
      if (copies[position].state == MetaCopy::State::kBlocked && drives.current().has(position))
        loaded->blocked_on.push_back(set);
    }
    Result<XlMeta> meta = reader.decide(*path, copies);
    if (meta && meta->size() > 0)
      loaded->is_unanimous = !loaded->place.home && all_have(*meta, copies, drives.online());
    add_to(*loaded, set, std::move(meta));
  }
}

}  // namespace xlfs
