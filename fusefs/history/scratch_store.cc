#include "fusefs/history/scratch_store.h"

#include <mutex>

#include "engine/past/shadows.h"
#include "engine/patch/composed_part.h"
#include "fusefs/history/tree_state.h"
#include "fusefs/tree/history_reader.h"

namespace xlfs {
namespace {

// Past this much, small files are staged on the drives too.
constexpr uint64_t kScratchMemoryBytes = 32 * kMiB;

// Nothing of a scratch store outlives its process, so there is nothing to replay.
class ForgetfulLog final : public RecordLog {
 public:
  Sequence append(std::string_view) override { return ++last_; }
  Result<void> publish(Sequence) override { return {}; }
  Result<void> sync(Sequence) override { return {}; }
  Result<void> read(Sequence, const Visitor&) override { return {}; }
  Result<void> discard_after(Sequence) override { return {}; }
  Result<void> trim(Sequence) override { return {}; }
  Sequence last() const override { return last_; }

 private:
  std::atomic<Sequence> last_ = 0;
};

class ScratchStore final : public SiteStore {
 public:
  using Opened = std::shared_ptr<const OpenVersion>;

  ScratchStore(SiteStore& site, HistoryView view, const Clock& clock)
      : site_(site), view_(std::move(view)), clock_(clock) {}

  Result<void> load_buckets() {
    for (const BucketInfo& info : XLFS_TRY(site_.buckets())) {
      // A bucket whose past is not known is there, and gives that error when it is read.
      const TreeState::Found found = TreeState(site_, view_).find(info.name + '/');
      if (!found || *found)
        buckets_[info.name] = {
            {.name = info.name, .created_at = info.created_at, .encrypts = info.encrypts}, true};
    }
    return {};
  }

  Result<std::vector<BucketInfo>> buckets() override {
    const std::lock_guard lock(mutex_);
    std::vector<BucketInfo> all;
    for (const auto& [name, one] : buckets_) all.push_back(one.info);
    return all;
  }
  Result<BucketInfo> bucket(std::string_view name) override {
    return XLFS_TRY(find_bucket(name)).info;
  }

  Result<ObjectVersion> stat(std::string_view bucket, std::string_view key) override {
    if (const Opened own = written(bucket, key)) return own->version;
    if (const auto past = XLFS_TRY(reader_of(bucket))) {
      XLFS_TRY(past->check_known(key));
      const std::vector<ObjectVersion> all =
          XLFS_TRY(versions_with_shadows(site_, bucket, key, &view_.moment()));
      if (!key.ends_with('/') && view_.is_missing_from(all))
        return view_.missing(concat(bucket, '/', key));
      if (const ObjectVersion* then = version_at(all, view_.moment())) return *then;
    }
    return Error(ErrorCode::kNotFound, bucket, '/', key, " does not exist");
  }

  Result<Opened> open(std::string_view bucket, std::string_view key) override {
    if (Opened own = written(bucket, key)) return own;
    ObjectVersion then = XLFS_TRY(stat(bucket, key));
    if (!key.ends_with('/') && !then.delete_marker) return site_.open(bucket, key, then.id);
    return std::make_shared<const OpenVersion>(
        OpenVersion{std::string(bucket), std::string(key), std::move(then)});
  }

  Result<std::vector<std::string>> child_names(std::string_view bucket,
                                               std::string_view prefix) override {
    const auto past = XLFS_TRY(reader_of(bucket));
    std::vector<std::string> names =
        past ? XLFS_TRY(past->child_names(prefix)) : std::vector<std::string>();
    const std::string start = concat(bucket, '/', prefix);
    std::unique_lock lock(mutex_);
    for (auto next = written_.upper_bound(start);
         next != written_.end() && next->first.starts_with(start);) {
      const size_t slash = next->first.find('/', start.size());
      names.push_back(next->first.substr(start.size(), slash - start.size()));
      // '0' follows '/', so this passes over all below the name.
      next = slash == std::string::npos ? std::next(next)
                                        : written_.lower_bound(concat(start, names.back(), '0'));
    }
    lock.unlock();
    std::ranges::sort(names);
    names.erase(std::unique(names.begin(), names.end()), names.end());
    return names;
  }

  Result<std::vector<std::string>> live_names(std::string_view bucket,
                                              std::string_view prefix) override {
    return child_names(bucket, prefix);
  }

