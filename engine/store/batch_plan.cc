#include "engine/store/batch_plan.h"

#include <algorithm>

#include "engine/base/digest.h"
#include "engine/drive/drive_paths.h"
#include "engine/meta/key_name.h"
#include "engine/meta/version_view.h"
#include "engine/metadata_keys.h"
#include "engine/store/listing.h"

namespace xlfs {
namespace {

// Beyond these, flushing files is cheaper than logging them, in time and in memory.
constexpr uint64_t kMaxNewBytesLogged = 16 * kMiB;
constexpr uint64_t kMaxOldBytesLogged = 8 * kMiB;
constexpr uint64_t kMaxOldBytesLoggedPerKey = 256 * kKiB;
constexpr size_t kKeysPerLoad = 256;

uint64_t entry_bytes(const StoredVersion& version) {
  uint64_t bytes = 256 + 16 * version.parts.size();
  for (const Metadata* metadata : {&version.user, &version.system}) {
    for (const auto& [key, value] : *metadata) bytes += key.size() + value.size();
  }
  return bytes;
}

// A key collides with one above it if a segment is named like that one's xl.meta or data directory.
// Gives those paths, each with the segment.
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

bool keeps_bucket(std::string_view key, std::span<const StoredVersion> versions) {
  return !key.starts_with(keys::kRecordPrefix) &&
         std::any_of(versions.begin(), versions.end(), [&](const StoredVersion& version) {
           return is_visible(version) && !(version.delete_marker && key.ends_with('/'));
         });
}

Error obstructed(const std::string& path) {
  return {ErrorCode::kInvalidName,
          path + " collides with the files of another key; use another name"};
}

}  // namespace

BatchPlan::BatchPlan(const CommitLog::Wiring& wiring, DataDirectoryBuilder& builder)
    : wiring_(wiring),
      drives_(wiring.site.drives()),
      builder_(builder),
      context_{drives_,
               wiring.staging,
               builder,
               wiring.site.deployment(),
               wiring.buckets.peers(),
               wiring.clock.now()},
      carry_budget_bytes_(kMaxOldBytesLogged) {
  context_.log_budget_bytes = kMaxNewBytesLogged;
  context_.is_hard_linked = [this](const std::string& bucket,
                                   std::string_view inode) -> Result<bool> {
    if (!parse_integer<uint64_t>(inode)) return false;
    const auto record =
        XLFS_TRY(wiring_.reader.read(concat(bucket, "/", keys::kLinkRecordPrefix, inode)));
    const auto names = XLFS_TRY(current_version(record.meta));
    return names && !names->delete_marker;
  };
}

std::optional<std::unordered_set<std::string>> BatchPlan::paths_of(const Batch& batch) {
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
  }
  return found;
}

Result<void> BatchPlan::load(const std::unordered_set<std::string>& paths) {
  std::vector<std::string> wanted;
  for (const std::string& path : paths) {
    if (wiring_.buckets.find(std::string_view(path).substr(0, path.find('/'))))
      wanted.push_back(path);
  }
  std::sort(wanted.begin(), wanted.end());
  size_t done = 0;
  do {
    const size_t count = std::min(kKeysPerLoad, wanted.size() - done);
    const std::vector<std::string> some(wanted.data() + done, wanted.data() + done + count);
    done += count;
    const auto read = [some](Drive& drive, int) -> Result<MetaCopies> {
      MetaCopies copies;
      for (const std::string& path : some) {
        XLFS_TRY(report_progress());
        auto copy = MetaCopy::read(drive, path, MetaCopy::Extent::kEntries, Drive::Wait::kAllowed);
        copies.push_back(copy ? copy.take() : MetaCopy());
      }
      // Afterwards, since a drive that has been wiped says that every key is absent.
      XLFS_TRY(check_present(drive));
      return copies;
    };
    auto found = drives_.gather<MetaCopies>(drives_.online() | wiring_.reader.voters(), read);
    for (const auto& [position, error] : found.failures) drives_.set_unreachable(position, error);
    for (size_t i = 0; i < some.size(); ++i) {
      MetaCopies copies(drives_.size());
      bool blocked = false;
      for (const int position : found.succeeded) {
        copies[position] = std::move((*found.values[position])[i]);
        blocked = blocked || (copies[position].state == MetaCopy::State::kBlocked &&
                              drives_.current().has(position));
      }
      loaded_.emplace(some[i],
                      Loaded{elect(some[i], copies, wiring_.reader.electorate()), blocked});
    }
  } while (done < wanted.size());
  return {};
}

Result<BucketPtr> BatchPlan::bucket(const std::string& name) const {
  const auto changed = buckets_.find(name);
  if (changed == buckets_.end()) return wiring_.buckets.find(name);
  if (changed->second) return changed->second;
  return Error{ErrorCode::kNoSuchBucket, "there is no bucket " + name};
}

Versioning BatchPlan::versioning_of(const Bucket& bucket) const {
  const BucketInfo& info = bucket.metadata.info;
  return context_.peers.empty() || info.name == keys::kSystemBucket ? info.versioning
                                                                    : Versioning::kEnabled;
}

