#include "engine/drain/key_mover.h"

#include "engine/meta/key_name.h"

namespace xlfs {
namespace {

constexpr size_t kKeysPerBatch = 256;
// Small files pass through memory, and users wait for the keys of a batch while it is committed.
constexpr uint64_t kBytesPerBatch = 16 * kMiB;
// A drain leaves this share of a pool free, so that it never keeps users from writing.
constexpr uint64_t kShareKeptFree = 50;

Error no_room_for(const std::string& path) {
  return Error(ErrorCode::kNoSpace, "the other pools have no room for ", path,
               "; add a pool, or delete files");
}

}  // namespace

void KeyMover::note_stuck(const std::string& path, const Error& why) {
  if (stuck_count_++ == 0) first_stuck_ = concat(path, " (", why.message, ")");
}

std::string KeyMover::describe_stuck() const {
  if (stuck_count_ == 0) return "";
  return concat(first_stuck_, stuck_count_ > 1 ? concat(" and ", stuck_count_ - 1, " more") : "",
                " cannot be moved; run `xlfs heal`, or delete and purge what is beyond repair");
}

void KeyMover::add(const std::string& path, const XlMeta& meta) {
  const auto bucket = store_.buckets.find(split_object_path(path).first);
  const auto versions = meta.versions();
  if (!bucket) return;
  if (!versions) return note_stuck(path, versions.error());
  Key& key = waiting_.emplace_back(Key{path});
  std::set<PartId> counted;
  for (const StoredVersion& version : *versions) {
    if (version.has_inline_data()) key.size_bytes += version.size_bytes;
    if (!version.has_part_files()) continue;
    for (const auto& part : store_.opener.part_files(from_, **bucket, path, version)) {
      if (part->id().is_nil() || !counted.insert(part->id()).second) continue;
      key.parts.push_back({part, version.layout});
      key.size_bytes += part->size_bytes();
    }
  }
  waiting_bytes_ += key.size_bytes;
}

bool KeyMover::is_full() const {
  return waiting_.size() >= kKeysPerBatch || waiting_bytes_ >= kBytesPerBatch;
}

std::vector<PartImporter::Wanted> KeyMover::wanted_on(SetId target, const Key& key) const {
  std::vector<PartImporter::Wanted> wanted = key.parts;
  for (PartImporter::Wanted& part : wanted) part.layout = importer_.layout_on(target, part.layout);
  return wanted;
}

// A key follows the others that share its parts, and otherwise goes where there is most room.
Result<SetId> KeyMover::choose_target(const Key& key) {
  const Pools::Pool& roomiest = store_.staging.roomiest();
  for (const Pools::Pool& pool : store_.pools.pools()) {
    if (!pool.takes_new_keys() || key.parts.empty()) continue;
    const SetId set = pool.set_for(key.path).id();
    if (importer_.has_shared_copy(set, wanted_on(set, key).back())) return set;
  }
  const SetId set = roomiest.set_for(key.path).id();
  const Capacity room = store_.staging.of(set).space.capacity();
  if (room.free_bytes >= key.size_bytes + room.total_bytes / kShareKeptFree) return set;
  return no_room_for(key.path);
}

Result<void> KeyMover::move_together(std::span<const Key> keys) {
  std::unordered_set<std::string> paths;
  std::vector<SetId> targets;
  BySet<std::vector<PartImporter::Wanted>> wanted;
  for (const Key& key : keys) {
    paths.insert(key.path);
    const SetId target = targets.emplace_back(XLFS_TRY(choose_target(key)));
    std::ranges::move(wanted_on(target, key), std::back_inserter(wanted[target]));
  }
  // These keep the copies until the batch has linked them.
  std::vector<std::vector<PartPtr>> copies;
  for (const auto& [target, parts] : wanted)
    copies.push_back(XLFS_TRY(importer_.import(target, parts, cancelled_)));
  const auto plan_moves = [&](BatchPlan& plan) -> Result<void> {
    for (size_t i = 0; i < keys.size(); ++i)
      XLFS_TRY(plan.move_key(keys[i].path, from_, targets[i]));
    return {};
  };
  XLFS_TRY(committer_.commit_quietly(paths, Writer::kInternal, plan_moves));
  keys_moved_ += keys.size();
  for (const Key& key : keys) bytes_moved_ += key.size_bytes;
  return {};
}

Result<void> KeyMover::move() {
  const std::vector<Key> keys = std::exchange(waiting_, {});
  waiting_bytes_ = 0;
  if (keys.empty()) return {};
  const Result<void> together = move_together(keys);
  if (together || together.is(ErrorCode::kUnavailable)) return together;
  XLFS_TRY(committer_.check_writable());
  for (const Key& key : keys) {
    const Result<void> alone = keys.size() == 1 ? together : move_together({&key, 1});
    if (alone.is(ErrorCode::kNoSpace)) return no_room_for(key.path);
    if (alone.is(ErrorCode::kUnavailable)) return alone;
    if (!alone) note_stuck(key.path, alone.error());
  }
  return {};
}

}  // namespace xlfs