  Result<Child> child(std::string_view bucket, std::string_view prefix,
                      std::string_view name) override {
    const std::string directory = concat(prefix, name, '/');
    const Opened file = written(bucket, concat(prefix, name));
    const Opened marker = written(bucket, directory);
    const auto past = XLFS_TRY(reader_of(bucket));
    auto then = past ? past->child(prefix, name) : Child();
    Child found = then || (!file && !marker) ? XLFS_TRY(then) : Child();
    if (file)
      found.object = file->version.delete_marker ? std::nullopt : std::optional(file->version);
    if (marker && !marker->version.delete_marker)
      return Child{std::move(found.object), true, marker->version};
    if (!has_written_below(concat(bucket, '/', directory))) return found;
    const auto state = stat(bucket, directory);
    found.is_directory = (state && !state->delete_marker) || XLFS_TRY(has_entry(bucket, directory));
    if (!found.is_directory) found.marker.reset();
    return found;
  }

  // A key has only its current version, at any moment.
  Result<ObjectVersion> stat(std::string_view bucket, std::string_view key,
                             std::optional<VersionId> id) override {
    const ObjectVersion current = XLFS_TRY(stat(bucket, key));
    return id.value_or(current.id) == current.id ? Result<ObjectVersion>(current) : no_past();
  }
  Result<Opened> open(std::string_view bucket, std::string_view key,
                      std::optional<VersionId> id) override {
    const Opened current = XLFS_TRY(open(bucket, key));
    return id.value_or(current->version.id) == current->version.id ? Result<Opened>(current)
                                                                   : no_past();
  }
  Result<Child> child(std::string_view bucket, std::string_view prefix, std::string_view name,
                      std::optional<Moment> at) override {
    return at ? no_past() : child(bucket, prefix, name);
  }
  Result<std::vector<ObjectVersion>> versions(std::string_view bucket,
                                              std::string_view key) override {
    auto current = stat(bucket, key);
    return current.is(ErrorCode::kNotFound) ? std::vector<ObjectVersion>()
                                            : std::vector{XLFS_TRY(current)};
  }
  Result<ListPage> list(const ListQuery&) override { return no_past(); }
  Snapshots snapshots() override { return std::make_shared<std::vector<Snapshot>>(); }
  Result<void> edit_snapshots(const SnapshotEdit&) override { return no_past(); }

  Result<std::unique_ptr<PartWriter>> stage(const StageOptions& options) override {
    return site_.stage(options);
  }
  PartPtr hold(std::string bytes, std::optional<PartId> id) override {
    return site_.hold(std::move(bytes), id);
  }
  PartPtr zeros(uint64_t size_bytes) override { return site_.zeros(size_bytes); }
  Result<PartPtr> restage(const PartPtr& part) override { return site_.restage(part); }
  Result<void> flush_parts(std::span<const PartPtr>) override { return {}; }
  Result<void> check_room(uint64_t bytes, uint64_t files) override {
    return site_.check_room(bytes, files);
  }
  Result<Capacity> capacity() override { return site_.capacity(); }
  bool can_encrypt() const override { return site_.can_encrypt(); }
  Result<std::string> encrypt_record(std::string_view bytes) override {
    return site_.encrypt_record(bytes);
  }
  Result<std::string> decrypt_record(std::string_view bytes) override {
    return site_.decrypt_record(bytes);
  }

  // The mount is the only writer, so there is no guard to ask and no listener to tell.
  Result<void> check_write(const WriteIntent&) override { return {}; }
  void add_listener(ChangeListener&) override {}
  void remove_listener(ChangeListener&) override {}
  void add_guard(WriteGuard&) override {}
  void remove_guard(WriteGuard&) override {}
  Result<std::unique_ptr<RecordLog>> open_journal() override {
    return std::make_unique<ForgetfulLog>();
  }
  uint64_t journal_mark() override { return 0; }
  Result<PartPtr> recover_part(std::string_view, bool) override { return no_past(); }
  void discard_unrecovered_parts() override {}
  void preserve_staged_parts() override {}

  Result<CommittedBatch> commit(Batch batch) override {
    CommittedBatch done{BatchId{++batches_}, batch.writer, clock_.now(), batch.cut};
    std::vector<Opened> versions;
    for (Operation& operation : batch.operations) {
      Opened& added = versions.emplace_back();
      if (auto* put = std::get_if<PutVersion>(&operation)) added = XLFS_TRY(version_of(*put));
      if (const auto* erase = std::get_if<DeleteKey>(&operation))
        added = std::make_shared<OpenVersion>(OpenVersion{
            erase->bucket, erase->key, {.stamp = erase->written_at, .delete_marker = true}});
    }
    const std::lock_guard lock(mutex_);
    for (size_t i = 0; i < versions.size(); ++i)
      done.changes.push_back(apply(batch.operations[i], versions[i]));
    return done;
  }

 private:
  struct ScratchBucket {
    BucketInfo info;
    // False for one that was made in the copy.
    bool has_past = false;
  };

