#include "engine/heal/heal_pass.h"

#include "engine/api/metadata_keys.h"
#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"
#include "engine/meta/key_name.h"
#include "engine/read/listing.h"

namespace xlfs {
namespace {

// What the online drives have in one directory, taken together.
struct Contents {
  std::set<std::string> subdirectories;
  bool has_meta = false;
  bool has_parts = false;
  DriveMask empty_on;
};

// Whether every file below a directory is an xl.meta or a part file.
Result<bool> holds_only_objects(Drive& drive, const std::string& top) {
  for (std::vector<std::string> unvisited{top}; !unvisited.empty();) {
    XLFS_TRY(report_progress());
    const std::string directory = std::move(unvisited.back());
    unvisited.pop_back();
    for (const DirectoryEntry& entry : XLFS_TRY(list_or_empty(drive, directory))) {
      if (entry.is_directory) {
        unvisited.push_back(paths::join(directory, entry.name));
      } else if (entry.name != paths::kXlMeta && !entry.name.starts_with("part.")) {
        return false;
      }
    }
  }
  return true;
}

class HealPass {
 public:
  HealPass(const KeyHealer::Wiring& wiring, const HealOptions& options,
           const HealProgress& progress)
      : wiring_(wiring),
        drives_(wiring.drives),
        options_(options),
        progress_(progress),
        healer_(wiring, options) {}

  Result<HealReport> run() {
    const auto admissions = drives_.admissions();
    const DriveMask online = drives_.online();
    XLFS_TRY(heal_buckets());
    std::vector<std::string> unvisited{std::string(keys::kSystemBucket)};
    for (const BucketPtr& bucket : wiring_.buckets.all())
      unvisited.push_back(bucket->metadata.info.name);
    while (!unvisited.empty()) {
      if (options_.cancelled && options_.cancelled()) {
        return Error(ErrorCode::kUnavailable, "the heal was stopped");
      }
      const std::string path = std::move(unvisited.back());
      unvisited.pop_back();
      XLFS_TRY(visit(path, unvisited));
    }
    const DriveMask whole =
        healer_.all_decided() ? wiring_.log.mark_healed(online, admissions) : DriveMask();
    HealReport& report = healer_.report();
    for (const int position : drives_.all() - whole - (drives_.online() & drives_.current())) {
      report.unhealed_drives.push_back(drives_.drive(position).name());
    }
    return std::move(report);
  }

 private:
  Result<void> heal_buckets() {
    const auto locked = wiring_.locks.lock_everything();
    XLFS_TRY(wiring_.log.check_not_stalled());
    std::set<std::string> names;
    for (const BucketPtr& bucket : wiring_.buckets.all()) names.insert(bucket->metadata.info.name);
    const auto match = [names](Drive& drive, int) -> Result<std::vector<std::string>> {
      std::set<std::string> missing = names;
      std::vector<std::string> extra;
      for (const DirectoryEntry& entry : XLFS_TRY(drive.list(""))) {
        if (!may_be_bucket(entry) || missing.erase(entry.name) > 0) continue;
        // Anything else was put there by someone else, and stays.
        const Result<bool> is_ours = holds_only_objects(drive, entry.name);
        if (is_ours && *is_ours) extra.push_back(entry.name);
      }
      for (const std::string& name : missing) XLFS_TRY(drive.make_directory(name));
      return extra;
    };
    const auto found = drives_.gather<std::vector<std::string>>(drives_.online(), match);
    for (const auto& [position, error] : found.failures) drives_.set_offline(position, error);
    const Electorate electorate = wiring_.reader.electorate();
    // A current drive has missed no removal, so an extra directory there is someone else's.
    for (const int position :
         electorate.verified ? found.succeeded - electorate.current : found.succeeded) {
      for (const std::string& name : *found.values[position])
        healer_.discard(DriveMask::only(position), name);
    }
    return {};
  }

  Result<Contents> read_directory(const std::string& path) {
    using Entries = std::optional<std::vector<DirectoryEntry>>;
    const auto list = [path](Drive& drive, int) -> Result<Entries> {
      auto entries = drive.list(path);
      if (entries) return std::optional(entries.take());
      if (!is_absent(entries.error())) return entries.error();
      XLFS_TRY(check_present(drive));
      return Entries();
    };
    const auto found = drives_.gather<Entries>(drives_.online() | wiring_.reader.voters(), list);
    for (const auto& [position, error] : found.failures) drives_.set_unreachable(position, error);
    const int needed = wiring_.reader.electorate().verified ? 1 : drives_.data_shards();
    if ((found.succeeded & wiring_.reader.voters()).count() < needed) {
      return Error(ErrorCode::kNoQuorum, "too few up-to-date drives are left to heal from");
    }
    Contents contents;
    for (const int position : found.succeeded) {
      const auto& entries = *found.values[position];
      if (!entries) continue;
      if (entries->empty()) contents.empty_on.add(position);
      for (const DirectoryEntry& entry : *entries) {
        if (entry.is_directory) contents.subdirectories.insert(entry.name);
        if (!entry.is_directory && entry.name == paths::kXlMeta) contents.has_meta = true;
        if (!entry.is_directory && entry.name.starts_with("part.")) contents.has_parts = true;
      }
    }
    return contents;
  }

  Result<void> visit(const std::string& path, std::vector<std::string>& unvisited) {
    const Contents contents = XLFS_TRY(read_directory(path));
    const bool is_bucket = path.find('/') == std::string::npos;
    std::set<std::string> data_directories;
    if (contents.has_meta && !is_bucket) {
      data_directories = XLFS_TRY(healer_.heal(path));
      const auto [bucket, key] = split_object_path(path);
      if (progress_) progress_(healer_.report().counts, bucket, key);
    }
    const std::string name = path.substr(path.rfind('/') + 1);
    if (contents.has_parts && !contents.has_meta && !is_bucket && Uuid::parse(name)) {
      XLFS_TRY(healer_.remove_if_orphaned(paths::parent_of(path), name));
    }
    if (const DriveMask empty = contents.empty_on & drives_.online(); !empty.empty()) {
      const auto paused = wiring_.log.pause();
      drives_.write(empty, [path](Drive& drive, int) { return prune_directories(drive, path); });
    }
    for (auto child = contents.subdirectories.rbegin(); child != contents.subdirectories.rend();
         ++child) {
      std::string below = paths::join(path, *child);
      if (!data_directories.contains(*child) && !is_scratch_path(below))
        unvisited.push_back(std::move(below));
    }
    return {};
  }

  const KeyHealer::Wiring& wiring_;
  DriveSet& drives_;
  const HealOptions& options_;
  const HealProgress& progress_;
  KeyHealer healer_;
};

}  // namespace

Result<HealReport> heal_everything(const KeyHealer::Wiring& wiring, const HealOptions& options,
                                   const HealProgress& progress) {
  return HealPass(wiring, options, progress).run();
}

}  // namespace xlfs