Result<KeyPlan*> BatchPlan::key(const std::string& bucket_name, const std::string& key) {
  const BucketPtr home = XLFS_TRY(bucket(bucket_name));
  XLFS_TRY(check_key(key));
  const std::string path = object_path(bucket_name, key);
  if (const auto known = keys_.find(path); known != keys_.end()) return &known->second;

  std::vector<StoredVersion> versions;
  const auto& made = record_.made_buckets;
  if (std::find(made.begin(), made.end(), bucket_name) == made.end()) {
    if (!loaded_.contains(path)) XLFS_TRY(load({path}));
    Result<Elected>& elected = loaded_.at(path).elected;
    // With no history to lose, a key whose metadata is beyond repair may be replaced or removed.
    if (elected.is(ErrorCode::kCorrupt) && versioning_of(*home) == Versioning::kOff) {
      overwritten_.insert(path);
    } else if (!elected) {
      return elected.error();
    } else {
      versions = XLFS_TRY(elected->meta.versions());
      elected->meta = {};
    }
  }
  return &keys_.emplace(path, KeyPlan(bucket_name, key, std::move(versions))).first->second;
}

Result<void> BatchPlan::check_unobstructed(const std::string& path) {
  const auto loaded = loaded_.find(path);
  if (loaded != loaded_.end() && loaded->second.blocked) return obstructed(path);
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
  return own.put(put, versioning_of(*XLFS_TRY(bucket(put.bucket))), context_);
}

Result<Change> BatchPlan::plan(DeleteKey& erase) {
  KeyPlan& own = *XLFS_TRY(key(erase.bucket, erase.key));
  const Versioning versioning = versioning_of(*XLFS_TRY(bucket(erase.bucket)));
  if (overwritten_.contains(object_path(erase.bucket, erase.key))) own.rewrite();
  return own.erase(erase, versioning, context_);
}

Result<Change> BatchPlan::plan(RemoveVersion& remove) {
  return XLFS_TRY(key(remove.bucket, remove.key))->remove(remove, context_);
}

Result<Change> BatchPlan::plan(UpdateVersion& update) {
  return XLFS_TRY(key(update.bucket, update.key))->update(update, context_);
}

Result<void> BatchPlan::store_bucket(std::shared_ptr<Bucket> bucket) {
  const std::string& name = bucket->metadata.info.name;
  std::string bytes = bucket->metadata.serialize();
  PutVersion put{std::string(keys::kSystemBucket), BucketMetadata::key_for(name), context_.now};
  put.user.emplace(keys::kEtag, to_hex(md5(bytes)));
  put.parts.push_back(Staging::hold(std::move(bytes), {}));
  XLFS_TRY(plan(put));
  buckets_[name] = std::move(bucket);
  return {};
}

Result<Change> BatchPlan::plan(MakeBucket& make) {
  XLFS_TRY(check_bucket_name(make.bucket));
  if (bucket(make.bucket))
    return Error{ErrorCode::kExists, concat("the bucket ", make.bucket, " exists")};
  BucketMetadata metadata{{make.bucket, make.created_at}};
  if (!context_.peers.empty()) {
    XLFS_TRY(
        metadata.set(kVersioningSetting, enable_versioning(make.bucket, make.created_at).setting));
  }
  XLFS_TRY(store_bucket(Bucket::make(std::move(metadata), wiring_.pins)));
  record_.made_buckets.push_back(make.bucket);
  return Change{Change::Kind::kBucketMade, make.bucket, {}, {}, make.created_at};
}

Result<void> BatchPlan::check_empty(const std::string& name) {
  const Error not_empty{ErrorCode::kNotEmpty,
                        concat("the bucket ", name, " still holds objects or old versions; remove ",
                               "or purge them first")};
  for (const auto& [path, own] : keys_) {
    if (own.bucket() == name && keeps_bucket(own.key(), own.versions())) return not_empty;
  }
  const auto& made = record_.made_buckets;
  if (std::find(made.begin(), made.end(), name) != made.end()) return {};
  KeyWalk walk(wiring_.reader, name, "", "");
  XLFS_TRY(walk.run([&](const std::string& key, const XlMeta& meta) -> Result<bool> {
    if (keys_.contains(object_path(name, key))) return true;
    if (keeps_bucket(key, XLFS_TRY(meta.versions()))) return not_empty;
    return true;
  }));
  if (walk.passed_over_damage()) return not_empty;
  return {};
}

Result<Change> BatchPlan::plan(RemoveBucket& remove) {
  const std::string& name = remove.bucket;
  if (name == keys::kSystemBucket)
    return Error{ErrorCode::kInvalidName, name + " cannot be removed"};
  const BucketPtr old = XLFS_TRY(bucket(name));
  if (!remove.force) XLFS_TRY(check_empty(name));
  std::erase_if(keys_, [&](const auto& entry) { return entry.second.bucket() == name; });
  std::erase_if(loaded_, [&](const auto& entry) { return entry.first.starts_with(name + "/"); });
  if (std::erase(record_.made_buckets, name) == 0)
    record_.removed_buckets.push_back({name, old->trash});
  DeleteKey metadata{std::string(keys::kSystemBucket), BucketMetadata::key_for(name)};
  XLFS_TRY(plan(metadata));
  buckets_[name] = nullptr;
  return Change{Change::Kind::kBucketRemoved, name, {}, {}, context_.now};
}