  static Error no_past() {
    return Error(ErrorCode::kNoSuchVersion, "the copy for a drill keeps no earlier versions");
  }

  Result<ScratchBucket> find_bucket(std::string_view name) {
    const std::lock_guard lock(mutex_);
    if (const auto found = buckets_.find(name); found != buckets_.end()) return found->second;
    return Error(ErrorCode::kNoSuchBucket, "there is no bucket ", name);
  }

  Result<std::optional<HistoryReader>> reader_of(std::string_view bucket) {
    if (!XLFS_TRY(find_bucket(bucket)).has_past) return std::optional<HistoryReader>();
    return std::optional(XLFS_TRY(HistoryReader::open(site_, view_, bucket)));
  }

  Opened written(std::string_view bucket, std::string_view key) {
    const std::lock_guard lock(mutex_);
    const auto found = written_.find(concat(bucket, '/', key));
    return found == written_.end() ? nullptr : found->second;
  }

  bool has_written_below(const std::string& directory) {
    const std::lock_guard lock(mutex_);
    const auto next = written_.lower_bound(directory);
    return next != written_.end() && next->first.starts_with(directory);
  }

  Result<bool> has_entry(std::string_view bucket, const std::string& prefix) {
    for (const std::string& name : XLFS_TRY(child_names(bucket, prefix))) {
      const Child below = XLFS_TRY(child(bucket, prefix, name));
      if (below.object || below.is_directory) return true;
    }
    return false;
  }

  Result<Opened> version_of(PutVersion& put) {
    if (put.patch) return invalid("the copy for a drill takes no patches");
    const bool encrypts =
        put.encrypt || (put.same_bytes_as && is_encrypted(put.same_bytes_as->version));
    const auto made = std::make_shared<OpenVersion>(OpenVersion{
        put.bucket,
        put.key,
        {.stamp = put.written_at, .user = std::move(put.user), .system = std::move(put.system)}});
    // The mount then stages the file's next bytes encrypted too.
    if (encrypts) set_value(made->version.system, keys::kEncryptionPrefix, "scratch");
    for (PartPtr part : put.same_bytes_as ? put.same_bytes_as->parts : put.parts) {
      if (part->is_in_memory() && !put.same_bytes_as &&
          (held_bytes_ += part->size_bytes()) > kScratchMemoryBytes)
        part = XLFS_TRY(stage_copy(
            site_, *part, {.encrypt = site_.can_encrypt(), .key_name = Uuid::random().str()}));
      made->version.parts.push_back(
          {static_cast<uint32_t>(made->parts.size() + 1), part->size_bytes(), part->id()});
      made->version.size_bytes += part->size_bytes();
      made->parts.push_back(std::move(part));
    }
    return made;
  }

  // Needs the mutex. Removing a version, or changing a setting, leaves nothing to show.
  Change apply(const Operation& operation, const Opened& added) {
    if (const auto* make = std::get_if<MakeBucket>(&operation)) {
      buckets_[make->bucket] = {{.name = make->bucket, .created_at = make->created_at}};
      return {Change::Kind::kBucketMade, make->bucket};
    }
    if (const auto* remove = std::get_if<RemoveBucket>(&operation)) {
      buckets_.erase(remove->bucket);
      written_.erase(written_.lower_bound(remove->bucket + '/'),
                     written_.lower_bound(remove->bucket + '0'));
      return {Change::Kind::kBucketRemoved, remove->bucket};
    }
    if (!added) return {};
    written_[concat(added->bucket, '/', added->key)] = added;
    const ObjectVersion& version = added->version;
    return {.kind = version.delete_marker ? Change::Kind::kDeleteMarkerAdded
                                          : Change::Kind::kVersionAdded,
            .bucket = added->bucket,
            .key = added->key,
            .stamp = version.stamp,
            .size_bytes = version.size_bytes,
            .is_encrypted = is_encrypted(version)};
  }

  SiteStore& site_;
  const HistoryView view_;
  const Clock& clock_;
  std::atomic<uint64_t> batches_ = 0;
  std::atomic<uint64_t> held_bytes_ = 0;
  std::mutex mutex_;
  std::map<std::string, ScratchBucket, std::less<>> buckets_;
  // By "BUCKET/KEY". What was removed has a delete marker.
  std::map<std::string, Opened> written_;
};

}  // namespace

Result<std::unique_ptr<SiteStore>> make_scratch_store(SiteStore& site, const HistoryView& view,
                                                      const Clock& clock) {
  auto store = std::make_unique<ScratchStore>(site, view, clock);
  XLFS_TRY(store->load_buckets());
  return store;
}

}  // namespace xlfs
