#include "engine/commit/batch_plan.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/drive/ballast.h"
#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"
#include "engine/meta/key_name.h"
#include "engine/past/shadows.h"
#include "engine/read/listing.h"

namespace xlfs {
namespace {

// Beyond these, flushing files is cheaper than logging them, in time and in memory.
constexpr uint64_t kMaxNewBytesLogged = 16 * kMiB;
constexpr uint64_t kMaxOldBytesLogged = 8 * kMiB;
constexpr uint64_t kMaxOldBytesLoggedPerKey = 256 * kKiB;
// For a key with a long history, only this many of the newest entries are decoded at first. Nearly
// all changes touch only those.
constexpr size_t kEntriesDecoded = 32;

uint64_t entry_bytes(const StoredVersion& version) {
  uint64_t bytes = 256 + 16 * version.parts.size();
  for (const Metadata* metadata : {&version.user, &version.system}) {
    for (const auto& [key, value] : *metadata) bytes += key.size() + value.size();
  }
  return bytes;
}

// A key collides with a key above it if one of its segments is named like that key's xl.meta or
// data directory. Gives the path of each key for which that may be so, with the segment.
std::vector<std::pair<std::string, std::string>> possible_obstacles(const std::string& path) {
  std::vector<std::pair<std::string, std::string>> found;
  for (size_t slash = path.find('/', path.find('/') + 1); slash != path.npos;) {
    const size_t next = path.find('/', slash + 1);
    const std::string_view segment = std::string_view(path).substr(slash + 1, next - slash - 1);
    if (segment == paths::kXlMeta || (segment.size() == 36 && Uuid::parse(segment))) {
      found.emplace_back(path.substr(0, slash), segment);
    }
    slash = next;
  }
  return found;
}

// Retiring a checkpoint needs no gap, since its successor's metadata says that it existed.
bool may_leave_gap(const RemoveVersion& remove) {
  return !remove.retires_checkpoint && !remove.is_moved && !remove.only_if_hidden &&
         remove.bucket != keys::kSystemBucket;
}

std::string path_of_gaps(std::string_view bucket) {
  return object_path(keys::kSystemBucket, concat(kGapsPrefix, bucket));
}

Error obstructed(const std::string& path) {
  return Error(ErrorCode::kInvalidName,
               path + " collides with the files of another key; use another name");
}

}  // namespace

BatchPlan::BatchPlan(const CommitLog::Wiring& wiring, KeyLoader& loader, UsageLedger& usage)
    : wiring_(wiring),
      loader_(loader),
      usage_(usage),
      context_{
          wiring.pools.log_set().drives(), wiring.staging,         wiring.ring,       wiring.reader,
          wiring.pools.deployment(),       wiring.buckets.peers(), wiring.clock.now()},
      carry_budget_bytes_(kMaxOldBytesLogged) {
  context_.log_budget_bytes = kMaxNewBytesLogged;
  context_.term = wiring.buckets.term();
  context_.snapshots = wiring.buckets.snapshots();
  const BatchId latest = latest_whole_since(context_.snapshots);
  if (latest != BatchId{}) context_.written_after = concat(static_cast<uint64_t>(latest));
}

BatchPlan::~BatchPlan() {
  for (const auto& [bucket, bytes] : reserved_) usage_.reserve(bucket, -bytes);
  usage_.release(quota_reserved_);
}

std::optional<std::unordered_set<std::string>> BatchPlan::paths_of(const Batch& batch,
                                                                   const BucketTable& buckets) {
  std::unordered_set<std::string> found;
  const auto add = [&](const auto& operation) {
    if constexpr (requires { operation.key; }) {
      if (!check_key(operation.key)) return true;
      std::string path = object_path(operation.bucket, operation.key);
      for (auto& [above, segment] : possible_obstacles(path)) {
        if (segment == paths::kXlMeta) found.insert(std::move(above));
      }
      found.insert(std::move(path));
      return true;
    }
    return false;
  };
  for (const Operation& operation : batch.operations) {
    if (!std::visit(add, operation)) return std::nullopt;
    if (const auto* remove = std::get_if<RemoveVersion>(&operation);
        remove != nullptr && may_leave_gap(*remove)) {
      found.insert(path_of_gaps(remove->bucket));
    }
    if (const auto* erase = std::get_if<DeleteKey>(&operation)) {
      const auto home = buckets.find(erase->bucket);
      if (home && (*home)->metadata.exclusions.covers(erase->key))
        found.insert(path_of_gaps(erase->bucket));
    }
  }
  return found;
}

void BatchPlan::load(const std::unordered_set<std::string>& paths) {
  std::vector<std::string> wanted;
  for (const std::string& path : paths) {
    if (wiring_.buckets.find(std::string_view(path).substr(0, path.find('/'))))
      wanted.push_back(path);
  }
  std::ranges::sort(wanted);
  std::vector<KeyLoader::Loaded> found = loader_.load(wanted);
  for (size_t i = 0; i < wanted.size(); ++i) {
    loaded_.emplace(std::move(wanted[i]), std::move(found[i]));
  }
}

Result<BucketPtr> BatchPlan::bucket(const std::string& name) const {
  const auto changed = buckets_.find(name);
  if (changed == buckets_.end()) return wiring_.buckets.find(name);
  if (changed->second) return changed->second;
  return Error(ErrorCode::kNoSuchBucket, "there is no bucket " + name);
}

Versioning BatchPlan::versioning_of(const Bucket& bucket) const {
  const BucketInfo& info = bucket.metadata.info;
  return context_.peers.empty() || info.name == keys::kSystemBucket ? info.versioning
                                                                    : Versioning::kEnabled;
}

// Peers, object lock and snapshots all need every version.
bool BatchPlan::is_excluded(const Bucket& bucket, const std::string& key) const {
  const BucketInfo& info = bucket.metadata.info;
  return bucket.metadata.exclusions.covers(key) && info.versioning == Versioning::kEnabled &&
         context_.peers.empty() && !info.object_lock &&
         snapshot_with_bucket(context_.snapshots, info.name) == nullptr;
}

Result<BucketRules> BatchPlan::rules_of(const std::string& name) const {
  const BucketPtr home = XLFS_TRY(bucket(name));
  const BucketInfo& info = home->metadata.info;
  return BucketRules{versioning_of(*home), info.default_retention, wiring_.buckets.encrypts(*home)};
}

Result<KeyPlan*> BatchPlan::key(const std::string& bucket_name, const std::string& key) {
  const BucketPtr home = XLFS_TRY(bucket(bucket_name));
  XLFS_TRY(check_key(key));
  const std::string path = object_path(bucket_name, key);
  if (const auto known = keys_.find(path); known != keys_.end()) return &known->second;

  XlMeta stored;
  size_t kept = 0;
  const auto& made = record_.made_buckets;
  if (!contains(made, bucket_name)) {
    // Keys are not loaded ahead in a batch that changes buckets, which may look at every version.
    const bool was_loaded = loaded_.contains(path);
    if (!was_loaded) load({path});
    Result<XlMeta>& elected = loaded_.at(path).meta;
    // A key whose metadata is beyond repair may be replaced or removed.
    if (elected.is(ErrorCode::kCorrupt) &&
        (may_overwrite_damage_ || versioning_of(*home) == Versioning::kOff)) {
      overwritten_.insert(path);
    } else if (!elected) {
      return elected.error();
    } else {
      if (was_loaded && versioning_of(*home) == Versioning::kEnabled && !is_excluded(*home, key)) {
        kept = entries_to_keep(bucket_name, loaded_.at(path));
      }
      stored = elected.take();
    }
    if (!wiring_.pools.is_one_set())
      before_[path] = {stored, loaded_.at(path).place, loaded_.at(path).blocked_on};
  }
  KeyPlan plan = XLFS_TRY(KeyPlan::open(context_, bucket_name, key, std::move(stored), kept));
  return &keys_.emplace(path, std::move(plan)).first->second;
}

size_t BatchPlan::entries_to_keep(const std::string& bucket,
                                  const KeyLoader::Loaded& loaded) const {
  const XlMeta& meta = *loaded.meta;
  // A count of the bucket that is under way needs the whole size of each key that changes.
  const bool may_keep = loaded.is_unanimous && meta.size() > kEntriesDecoded &&
                        meta.size_bytes() > kMaxOldBytesLoggedPerKey && usage_.is_known(bucket);
  return may_keep ? meta.size() - kEntriesDecoded : 0;
}

Result<void> BatchPlan::check_unobstructed(const std::string& path) {
  const auto loaded = loaded_.find(path);
  if (loaded != loaded_.end() && !loaded->second.blocked_on.empty()) return obstructed(path);
  if (is_scratch_path(path.substr(0, path.find('/', path.find('/') + 1)))) return obstructed(path);
  const std::string own_file = paths::join(path, paths::kXlMeta);
  const auto below = keys_.lower_bound(own_file + "/");
  if (keys_.contains(own_file) ||
      (below != keys_.end() && below->first.starts_with(own_file + "/"))) {
    return obstructed(path);
  }
  for (const auto& [above, segment] : possible_obstacles(path)) {
    const auto planned = keys_.find(above);
    if (segment == paths::kXlMeta) {
      if (planned != keys_.end()) return obstructed(path);
      continue;
    }
    const XlMeta meta = XLFS_TRY(wiring_.reader.read(above)).meta;
    for (const StoredVersion& version : XLFS_TRY(meta.versions())) {
      if (version.data_directory.str() == segment) return obstructed(path);
    }
  }
  return {};
}

Result<Change> BatchPlan::plan(PutVersion& put) {
  adds_data_ = true;
  KeyPlan& own = *XLFS_TRY(key(put.bucket, put.key));
  if (!own.is_changed() && overwritten_.contains(object_path(put.bucket, put.key)))
    own.note_lost_past();
  BucketRules rules = XLFS_TRY(rules_of(put.bucket));
  // Restoring an old version must not destroy the present one.
  const OpenVersion* const same = put.same_bytes_as.get();
  const bool restores = context_.writer == Writer::kClient && same != nullptr &&
                        real_key_of(same->key) == put.key && !same->version.id.is_nil();
  if (!restores && is_excluded(*XLFS_TRY(bucket(put.bucket)), put.key))
    rules.versioning = Versioning::kSuspended;
  return own.put(put, rules);
}

Result<Change> BatchPlan::plan(DeleteKey& erase) {
  KeyPlan& own = *XLFS_TRY(key(erase.bucket, erase.key));
  const BucketPtr home = XLFS_TRY(bucket(erase.bucket));
  if (!own.is_changed() && overwritten_.contains(object_path(erase.bucket, erase.key)))
    own.note_lost_past();
  // If the key was excluded after paths_of() was called, the record of gaps is not locked.
  if (!is_excluded(*home, erase.key) || !loaded_.contains(path_of_gaps(erase.bucket)))
    return own.erase(erase, versioning_of(*home));
  // A delete marker is needed only to hide the versions from before the key was excluded.
  const bool has_history = std::ranges::any_of(own.versions(), [](const StoredVersion& version) {
    return is_visible(version) && !version.id.is_nil();
  });
  if (has_history) return own.erase(erase, Versioning::kSuspended);
  const std::optional<Gap> gap = own.gap_left_by({erase.bucket, erase.key});
  Change change = XLFS_TRY(own.erase(erase, Versioning::kOff));
  if (gap) gaps_[erase.bucket].push_back(*gap);
  return change;
}

Result<Change> BatchPlan::plan(RemoveVersion& remove) {
  KeyPlan& own = *XLFS_TRY(key(remove.bucket, remove.key));
  const std::optional<Gap> gap = may_leave_gap(remove) ? own.gap_left_by(remove) : std::nullopt;
  Change change = XLFS_TRY(own.remove(remove, XLFS_TRY(rules_of(remove.bucket))));
  if (gap && change.kind == Change::Kind::kVersionRemoved) gaps_[remove.bucket].push_back(*gap);
  return change;
}

Result<void> BatchPlan::record_gaps() {
  for (const auto& [name, added] : gaps_) {
    const std::string system(keys::kSystemBucket);
    const std::string record_key = concat(kGapsPrefix, name);
    KeyPlan& own = *XLFS_TRY(key(system, record_key));
    const Gaps before =
        decode_gaps(own.current() != nullptr ? value_of(own.current()->system, kGapsKey) : "");
    Gaps gaps = before;
    if (overwritten_.contains(object_path(system, record_key)))
      gaps.push_back({"", {}, context_.now});
    add_gaps(gaps, added);
    if (gaps == before) continue;
    // plan() is bypassed because it would ask for space, and a removal must work on full drives.
    PutVersion put = gaps_record(name, gaps, context_.now);
    XLFS_TRY(own.put(put, {}));
  }
  return {};
}

Result<void> BatchPlan::save_damaged(const std::string& path) {
  const std::string file = paths::join(path, paths::kXlMeta);
  const std::string directory =
      concat(paths::kSetAside, "/damaged-", Uuid::random().str(), '/', path);
  const auto copy = [file, directory](Drive& drive, int) -> Result<void> {
    const auto bytes = read_file(drive, file);
    // What cannot be read is of no use to anyone.
    if (!bytes) return {};
    return using_ballast(drive, [&]() -> Result<void> {
      XLFS_TRY(make_directories(drive, directory));
      return write_file(drive, paths::join(directory, paths::kXlMeta), *bytes, Flush::kYes);
    });
  };
  DriveSet& drives = wiring_.pools.drives(set_of(path));
  return drives.check_write_quorum(drives.run(drives.online(), copy).succeeded);
}

Result<Change> BatchPlan::plan(UpdateVersion& update) {
  return XLFS_TRY(key(update.bucket, update.key))->update(update);
}

Result<void> BatchPlan::admit(WriteIntent intent, int64_t growth_bytes) {
  const std::string name(intent.bucket);
  const int64_t total = growth_[name] += growth_bytes;
  if (context_.writer != Writer::kClient && context_.writer != Writer::kPeer) return {};
  if (growth_bytes > 0 && total > 0) {
    intent.added_bytes = usage_.reserve(name, total - std::exchange(reserved_[name], total));
  }
  return wiring_.guards.admit(intent);
}

template <typename Kind>
Result<Change> BatchPlan::plan_guarded(Kind& operation, const Operation& whole) {
  if constexpr (requires { operation.key; }) {
    KeyPlan& own = *XLFS_TRY(key(operation.bucket, operation.key));
    if constexpr (requires { operation.id; }) {
      XLFS_TRY(own.reach(operation.id, {}));
    } else {
      const std::optional<Replica>& replica = operation.replica;
      XLFS_TRY(replica ? own.reach(replica->id, replica->stamp) : own.reach({}, {}));
      if constexpr (requires { operation.patch; }) XLFS_TRY(own.reach_bases(operation));
    }
    const uint64_t before = own.used_bytes();
    Change change = XLFS_TRY(plan(operation));
    XLFS_TRY(admit({context_.writer, own.bucket(), own.key(), 0, &whole},
                   static_cast<int64_t>(own.used_bytes() - before)));
    return change;
  } else {
    XLFS_TRY(admit({context_.writer, operation.bucket, "", 0, &whole}, 0));
    return plan(operation);
  }
}

Result<void> BatchPlan::add(Batch& batch) {
  record_.batch.writer = context_.writer = batch.writer;
  record_.batch.cut = batch.cut;
  record_.batch.note = std::move(batch.note);
  record_.journal_mark = batch.journal_mark;
  may_overwrite_damage_ = batch.writer != Writer::kPeer || batch.replaces_damage;
  for (Operation& operation : batch.operations) {
    record_.batch.changes.push_back(XLFS_TRY(
        std::visit([&](auto& one) { return this->plan_guarded(one, operation); }, operation)));
  }
  XLFS_TRY(record_gaps());
  for (auto& [path, own] : keys_) {
    XLFS_TRY(own.drop_unused_supports());
    if (!own.existed() && !own.versions().empty()) XLFS_TRY(check_unobstructed(path));
  }
  // The mount has checked its own writes, and a peer's or a removal must never be refused.
  if (batch.writer != Writer::kClient || !adds_data_ || !usage_.has_quotas()) return {};
  UsageTable growth;
  for (const auto& [path, own] : keys_) {
    growth.add(own.usage());
    growth.add(own.usage_before(), -1);
  }
  quota_reserved_ = XLFS_TRY(usage_.reserve(growth));
  return {};
}

Result<void> BatchPlan::replace_bytes(const OpenVersion& old, PutVersion put) {
  adds_data_ = true;
  KeyPlan& own = *XLFS_TRY(key(old.bucket, old.key));
  record_.batch.note = kFoldNote;
  record_.batch.changes.push_back(XLFS_TRY(own.replace_bytes(old.version, std::move(put))));
  return own.drop_unused_supports();
}

BySet<SpaceMeter::Need> BatchPlan::need() const {
  struct Tally {
    uint64_t bytes = 0;
    uint64_t logged_bytes = 0;
    uint64_t objects = 0;
  };
  if (!adds_data_) return {};
  BySet<Tally> tallies;
  for (const auto& [path, own] : keys_) {
    for (const StoredVersion& version : own.versions()) {
      const KeyPlan::NewData* data = own.new_data(version);
      if (data == nullptr) continue;
      const DataDirectoryBuilder& builder = wiring_.staging.of(set_of(path)).builder;
      Tally& tally = tallies[set_of(path)];
      ++tally.objects;
      if (data->payload) tally.logged_bytes += data->payload->size();
      tally.bytes += data->payload ? data->payload->size()
                                   : builder.bytes_to_encode(version.layout, data->parts);
    }
  }
  BySet<SpaceMeter::Need> needs;
  for (const auto& [set, tally] : tallies) {
    needs[set] = wiring_.staging.of(set).space.need_for(tally.bytes, tally.objects);
    // Small files also pass through the commit log, whole. Files that go to another set do not
    // count here, or a full set of logs would keep them from a pool that has room.
    if (set == wiring_.pools.log_set().id()) needs[set].bytes += tally.logged_bytes;
  }
  return needs;
}

void BatchPlan::carry_inline_bytes(KeyChange& change, ReadyBatch& ready) {
  uint64_t old_bytes = 0;
  std::vector<const StoredVersion*> old_inline;
  for (const StoredVersion& version : change.versions) {
    if (change.payloads.contains(version.id)) {
      // A key that moves brings all its bytes, and there may be too many for the log.
      if (!change.left_sets.empty()) old_bytes += entry_bytes(version) + version.size_bytes;
      continue;
    }
    old_bytes += entry_bytes(version);
    if (!version.has_inline_data()) continue;
    old_bytes += version.size_bytes;
    old_inline.push_back(&version);
  }
  bool logged =
      change.kept == 0 && old_bytes <= std::min(kMaxOldBytesLoggedPerKey, carry_budget_bytes_);
  if (logged && !old_inline.empty()) {
    MetaCopies copies;
    DriveMask unread = wiring_.pools.drives(change.set).reachable();
    for (const StoredVersion* version : old_inline) {
      std::optional<std::string> bytes = decode_inline_data(*version, copies);
      while (!bytes && !unread.empty()) {
        const DriveMask next = unread.take(version->layout.data);
        wiring_.reader.of(change.set)
            .read_copies(change.path, next, MetaCopy::Extent::kWithInlineData, copies);
        unread = unread - next;
        bytes = decode_inline_data(*version, copies);
      }
      logged = logged && bytes;
      if (bytes)
        change.payloads[version->id] = std::make_shared<const std::string>(std::move(*bytes));
    }
  }
  if (logged) {
    carry_budget_bytes_ -= old_bytes;
    return;
  }
  change.staged_meta = Uuid::random();
  ready.pins.push_back(wiring_.pins.pin(paths::join(paths::kPending, change.staged_meta->str())));
}

Result<void> BatchPlan::prepare_key(const std::string& path, KeyPlan& plan, ReadyBatch& ready,
                                    BySet<FlushList>& unflushed) {
  if (overwritten_.contains(path)) XLFS_TRY(save_damaged(path));
  const auto change = std::make_shared<KeyChange>();
  change->path = path;
  change->set = set_of(path);
  const KeyPlace place = before_of(path).place;
  change->left_sets = place.other_sets;
  if (place.home) change->left_sets.push_back(*place.home);
  const bool arrives = place.home && std::erase(change->left_sets, change->set) == 0;
  change->is_new = (!plan.existed() || arrives) && !overwritten_.contains(path);
  DriveMask& prepared =
      record_.prepared.emplace(change->set, wiring_.pools.drives(change->set).online())
          .first->second;
  change->used_bytes_before = plan.used_bytes_before();
  change->usage_before = plan.usage_before();
  record_.usage->add(plan.usage());
  record_.usage->add(change->usage_before, -1);
  change->retired = plan.retired();
  change->retired.insert(change->retired.end(), place.duplicates.begin(), place.duplicates.end());
  change->unfolded_bytes = plan.unfolded_bytes();
  change->has_layers = plan.has_layers();
  change->versions = plan.take_versions();
  change->kept = plan.kept();
  change->before = plan.take_stored();
  for (StoredVersion& version : change->versions) {
    if (plan.lacks_batch_id(version))
      ready.id_fields.push_back(&version.system[std::string(keys::kBatch)]);
    const KeyPlan::NewData* data = plan.new_data(version);
    if (data != nullptr && data->payload) change->payloads[version.id] = data->payload;
  }
  carry_inline_bytes(*change, ready);

  for (const StoredVersion& version : change->versions) {
    const KeyPlan::NewData* data = plan.new_data(version);
    if (data == nullptr || version.is_inline() || (data->payload && !change->staged_meta)) continue;
    std::vector<PartPtr> parts = data->parts;
    if (data->payload) {
      // The log will not hold this key's bytes after all.
      parts = {std::make_shared<MemoryPart>(data->payload, PartId{Uuid::random()})};
      change->payloads.erase(version.id);
    }
    ready.pins.push_back(
        wiring_.pins.pin(paths::join(paths::kPending, version.data_directory.str())));
    DataDirectoryBuilder& builder = wiring_.staging.of(change->set).builder;
    prepared = prepared & XLFS_TRY(builder.build(version, parts, unflushed[change->set]));
    change->installed.push_back(version.data_directory);
  }
  record_.keys.push_back(change);
  return {};
}

Result<void> BatchPlan::flush_prepared(SetId set, const FlushList& unflushed) {
  DriveSet& drives = wiring_.pools.drives(set);
  DriveMask& prepared = record_.prepared.at(set);
  // Drives that failed for any reason but lack of space are offline by now.
  const DriveMask full = drives.online() - prepared;
  if (!full.empty() && (prepared & drives.online()).count() < drives.write_quorum()) {
    return Error(ErrorCode::kNoSpace, "the drives are full; delete files, or purge old versions");
  }
  for (const int position : full) {
    drives.set_offline(position, {ErrorCode::kNoSpace, drives.drive(position).name() + " is full"});
  }
  prepared = unflushed.flush(drives, prepared & drives.online());
  return drives.check_write_quorum(prepared);
}

Result<void> BatchPlan::prepare(ReadyBatch& ready) {
  BySet<FlushList> unflushed;
  record_.usage.emplace();
  for (auto& [path, own] : keys_) {
    if (!own.is_changed()) continue;
    XLFS_TRY(prepare_key(path, own, ready, unflushed));
    // The rest need not be prepared, since flush_prepared() will fail.
    const SetId set = set_of(path);
    if (record_.prepared[set].count() < wiring_.pools.drives(set).write_quorum()) break;
  }
  for (const auto& [set, drives] : record_.prepared) XLFS_TRY(flush_prepared(set, unflushed[set]));
  std::erase_if(growth_, [](const auto& entry) { return entry.second == 0; });
  record_.growth = std::move(growth_);
  ready.record = std::move(record_);
  ready.buckets = std::move(buckets_);
  return {};
}

}  // namespace xlfs
