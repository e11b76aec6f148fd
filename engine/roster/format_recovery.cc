#include "engine/roster/format_recovery.h"

#include <algorithm>
#include <set>

#include "engine/drive/checked_file.h"
#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"
#include "engine/roster/election.h"

namespace xlfs {
namespace {

constexpr size_t kObjectsSampled = 32;
// A large tree that holds no objects must be refused quickly.
constexpr size_t kMaxDirectoriesSearched = 5000;

// What the first objects on a drive say of it.
struct Clues {
  // Pairs of the set's size and the drive's position.
  std::set<std::pair<int, int>> places;
  // The data directories of those objects, which the other drives of the set have too.
  std::set<Uuid> versions;
};

Result<Clues> gather_clues(Drive& drive) {
  Clues clues;
  std::vector<std::string> unvisited{""};
  for (size_t searched = 0; !unvisited.empty() && searched < kMaxDirectoriesSearched &&
                            clues.versions.size() < kObjectsSampled;
       ++searched) {
    XLFS_TRY(report_progress());
    const std::string path = std::move(unvisited.back());
    unvisited.pop_back();
    std::vector<DirectoryEntry> entries = XLFS_TRY(list_or_empty(drive, path));
    std::ranges::sort(entries, {}, &DirectoryEntry::name);
    for (const auto& [name, is_directory] : entries) {
      const bool is_no_bucket = path.empty() && (name.starts_with('.') || name == "lost+found");
      if (is_directory && !is_no_bucket) unvisited.push_back(paths::join(path, name));
    }
    const XlMeta meta =
        XLFS_TRY(MetaCopy::read(drive, path, MetaCopy::Extent::kEntries, Drive::Wait::kAllowed))
            .meta;
    for (size_t i = 0; i < std::min(meta.size(), kObjectsSampled); ++i) {
      const std::optional<int> position = meta.drive_position(i);
      if (!position) continue;
      const StoredVersion version = XLFS_TRY(meta.version(i));
      clues.places.emplace(version.layout.drives(), *position);
      clues.versions.insert(version.data_directory);
      break;
    }
  }
  return clues;
}

Error unrecoverable(const auto&... why) {
  return invalid("these drives have objects but no .minio.sys, and cannot be put together: ",
                 why...);
}

// Puts the drives of one set in the order of their positions.
Result<std::vector<Sighting>> arrange_by_clues(std::span<const Sighting> drives,
                                               std::span<const Clues> clues) {
  std::vector<Sighting> arranged(drives.size());
  std::map<Uuid, int> holders;
  for (const Clues& own : clues) {
    for (const Uuid& version : own.versions) ++holders[version];
  }
  size_t placed = 0;
  for (size_t i = 0; i < drives.size(); ++i) {
    const std::string& name = drives[i].drive->name();
    if (clues[i].places.empty()) {
      if (!drives[i].found || drives[i].found->is_empty()) continue;
      return unrecoverable(name, " has no object that tells its place; empty it");
    }
    const int size = clues[i].places.begin()->first;
    const int position = clues[i].places.begin()->second;
    const auto is_shared = [&](const Uuid& version) { return holders[version] > size / 2; };
    if (clues[i].places.size() > 1 || std::cmp_not_equal(size, drives.size()) ||
        arranged[position].drive || std::ranges::none_of(clues[i].versions, is_shared)) {
      return unrecoverable(name,
                           " does not fit the drives beside it; name all drives of the site, ",
                           "in the order that MinIO had them");
    }
    arranged[position] = drives[i];
    ++placed;
  }
  for (size_t i = 0; i < drives.size(); ++i) {
    if (clues[i].places.empty())
      *std::ranges::find(arranged, nullptr, &Sighting::drive) = drives[i];
  }
  if (placed > 0) return arranged;
  return unrecoverable("some of them have no objects at all; leave those out");
}

}  // namespace

Result<std::optional<SiteMap>> map_by_objects(std::span<const Sighting> given,
                                              const LocalStoreOptions& options) {
  const auto holds_files = [](const Sighting& one) {
    return one.found && !one.found->format_error && !one.found->is_empty();
  };
  if (std::ranges::none_of(given, holds_files)) return std::nullopt;
  const auto found = std::make_shared<std::vector<Clues>>(given.size());
  const auto gather = [found](Drive& drive, size_t index) -> Result<void> {
    (*found)[index] = XLFS_TRY(gather_clues(drive));
    return {};
  };
  for (const auto& [index, error] : run_on_each(given, gather, options)) {
    if (given[index].found) return error;
  }
  const auto has_objects = [](const Clues& clues) { return !clues.places.empty(); };
  if (std::ranges::none_of(*found, has_objects)) return std::nullopt;

  SiteMap map{{.deployment = Uuid::random()}};
  for (const auto& [drive, inspection] : given) {
    if (inspection && inspection->state) map.record.deployment = inspection->state->deployment;
  }
  for (size_t first = 0; first < given.size();) {
    const std::span<const Clues> rest = std::span(*found).subspan(first);
    const auto witness = std::ranges::find_if(rest, has_objects);
    const size_t size = witness == rest.end() ? rest.size() : witness->places.begin()->first;
    if (size > rest.size()) {
      return unrecoverable("their objects are spread over ", size,
                           " drives; name them all, even those that are missing");
    }
    std::vector<Sighting> drives =
        XLFS_TRY(arrange_by_clues(given.subspan(first, size), rest.first(size)));
    std::vector<Uuid> ids;
    for (const auto& [drive, inspection] : drives) {
      const bool has_id = inspection && inspection->state && !inspection->is_empty();
      ids.push_back(has_id ? inspection->state->drive : Uuid::random());
    }
    const SetId id = map.record.add_pool({map.record.deployment, ids}).sets.front().id;
    map.sets[id] = std::move(drives);
    map.lacking_format.push_back(id);
    first += size;
  }
  return map;
}

// A state says which drive it is on. So once all drives have one, the first format.json is enough
// for the next start to finish the job.
Result<void> restore_formats(const SiteMap& map, const LocalStoreOptions& options) {
  std::vector<Sighting> drives;
  std::vector<DriveFormat> formats;
  for (const PoolRecord::Pool& pool : map.record.pools) {
    for (const PoolRecord::Set& set : pool.sets) {
      if (!contains(map.lacking_format, set.id)) continue;
      for (int position = 0; std::cmp_less(position, set.drives.size()); ++position) {
        const Sighting& one = map.sets.at(set.id)[position];
        if (!one.found || one.found->is_empty()) continue;
        const bool is_its_own =
            one.found->state ? one.found->state->drive == set.drives[position] : !map.has_pools;
        if (!is_its_own) continue;
        drives.push_back(one);
        formats.push_back(map.record.format_of(pool, set));
        formats.back().position = position;
      }
    }
  }
  const auto mark = [drives, formats](Drive& drive, size_t index) -> Result<void> {
    XLFS_TRY(drive.lock({}));
    XLFS_TRY(make_directories(drive, paths::kPending));
    XLFS_TRY(write_twin_file(drive, paths::kRecovered, "RCVR", ""));
    if (drives[index].found->state) return {};
    const DriveFormat& format = formats[index];
    return DriveState{format.deployment, format.drives[format.position]}.write(drive);
  };
  const auto write = [formats](Drive& drive, size_t index) -> Result<void> {
    XLFS_TRY(drive.lock({}));
    return write_format(drive, formats[index], formats[index].position);
  };
  for (const auto& [index, error] : run_on_each(drives, mark, options)) return error;
  for (const auto& [index, error] : run_on_each(drives, write, options)) return error;
  return {};
}

}  // namespace xlfs