Result<Change> BatchPlan::plan(SetBucketSetting& setting) {
  if (setting.bucket == keys::kSystemBucket) {
    return Error{ErrorCode::kInvalidName, setting.bucket + " has no settings"};
  }
  auto changed = std::make_shared<Bucket>(*XLFS_TRY(bucket(setting.bucket)));
  const Versioning before = changed->metadata.info.versioning;
  const Timestamp stamp = setting.setting.updated_at;
  XLFS_TRY(changed->metadata.set(setting.name, std::move(setting.setting)));
  const Versioning after = changed->metadata.info.versioning;
  if (setting.name == kVersioningSetting && after != Versioning::kEnabled &&
      !context_.peers.empty()) {
    return Error{ErrorCode::kNotPermitted, "versioning stays on while the site has a peer"};
  }
  if (before != Versioning::kOff && after == Versioning::kOff) {
    return Error{ErrorCode::kInvalidArgument, "versioning can be suspended, but not switched off"};
  }
  XLFS_TRY(store_bucket(std::move(changed)));
  return Change{Change::Kind::kBucketSettingChanged, setting.bucket, setting.name, {}, stamp};
}

Result<void> BatchPlan::add(Batch& batch) {
  record_.batch.writer = batch.writer;
  record_.batch.cut = batch.cut;
  record_.journal_mark = batch.journal_mark;
  for (Operation& operation : batch.operations) {
    record_.batch.changes.push_back(
        XLFS_TRY(std::visit([this](auto& one) { return this->plan(one); }, operation)));
  }
  for (const auto& [path, own] : keys_) {
    if (!own.existed() && !own.versions().empty()) XLFS_TRY(check_unobstructed(path));
  }
  return {};
}

SpaceMeter::Need BatchPlan::need() const {
  if (!adds_data_) return {};
  uint64_t bytes = 0;
  uint64_t objects = 0;
  for (const auto& [path, own] : keys_) {
    for (const StoredVersion& version : own.versions()) {
      const KeyPlan::NewData* data = own.new_data(version);
      if (data == nullptr) continue;
      ++objects;
      bytes += data->payload ? data->payload->size()
                             : builder_.bytes_to_encode(version.layout, data->parts);
    }
  }
  return wiring_.space.need_for(bytes, objects);
}

void BatchPlan::carry_inline_bytes(KeyChange& change, ReadyBatch& ready) {
  uint64_t old_bytes = 0;
  std::vector<const StoredVersion*> old_inline;
  for (const StoredVersion& version : change.versions) {
    if (change.payloads.contains(version.id)) continue;
    old_bytes += entry_bytes(version);
    if (!version.has_inline_data()) continue;
    old_bytes += version.size_bytes;
    old_inline.push_back(&version);
  }
  bool logged = old_bytes <= std::min(kMaxOldBytesLoggedPerKey, carry_budget_bytes_);
  if (logged && !old_inline.empty()) {
    MetaCopies copies;
    DriveMask unread = drives_.reachable();
    for (const StoredVersion* version : old_inline) {
      std::optional<std::string> bytes = decode_inline_data(*version, copies);
      while (!bytes && !unread.empty()) {
        const DriveMask next = unread.take(version->layout.data);
        wiring_.reader.read_copies(change.path, next, MetaCopy::Extent::kWithInlineData, copies);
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
                                    FlushList& unflushed) {
  const auto change = std::make_shared<KeyChange>();
  change->path = path;
  change->is_new = !plan.existed() && !overwritten_.contains(path);
  change->retired = plan.retired();
  change->versions = plan.take_versions();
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
    record_.prepared = record_.prepared & XLFS_TRY(builder_.build(version, parts, unflushed));
    change->installed.push_back(version.data_directory);
  }
  record_.keys.push_back(change);
  return {};
}

Result<void> BatchPlan::prepare(ReadyBatch& ready) {
  FlushList unflushed;
  record_.prepared = drives_.online();
  for (auto& [path, own] : keys_) {
    if (own.is_changed()) XLFS_TRY(prepare_key(path, own, ready, unflushed));
    if (record_.prepared.count() < drives_.write_quorum()) break;
  }
  // Drives that failed otherwise are offline by now.
  const DriveMask full = drives_.online() - record_.prepared;
  if (!full.empty() && (record_.prepared & drives_.online()).count() < drives_.write_quorum()) {
    return Error{ErrorCode::kNoSpace, "the drives are full; delete files, or purge old versions"};
  }
  for (const int position : full) {
    drives_.set_offline(position,
                        {ErrorCode::kNoSpace, drives_.drive(position).name() + " is full"});
  }
  record_.prepared = unflushed.flush(drives_, record_.prepared & drives_.online());
  XLFS_TRY(drives_.check_write_quorum(record_.prepared));
  ready.record = std::move(record_);
  ready.buckets = std::move(buckets_);
  return {};
}

}  // namespace xlfs
