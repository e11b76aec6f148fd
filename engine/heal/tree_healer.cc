#include "engine/heal/tree_healer.h"

#include "engine/api/metadata_keys.h"
#include "engine/base/interruption.h"
#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"
#include "engine/heal/heal_sums.h"
#include "engine/meta/key_name.h"
#include "engine/read/listing.h"

namespace xlfs {
namespace {

constexpr size_t kHealThreads = 8;
constexpr size_t kDirectoriesPerThread = 32;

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

// Whether a walk is done with `path`, and all below it, before it comes to `first`.
bool is_passed(const std::string& path, const std::string& first) {
  const auto rank = [](char letter) { return letter == '/' ? 0 : static_cast<uint8_t>(letter); };
  return !first.starts_with(path + '/') &&
         std::ranges::lexicographical_compare(path, first, {}, rank, rank);
}

}  // namespace

// What the online drives have in one directory, taken together.
struct TreeHealer::Contents {
  std::set<std::string> subdirectories;
  bool has_meta = false;
  bool has_parts = false;
  DriveMask empty_on;
};

TreeHealer::TreeHealer(const KeyHealer::Wiring& wiring, const HealOptions& options)
    : wiring_(wiring),
      drives_(wiring.set.drives()),
      options_(options),
      give_way_(wiring.count_uses),
      threads_(kHealThreads - 1) {
  HealOptions shared = options;
  shared.cancelled = [this] { return is_cancelled(); };
  const auto rebuilt = std::make_shared<RebuiltFiles>();
  while (healers_.size() < (drives_.has_threads() ? kHealThreads : 1))
    healers_.emplace_back(wiring, shared, rebuilt);
}

bool TreeHealer::is_cancelled() {
  if (std::this_thread::get_id() == owner_ && options_.cancelled && options_.cancelled())
    is_cancelled_ = true;
  return is_cancelled_;
}

void TreeHealer::put_off_parts_with(std::optional<int> spare) {
  for (KeyHealer& healer : healers_) healer.put_off_parts_with(spare);
}

bool TreeHealer::has_put_off() const {
  return std::ranges::any_of(healers_, &KeyHealer::has_put_off);
}

uint64_t TreeHealer::restored_bytes() const {
  uint64_t bytes = 0;
  for (const KeyHealer& healer : healers_) bytes += healer.restored_bytes();
  return bytes;
}

bool TreeHealer::all_decided() const {
  return std::ranges::all_of(healers_, &KeyHealer::all_decided);
}

HealCounts TreeHealer::counts() {
  HealCounts sum;
  for (KeyHealer& healer : healers_) add_counts(sum, healer.report().counts);
  return sum;
}

HealReport TreeHealer::take_report() {
  HealReport sum;
  for (KeyHealer& healer : healers_) add_report(sum, std::exchange(healer.report(), {}));
  std::ranges::stable_sort(sum.lost, {},
                           [](const LostVersion& lost) { return std::tie(lost.bucket, lost.key); });
  return sum;
}

Result<void> TreeHealer::heal_buckets() {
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
      healers_.front().discard(DriveMask::only(position), name);
  }
  return {};
}

Result<TreeHealer::Contents> TreeHealer::read_directory(const std::string& path) {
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

Result<void> TreeHealer::visit(Visit& directory, KeyHealer& healer) {
  const std::string& path = directory.path;
  const Contents contents = XLFS_TRY(read_directory(path));
  const bool is_bucket = path.find('/') == std::string::npos;
  directory.is_key = contents.has_meta && !is_bucket;
  std::set<std::string> data_directories;
  if (directory.is_key) data_directories = XLFS_TRY(healer.heal(path));
  const std::string name = path.substr(path.rfind('/') + 1);
  if (contents.has_parts && !contents.has_meta && !is_bucket && Uuid::parse(name)) {
    XLFS_TRY(healer.remove_if_orphaned(paths::parent_of(path), name));
  }
  if (const DriveMask empty = contents.empty_on & drives_.online(); !empty.empty()) {
    const auto paused = wiring_.log.pause();
    drives_.write(empty, [path](Drive& drive, int) { return prune_directories(drive, path); });
  }
  for (const std::string& child : contents.subdirectories) {
    std::string below = paths::join(path, child);
    if (!data_directories.contains(child) && !is_scratch_path(below) &&
        (directory.goes_below || Uuid::parse(child)))
      directory.children.push_back({std::move(below), directory.goes_below});
  }
  return {};
}

Result<void> TreeHealer::run_step(std::span<Visit> visits, size_t threads) {
  std::atomic<size_t> next = 0;
  std::vector<Result<void>> outcomes(threads);
  threads_.run_all(threads, [&](size_t thread) {
    const UseCounter::InBackground uncounted;
    for (size_t i = next++; i < visits.size(); i = next++) {
      outcomes[thread] = is_cancelled() ? Error(ErrorCode::kUnavailable, "the heal was stopped")
                                        : visit(visits[i], healers_[thread]);
      if (!outcomes[thread]) next = visits.size();
    }
    return true;
  });
  for (Result<void>& outcome : outcomes) XLFS_TRY(outcome);
  return {};
}

Result<void> TreeHealer::run(std::vector<Visit> unvisited, const std::string& first,
                             const OnStep& on_step) {
  // This lets the owner's thread notice a cancellation while it waits for the other threads.
  const Interruption interruption([this] { return is_cancelled(); });
  std::erase_if(unvisited, [&](const Visit& one) { return is_passed(one.path, first); });
  while (!unvisited.empty()) {
    const size_t threads = has_users_ ? 1 : healers_.size();
    std::vector<Visit> step;
    do {
      step.push_back(std::move(unvisited.back()));
      unvisited.pop_back();
    } while (!unvisited.empty() && drives_.has_threads() &&
             step.size() < threads * kDirectoriesPerThread);
    XLFS_TRY(run_step(step, std::min(threads, step.size())));

    std::string last_key;
    for (auto done = step.rbegin(); done != step.rend(); ++done) {
      if (done->is_key && last_key.empty()) last_key = done->path;
      for (auto child = done->children.rbegin(); child != done->children.rend(); ++child) {
        if (!is_passed(child->path, first)) unvisited.push_back(std::move(*child));
      }
    }
    if (on_step) on_step(last_key, unvisited.empty() ? "" : unvisited.back().path);
    has_users_ = drives_.has_threads() && give_way_.after_step();
  }
  return {};
}

Result<void> TreeHealer::heal_all(const std::string& first, const OnStep& on_step) {
  std::vector<Visit> roots{{std::string(keys::kSystemBucket)}};
  for (const BucketPtr& bucket : wiring_.buckets.all())
    roots.push_back({bucket->metadata.info.name});
  std::ranges::sort(roots, std::greater<>(), &Visit::path);
  return run(std::move(roots), first, on_step);
}

Result<void> TreeHealer::heal_listed(const std::set<std::string>& paths) {
  std::vector<Visit> visits;
  for (auto path = paths.rbegin(); path != paths.rend(); ++path) {
    const size_t slash = path->find('/');
    if (wiring_.buckets.find(path->substr(0, slash)))
      visits.push_back({*path, slash == std::string::npos});
  }
  return run(std::move(visits), "", {});
}

}  // namespace xlfs
