#include "engine/heal/loss_mender.h"

#include <algorithm>

#include "engine/base/interruption.h"
#include "engine/meta/key_name.h"
#include "engine/meta/version_name.h"
#include "engine/past/shadows.h"
#include "engine/patch/part_layout.h"
#include "engine/read/ciphertext.h"
#include "engine/read/version_opener.h"

namespace xlfs {
namespace {

// Each repair holds a window of bytes in memory.
constexpr size_t kMaxRepairsAtOnce = 4;

Result<bool> has_lost_bytes_in(const OpenVersion& open, ByteRange range) {
  const Slices slices = whole_slices(open.parts);
  for (const Slice& whole : overlapping(slices, range.first, range.last)) {
    const Slice piece = whole.clipped(range.first, range.last);
    if (piece.part && XLFS_TRY(has_lost_bytes(
                          *piece.part, {piece.source_offset, piece.source_offset + piece.length})))
      return true;
  }
  return false;
}

// A patch is stored again folded, since no other site need have the same layers.
std::vector<PartPtr> parts_to_mend(StoreWriter& store, const OpenVersion& open) {
  if (!open.version.patch) return open.parts;
  // A patch whose table cannot be read shows as one part.
  const auto* const whole =
      open.parts.size() == 1 ? dynamic_cast<const UnreadablePart*>(open.parts[0].get()) : nullptr;
  return whole != nullptr && is_lost_data(whole->why())
             ? lost_parts_of_size(store, open.version.size_bytes)
             : folded_parts(open);
}

// The peer may lack the key's last change, and then an old version would pass for the current one.
Result<void> check_up_to_date(const OutsideHistory& history, const KeyLoss& loss) {
  const ObjectVersion& offered = history.versions.front().version;
  bool is_proven = history.is_complete;
  for (const XlMeta::Header& seen : loss.newest_entries) {
    // The damage may have hit either field.
    if (seen.stamp == offered.stamp || (!seen.id.is_nil() && seen.id == offered.id)) {
      is_proven = true;
    } else if (seen.stamp > offered.stamp) {
      return Error(ErrorCode::kStale, history.place, " lacks its newest version");
    }
  }
  if (is_proven) return {};
  return Error(ErrorCode::kStale, history.place, " may lack its last change");
}

// Leaves out the replaced checkpoints that no snapshot shows, since each would be fetched as a
// whole file. Gives the rest oldest first.
std::vector<const OutsideHistory::Version*> versions_to_restore(const OutsideHistory& history,
                                                                const Snapshots& snapshots) {
  std::set<const OutsideHistory::Version*> shown{&history.versions.front()};
  for (const Snapshot& snapshot : *snapshots) {
    const auto found = std::ranges::find_if(history.versions, [&](const auto& one) {
      return snapshot.includes(one.version.stamp, one.version.system);
    });
    if (found != history.versions.end()) shown.insert(&*found);
  }
  std::vector<const OutsideHistory::Version*> kept;
  for (auto one = history.versions.rbegin(); one != history.versions.rend(); ++one) {
    if (shown.contains(&*one) || !one->version.system.contains(keys::kCheckpoint))
      kept.push_back(&*one);
  }
  return kept;
}

}  // namespace

// The right to mend one key, and to use the sources. Whoever comes second finds the work done.
class LossMender::Turn {
 public:
  Turn(LossMender& mender, std::string path, std::function<bool()> cancelled)
      : mender_(mender),
        path_(std::move(path)),
        interruption_([&mender, cancelled = std::move(cancelled)] {
          return mender.is_changing_sources_ || (cancelled && cancelled());
        }) {
    while (!is_held_ && !Interruption::requested()) {
      std::unique_lock lock(mender_.mutex_);
      if (mender_.sources_.copies.empty()) return;
      is_held_ = mender_.busy_.size() < kMaxRepairsAtOnce && mender_.busy_.insert(path_).second;
      if (!is_held_) mender_.turn_ended_.wait_for(lock, kInterruptionPoll);
    }
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() {
    if (!is_held_) return;
    const std::lock_guard lock(mender_.mutex_);
    mender_.busy_.erase(path_);
    mender_.turn_ended_.notify_all();
  }

  // False if there are no sources, or the wait was cancelled.
  bool is_held() const { return is_held_; }

 private:
  LossMender& mender_;
  const std::string path_;
  const Interruption interruption_;
  bool is_held_ = false;
};

void LossMender::set_sources(RepairSources sources) {
  is_changing_sources_ = true;
  std::unique_lock lock(mutex_);
  turn_ended_.wait(lock, [this] { return busy_.empty(); });
  sources_ = std::move(sources);
  is_changing_sources_ = false;
}

Result<void> LossMender::commit(const std::string& path, const Committer::Planner& planner) {
  const std::unordered_set<std::string> paths{path};
  CommittedBatch batch =
      XLFS_TRY(wiring_.committer.commit_quietly(paths, Writer::kInternal, planner));
  telling_.submit([this, batch = std::move(batch)] { wiring_.committer.tell_listeners(batch); });
  return {};
}

Result<void> LossMender::with_copy(const std::string& bucket, const std::string& key,
                                   const ObjectVersion& version, const Use& use) {
  const std::string name = concat("version ", version_name(version.id), " of ", bucket, "/", key);
  for (CopySource* const source : sources_.copies) {
    for (const OutsideCopy& copy : source->find_copies(bucket, key, version)) {
      const Result<void> used = use(copy);
      if (used) {
        wiring_.logger.warn(name, " was beyond repair, and is fetched from ", copy.place);
        return {};
      }
      if (Interruption::requested()) return used;
      wiring_.logger.error("cannot fetch ", name, " from ", copy.place, ": ", used.error().message);
    }
  }
  return Error(ErrorCode::kNotFound, "no peer or backup has given ", name);
}

Result<void> LossMender::mend_version(const std::shared_ptr<const OpenVersion>& open,
                                      ByteRange wanted, FetchedParts& fetched) {
  const std::shared_ptr<const OpenVersion> copied = as_ciphertext(open);
  const ObjectVersion& version = copied->version;
  DamagedVersion damaged{version, is_encrypted(version), parts_to_mend(wiring_.store, *copied),
                         wanted};
  const auto store = [&](const OutsideCopy& copy) -> Result<void> {
    const auto parts = XLFS_TRY(fetch_parts(wiring_.store, damaged, copy, fetched));
    // The commit would flush the parts too, but with the key locked.
    XLFS_TRY(wiring_.store.flush_parts(parts));
    return commit(object_path(open->bucket, open->key),
                  [&](BatchPlan& plan) { return plan.mend_bytes(*open, parts); });
  };
  return with_copy(open->bucket, open->key, version, [&](const OutsideCopy& copy) {
    Result<void> stored = store(copy);
    if (stored || !is_lost_data(stored.error()) || damaged.wanted.last == UINT64_MAX) return stored;
    // Another part may be so damaged that it cannot even move to the new data directory.
    damaged.wanted = {0, UINT64_MAX};
    return store(copy);
  });
}

// The oldest goes first, since mending a base mends the patches that build on it.
Result<void> LossMender::mend_versions(const std::string& path, const KeyLoss& loss,
                                       uint64_t& count) {
  const auto [bucket, key] = split_object_path(path);
  const auto is_lost = [&loss](const StoredVersion& entry) {
    return entry.has_data() && loss.directories.contains(entry.data_directory);
  };
  XlMeta meta = XLFS_TRY(wiring_.reader.read(path)).meta;
  const std::vector<StoredVersion> entries = XLFS_TRY(meta.versions());
  FetchedParts fetched;
  for (auto entry = entries.rbegin(); entry != entries.rend(); ++entry) {
    if (Interruption::requested()) break;
    if (!is_visible(*entry) || std::ranges::none_of(XLFS_TRY(layers_of(meta, *entry)), is_lost))
      continue;
    const auto open = wiring_.store.open(bucket, key, entry->id);
    if (!open || (*open)->version.stamp != entry->stamp) continue;
    if (!mend_version(*open, {0, UINT64_MAX}, fetched)) continue;
    ++count;
    meta = XLFS_TRY(wiring_.reader.read(path)).meta;
  }
  return {};
}

Result<Operation> LossMender::fetch_version(const std::string& bucket, const std::string& key,
                                            const OutsideHistory::Version& offered,
                                            FetchedParts& fetched) {
  const ObjectVersion& version = offered.version;
  const Replica identity{version.id, version.stamp};
  if (version.delete_marker) return DeleteKey{bucket, key, version.stamp, version.system, identity};
  PutVersion put{.bucket = bucket,
                 .key = key,
                 .written_at = version.stamp,
                 .user = version.user,
                 .system = version.system,
                 .replica = identity,
                 .encrypt = offered.is_encrypted,
                 .content = version.content};
  if (version.size_bytes == 0) return put;
  const bool bucket_encrypts =
      XLFS_TRY(wiring_.store.bucket(bucket)).encrypts && !version.system.contains(kAsCiphertext);
  DamagedVersion damaged{version, put.encrypt || bucket_encrypts};
  for (const PartInfo& part : version.parts) {
    damaged.parts.push_back(lost_part(wiring_.store, part));
    put.part_numbers.push_back(part.number);
  }
  XLFS_TRY(with_copy(bucket, key, version, [&](const OutsideCopy& copy) -> Result<void> {
    put.parts = XLFS_TRY(fetch_parts(wiring_.store, damaged, copy, fetched));
    return wiring_.store.flush_parts(put.parts);
  }));
  return put;
}

Result<uint64_t> LossMender::restore_key(const std::string& path, const KeyLoss& loss) {
  const std::string bucket = split_object_path(path).first;
  const std::string key = split_object_path(path).second;
  if (sources_.histories == nullptr || !wiring_.reader.read(path).is(ErrorCode::kCorrupt)) return 0;
  const std::optional<OutsideHistory> history = sources_.histories->find_history(bucket, key);
  if (!history) return 0;
  XLFS_TRY(check_up_to_date(*history, loss));

  const auto wanted = versions_to_restore(*history, wiring_.store.snapshots());
  std::map<PartId, uint64_t> sizes;
  for (const OutsideHistory::Version* offered : wanted) {
    for (const PartInfo& part : offered->version.parts) sizes[part.id] = part.size_bytes;
  }
  uint64_t total_bytes = 0;
  for (const auto& [id, size_bytes] : sizes) total_bytes += id.is_nil() ? 0 : size_bytes;
  // Finding the drives full halfway would leave no room for anybody else meanwhile.
  XLFS_TRY(wiring_.store.check_room(total_bytes, sizes.size()));

  FetchedParts fetched;
  std::vector<Operation> versions;
  versions.reserve(wanted.size());
  for (const OutsideHistory::Version* offered : wanted)
    versions.push_back(XLFS_TRY(fetch_version(bucket, key, *offered, fetched)));
  // This site may have had versions that the peer has let expire.
  const bool has_lost_past = wanted.front()->version.system.contains(keys::kParent);
  XLFS_TRY(commit(path, [&](BatchPlan& plan) {
    return plan.restore_key(bucket, key, std::move(versions), has_lost_past);
  }));
  wiring_.logger.warn("the metadata of ", path, " was beyond repair, and is fetched from ",
                      history->place);
  return wanted.size();
}

uint64_t LossMender::fetch(const std::string& path, const KeyLoss& loss,
                           const std::function<bool()>& cancelled) {
  // The system bucket is each site's own.
  if (split_object_path(path).first == keys::kSystemBucket) return 0;
  const Turn turn(*this, path, cancelled);
  if (!turn.is_held()) return 0;
  uint64_t count = 0;
  Result<void> done;
  if (!loss.has_lost_metadata) {
    done = mend_versions(path, loss, count);
  } else if (const auto restored = restore_key(path, loss)) {
    count = *restored;
  } else {
    done = restored.error();
  }
  if (!done) wiring_.logger.error("cannot fetch ", path, ": ", done.error().message);
  return count;
}

bool LossMender::mend_key(std::string_view bucket, std::string_view key) {
  const std::string path = object_path(bucket, key);
  const auto is_damaged = [&] { return wiring_.reader.read(path).is(ErrorCode::kCorrupt); };
  if (!check_key(key) || !is_damaged()) return false;
  wiring_.heal(bucket, key);
  return !is_damaged();
}

std::shared_ptr<const OpenVersion> LossMender::mend_bytes(std::string_view bucket,
                                                          std::string_view key, const VersionId& id,
                                                          Timestamp stamp, uint64_t offset,
                                                          uint64_t size_bytes) {
  const auto open = [&]() -> std::shared_ptr<const OpenVersion> {
    auto found = wiring_.store.open(bucket, key, id);
    return found && (*found)->version.stamp == stamp ? found.take() : nullptr;
  };
  auto opened = open();
  if (!opened) return nullptr;
  const Turn turn(*this, object_path(bucket, opened->key), {});
  // A heal may have mended the version since the reader opened it.
  if (opened = open(); !opened) return nullptr;
  const std::shared_ptr<const OpenVersion> copied = as_ciphertext(opened);
  // The reader's offsets are not those of the ciphertext.
  const ByteRange wanted = copied == opened ? ByteRange{offset, offset + size_bytes}
                                            : ByteRange{0, copied->version.size_bytes};
  const Result<bool> is_lost = has_lost_bytes_in(*copied, wanted);
  if (is_lost && !*is_lost) return opened;
  FetchedParts fetched;
  return is_lost && turn.is_held() && mend_version(opened, wanted, fetched) ? open() : nullptr;
}

}  // namespace xlfs
