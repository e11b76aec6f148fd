#include "engine/heal/index_upkeep.h"

#include <algorithm>

#include "engine/meta/key_name.h"
#include "engine/read/listing.h"
#include "engine/roster/drive_state.h"

namespace xlfs {
namespace {

constexpr size_t kKeysPerStep = 2048;

// "BUCKET/" for each bucket, in the index's order.
std::vector<std::string> bucket_prefixes(const BucketTable& buckets) {
  std::vector<std::string> prefixes;
  for (const BucketPtr& bucket : buckets.all())
    prefixes.push_back(bucket->metadata.info.name + '/');
  std::ranges::sort(prefixes);
  return prefixes;
}

// Runs `read`, and fails if a drive may have gone meanwhile. Such a drive says that every key is
// absent until its loss is noticed, and the index would make that answer last.
Result<void> with_drives_in_place(const CommitLog::Wiring& store,
                                  const std::function<Result<void>()>& read) {
  BySet<std::pair<DriveMask, DriveSet::Admissions>> before;
  for (Roster* set : store.pools.sets())
    before[set->id()] = {store.reader.of(set->id()).voters(), set->drives().admissions()};
  XLFS_TRY(read());
  for (const auto& [id, then] : before) {
    DriveSet& drives = store.pools.drives(id);
    const DriveMask present = drives
                                  .run(store.reader.of(id).voters(),
                                       [](Drive& drive, int) { return check_present(drive); })
                                  .succeeded;
    if (present != then.first || drives.admissions() != then.second)
      return Error(ErrorCode::kNoQuorum, "a drive came or went while the index was being checked");
  }
  return {};
}

// Moves `place` past the keys that it has read.
Result<void> read_step(const CommitLog::Wiring& store, BuildPlace& place,
                       std::vector<AttributeIndex::Entry>& entries) {
  size_t keys_read = 0;
  for (const std::string& prefix : bucket_prefixes(store.buckets)) {
    const bool is_begun = place.built_to.starts_with(prefix);
    if (!is_begun && prefix < place.built_to) continue;
    if (!is_begun) entries.push_back({prefix, ""});
    KeyWalk walk(store.reader, prefix.substr(0, prefix.size() - 1), "",
                 is_begun ? place.built_to.substr(prefix.size()) : "");
    walk.include_damage();
    XLFS_TRY(walk.run([&](const std::string& key, const XlMeta& meta) {
      place.built_to = prefix + key;
      // A damaged key is shown without entries.
      if (Row row = meta.size() == 0 ? Row("") : row_of(meta))
        entries.push_back({place.built_to, std::move(*row)});
      return ++keys_read < kKeysPerStep;
    }));
    if (keys_read >= kKeysPerStep) return {};
  }
  place = {.is_whole = true};
  return {};
}

Result<void> build_step(const CommitLog::Wiring& store, CommitLog& log) {
  auto between_batches = log.pause();
  const BuildPlace start = log.index().begin_step();
  between_batches.unlock();
  BuildPlace place = start;
  std::vector<AttributeIndex::Entry> entries;
  Result<void> read = with_drives_in_place(store, [&] { return read_step(store, place, entries); });
  // A step that ends where it began adds nothing.
  log.index().end_step(std::move(entries), read ? place : start);
  return read;
}

}  // namespace

Result<void> check_index_at_start(const CommitLog::Wiring& store, CommitLog& log) {
  const std::vector<std::string> prefixes = bucket_prefixes(store.buckets);
  if (prefixes.empty()) return build_index(store, log, [] { return false; });
  const auto is_known = [&](const std::string& prefix) { return log.index().agrees(prefix, ""); };
  if (!std::ranges::all_of(prefixes, is_known)) log.index().discard();
  return {};
}

Result<void> build_index(const CommitLog::Wiring& store, CommitLog& log,
                         const std::function<bool()>& cancelled) {
  const auto is_verified = [&](Roster* set) {
    return store.reader.of(set->id()).electorate().verified;
  };
  if (!std::ranges::all_of(store.pools.sets(), is_verified)) return {};
  AttributeIndex& index = log.index();
  while (!index.is_whole() && !cancelled()) {
    if (index.is_due_for_saving()) XLFS_TRY(log.flush_and_trim());
    if (index.is_due_for_saving()) break;
    XLFS_TRY(build_step(store, log));
  }
  return {};
}

Result<void> remove_rows_of_vanished_keys(const CommitLog::Wiring& store, AttributeIndex& index,
                                          KeyLocks& locks, const std::function<bool()>& cancelled) {
  const auto is_absent = [&](const std::string& path) {
    const auto key = store.reader.read(path);
    return key && key->meta.size() == 0;
  };
  for (const std::string& prefix : bucket_prefixes(store.buckets)) {
    for (std::string after = prefix; index.is_whole() && !cancelled();) {
      const auto entry = XLFS_TRY(index.first_between(after + '\0', prefix + '\xff'));
      if (!entry) break;
      after = entry->path;
      const std::string path =
          object_path(prefix.substr(0, prefix.size() - 1), after.substr(prefix.size()));
      if (!is_absent(path)) continue;
      const auto locked = locks.lock({path});
      bool is_gone = false;
      XLFS_TRY(with_drives_in_place(store, [&]() -> Result<void> {
        is_gone = is_absent(path);
        return {};
      }));
      if (!is_gone) continue;
      if (!entry->row.empty()) store.logger.error(after, " has vanished from the drives");
      index.correct(after, std::nullopt);
    }
  }
  return {};
}

}  // namespace xlfs
