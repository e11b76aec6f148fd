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

}  // namespace

std::vector<KeyLoader::Loaded> KeyLoader::load(std::span<const std::string> paths) {
  std::vector<Loaded> loaded;
  if (paths.size() <= kMaxKeysInSharedLoad) {
    Request request{paths, loaded};
    groups_.join(request, [this](std::span<Request* const> group, const auto&) { serve(group); });
    return loaded;
  }
  for (size_t done = 0; done < paths.size(); done += kKeysPerLoad) {
    Request request{paths.subspan(done, std::min(kKeysPerLoad, paths.size() - done)), loaded};
    serve(std::array{&request});
  }
  return loaded;
}

void KeyLoader::serve(std::span<Request* const> requests) {
  std::vector<std::string> paths;
  for (const Request* request : requests) {
    paths.insert(paths.end(), request->paths.begin(), request->paths.end());
  }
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
  auto found = drives_.gather<MetaCopies>(drives_.online() | reader_.voters(), std::move(read));
  for (const auto& [position, error] : found.failures) drives_.set_unreachable(position, error);

  size_t index = 0;
  for (const Request* request : requests) {
    for (const std::string& path : request->paths) {
      MetaCopies copies(drives_.size());
      bool blocked = false;
      for (const int position : found.succeeded) {
        copies[position] = std::move((*found.values[position])[index]);
        blocked = blocked || (copies[position].state == MetaCopy::State::kBlocked &&
                              drives_.current().has(position));
      }
      Result<XlMeta> meta = reader_.decide(path, copies);
      const bool is_unanimous = meta && all_have(*meta, copies, drives_.online());
      request->loaded.push_back({std::move(meta), blocked, is_unanimous});
      ++index;
    }
  }
}

}  // namespace xlfs
