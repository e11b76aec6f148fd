#include "peersync/remote/remote_store.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/base/interruption.h"
#include "engine/parts/part_kinds.h"
#include "peersync/remote/bucket_list.h"
#include "peersync/remote/object_writer.h"
#include "peersync/remote/write_order.h"

namespace xlfs::remote {
namespace {

constexpr size_t kWritesAtOnce = 16;
constexpr size_t kMaxSegmentBytes = 255;
// S3 reports neither its capacity nor its usage, so these stand in.
constexpr uint64_t kNominalBytes = kGiB * kMiB;
constexpr uint64_t kNominalFiles = uint64_t{1} << 31;
constexpr auto kStatusPatience = 1s;

ObjectWriter::Expectation expectation_in(const Metadata& system) {
  const auto found = system.find(kExpectedEtag);
  return found == system.end() ? std::nullopt : std::optional(found->second);
}

bool is_refusal(const Error& error) {
  return error.is(ErrorCode::kAccessDenied, ErrorCode::kNotPermitted, ErrorCode::kInvalidName,
                  ErrorCode::kInvalidArgument);
}

bool can_be_a_name(std::string_view name) {
  return !name.empty() && name != "." && name != ".." && name.size() <= kMaxSegmentBytes &&
         name.find('\0') == std::string_view::npos;
}

class S3Store final : public RemoteStore {
 public:
  S3Store(StoreOptions options, StateDirectory& state, std::unique_ptr<StagedParts> staged,
          ClientCache& cache, const Clock& clock, const Logger& logger)
      : freshness_(options.freshness),
        state_(state),
        clock_(clock),
        logger_(logger),
        staged_(std::move(staged)),
        client_(std::move(options.client), clock, logger),
        buckets_(client_, options.bucket, freshness_),
        names_(client_, cache, freshness_),
        blocks_(client_, cache),
        objects_(blocks_, *staged_, logger),
        writer_(client_, names_, objects_, state.drive(), clock, logger) {}

  Result<std::vector<BucketInfo>> buckets() override { return buckets_.all(); }

  Result<BucketInfo> bucket(std::string_view name) override {
    for (BucketInfo& one : XLFS_TRY(buckets_.all())) {
      if (one.name == name) return std::move(one);
    }
    return Error(ErrorCode::kNoSuchBucket, "there is no bucket ", name);
  }

  Result<ObjectVersion> stat(std::string_view bucket, std::string_view key) override {
    const Location found = XLFS_TRY(require(bucket, key));
    return version_of(found.key, *found.object);
  }

  Result<std::shared_ptr<const OpenVersion>> open(std::string_view bucket,
                                                  std::string_view key) override {
    const Location found = XLFS_TRY(require(bucket, key));
    OpenVersion opened{found.bucket, std::string(key), version_of(found.key, *found.object),
                       objects_.parts_of(found)};
    for (const PartPtr& part : opened.parts) {
      const auto number = static_cast<uint32_t>(opened.version.parts.size() + 1);
      opened.version.parts.push_back({number, part->size_bytes(), part->id()});
    }
    return std::make_shared<const OpenVersion>(std::move(opened));
  }

  Result<std::vector<std::string>> child_names(std::string_view bucket,
                                               std::string_view prefix) override {
    std::vector<std::string> names = XLFS_TRY(names_.names(bucket, prefix));
    for (size_t i = 0, listed = names.size(); i < listed; ++i) {
      if (names[i].ends_with('/')) {
        names[i].pop_back();
      } else if (names[i].ends_with(kRcloneLinkSuffix)) {
        names.push_back(names[i].substr(0, names[i].size() - kRcloneLinkSuffix.size()));
      }
    }
    std::erase_if(names, [](const std::string& name) { return !can_be_a_name(name); });
    std::ranges::sort(names);
    names.erase(std::unique(names.begin(), names.end()), names.end());
    return names;
  }

  Result<Child> child(std::string_view bucket, std::string_view prefix,
                      std::string_view name) override {
    // check_write() will need to know whether the bucket keeps versions, and may do no I/O.
    if (writer_.ignores_conditions()) XLFS_TRY(writer_.learn_versioning(std::string(bucket)));
    const std::string key = concat(prefix, name);
    const std::string marker_key = key + '/';
    Child child;
    if (!can_be_a_name(name) || !check_fits(key, {}, {})) return child;
    NameCache::DirectoryFacts directory;
    if (marker_key == keys::kBucketMarker) {
      auto marker = names_.object(bucket, marker_key);
      if (marker || !is_refusal(marker.error())) directory.marker = XLFS_TRY(marker);
      directory.exists = directory.marker != nullptr;
    } else {
      if (const Location file = XLFS_TRY(locate(bucket, key)); file.object) {
        child.object = version_of(file.key, *file.object);
      }
      if (check_fits(marker_key, {}, {}))
        directory = XLFS_TRY(names_.directory(bucket, marker_key));
    }
    child.is_directory = directory.exists;
    if (directory.marker) child.marker = version_of(marker_key, *directory.marker);
    return child;
  }

  Result<std::unique_ptr<PartWriter>> stage(const StageOptions& options) override {
    return staged_->stage(options.settling);
  }
  PartPtr hold(std::string bytes, std::optional<PartId> id) override {
    return std::make_shared<MemoryPart>(std::make_shared<const std::string>(std::move(bytes)),
                                        id.value_or(PartId{Uuid::random()}));
  }
  PartPtr zeros(uint64_t size_bytes) override { return std::make_shared<ZeroPart>(size_bytes); }

  Result<PartPtr> restage(const PartPtr& part) override {
    if (!part->reference().empty()) return part;
    const auto writer = XLFS_TRY(staged_->stage(false));
    std::string block;
    for (uint64_t at = 0; at < part->size_bytes(); at += block.size()) {
      block.resize(std::min(kBlockBytes, part->size_bytes() - at));
      XLFS_TRY(part->read(at, block));
      XLFS_TRY(writer->append(block));
    }
    return writer->finish();
  }

  Result<void> flush_parts(std::span<const PartPtr> parts) override {
    return staged_->flush(parts);
  }

  Result<CommittedBatch> commit(Batch batch) override {
    const auto waves = waves_of(batch.operations);
    const std::vector<Operation>& operations = batch.operations;
    CommittedBatch done{.writer = batch.writer, .committed_at = clock_.now(), .cut = batch.cut};
    done.changes.resize(operations.size());
    const auto apply_at = [&](size_t i) -> Result<void> {
      done.changes[i] =
          XLFS_TRY(std::visit([this](const auto& one) { return apply(one); }, operations[i]));
      return {};
    };
    {
      const std::lock_guard lock(commits_mutex_);
      if (commits_running_ == 0) XLFS_TRY(writer_.clear_leftovers());
      ++commits_running_;
      done.id = BatchId{++last_batch_};
    }
    Result<void> applied;
    for (const std::vector<size_t>& wave : waves) {
      applied = run_in_parallel(
          wave.size(), kWritesAtOnce, [&](size_t i) { return apply_at(wave[i]); }, is_outage);
      if (!applied) break;
    }
    --commits_running_;
    XLFS_TRY(applied);
    return done;
  }

  Result<void> check_write(const WriteIntent& intent) override {
    const bool is_file = !intent.key.empty() && !intent.key.ends_with('/');
    if (const ObjectPtr old = is_file && writer_.ignores_conditions()
                                  ? names_.last_known(intent.bucket, intent.key)
                                  : nullptr) {
      XLFS_TRY(writer_.check_replaceable(intent.bucket, *old));
    }
    return {};
  }

  Result<void> check_room(uint64_t bytes, uint64_t files) override {
    XLFS_TRY(state_.check_online());
    return bytes == 0 && files == 0 ? Result<void>() : staged_->check_room(bytes);
  }
  Result<Capacity> capacity() override {
    return Capacity{kNominalBytes, kNominalBytes, kNominalFiles, kNominalFiles};
  }

  Result<std::unique_ptr<RecordLog>> open_journal() override { return state_.open_journal(); }

  Result<PartPtr> recover_part(std::string_view reference, bool flushed) override {
    return staged_->recover(reference, flushed);
  }
  void discard_unrecovered_parts() override { staged_->discard_unrecovered(); }
  void preserve_staged_parts() override { staged_->preserve(); }

  std::chrono::milliseconds freshness() const override { return freshness_; }
  bool takes_patches() const override { return client_.takes_patches(); }

  Result<void> refresh(std::string_view bucket, std::string_view key, Next next) override {
    const ObjectPtr known = names_.last_known(bucket, key);
    if (const std::string link = concat(key, kRcloneLinkSuffix);
        !known && names_.last_known(bucket, link)) {
      XLFS_TRY(names_.head(bucket, link));
    }
    if (next == Next::kRead && known && known->size_bytes > 0 &&
        !blocks_.has_first_block({std::string(bucket), std::string(key), known})) {
      const SteadyTime asked = steady_now();
      const Result<ObjectPtr> current = blocks_.fetch_current(bucket, key);
      if (current) {
        names_.learn(bucket, key, *current, asked);
        return {};
      }
      if (is_outage(current.error())) return current.error();
    }
    XLFS_TRY(names_.head(bucket, key));
    return {};
  }

  Result<void> recover() override {
    const std::lock_guard lock(commits_mutex_);
    return commits_running_ == 0 ? writer_.clear_leftovers() : Result<void>();
  }

  Result<Metadata> all_fields(std::string_view bucket, std::string_view key) override {
    return writer_.all_fields(bucket, key);
  }

  Result<void> check_fits(std::string_view key, const Metadata& user,
                          const Metadata& system) const override {
    return check_fits_s3(key, user, system);
  }

  ClientStatus status() override {
    if (client_.status().offline_since) {
      const Interruption limit(
          [end = steady_now() + kStatusPatience] { return steady_now() > end; });
      std::ignore = buckets_.check();
    }
    return client_.status();
  }
  Result<DriveSpace> state_space() override { return staged_->space(); }

 private:
  // Finds the object for a key, which may be rclone's form of a symlink. The object may be null.
  Result<Location> locate(std::string_view bucket, std::string_view key) {
    Location own{std::string(bucket), std::string(key)};
    own.object = XLFS_TRY(names_.object(bucket, key));
    if (own.object && is_rclone_link(key, *own.object)) {
      const std::string_view shown = key.substr(0, key.size() - kRcloneLinkSuffix.size());
      const bool is_shown =
          !shown.empty() && !shown.ends_with('/') && !XLFS_TRY(names_.object(bucket, shown));
      if (is_shown) own.object = nullptr;
      return own;
    }
    Location link{own.bucket, concat(key, kRcloneLinkSuffix)};
    const size_t name_bytes = link.key.size() - link.key.rfind('/') - 1;
    if (own.object || key.ends_with('/') || name_bytes > kMaxSegmentBytes ||
        !check_fits(link.key, {}, {})) {
      return own;
    }
    link.object = XLFS_TRY(names_.object(bucket, link.key));
    return link.object && is_rclone_link(link.key, *link.object) ? link : own;
  }

  Result<Location> require(std::string_view bucket, std::string_view key) {
    Location found = XLFS_TRY(locate(bucket, key));
    if (found.object) return found;
    return Error(ErrorCode::kNotFound, "there is no ", bucket, '/', key);
  }

  // The key of the object that a write to `key` replaces, which differs for an rclone symlink.
  Result<std::string> stored_key(const std::string& bucket, const std::string& key,
                                 const ObjectWriter::Expectation& expected) {
    if (!expected || expected->empty() || names_.last_known(bucket, key)) return key;
    return XLFS_TRY(locate(bucket, key)).key;
  }

  Result<Change> apply(const PutVersion& put) {
    const ObjectWriter::Expectation expected = expectation_in(put.system);
    const std::string old_key = XLFS_TRY(stored_key(put.bucket, put.key, expected));
    Result<ObjectPtr> written = writer_.put(put, old_key == put.key ? expected : "");
    // Drop the change, or no sync could succeed, since each new file changes the root's times.
    if (!written && put.key == keys::kBucketMarker && is_refusal(written.error())) {
      if (!has_warned_of_root_.exchange(true)) {
        logger_.warn("the mode, owner and times of a bucket's root are not kept: ",
                     written.error().message);
      }
      return Change{Change::Kind::kVersionAdded, put.bucket, put.key};
    }
    const ObjectPtr stored = XLFS_TRY(written);
    if (old_key != put.key) XLFS_TRY(writer_.remove(put.bucket, old_key, expected));
    return Change{.kind = Change::Kind::kVersionAdded,
                  .bucket = put.bucket,
                  .key = put.key,
                  .stamp = stored->modified,
                  .size_bytes = stored->size_bytes,
                  .etag = stored->etag};
  }

  Result<Change> apply(const DeleteKey& deletion) {
    const ObjectWriter::Expectation expected = expectation_in(deletion.system);
    const std::string key = XLFS_TRY(stored_key(deletion.bucket, deletion.key, expected));
    XLFS_TRY(writer_.remove(deletion.bucket, key, expected));
    return Change{Change::Kind::kVersionRemoved, deletion.bucket, deletion.key};
  }

  Result<Change> apply(const MakeBucket& make) {
    XLFS_TRY(buckets_.make(make.bucket));
    return Change{Change::Kind::kBucketMade, make.bucket};
  }

  Result<Change> apply(const RemoveBucket& removal) {
    XLFS_TRY(buckets_.remove(removal.bucket));
    names_.note_removed(removal.bucket, keys::kBucketMarker);
    return Change{Change::Kind::kBucketRemoved, removal.bucket};
  }

  template <typename Other>
  Result<Change> apply(const Other&) {
    return Error(ErrorCode::kUnsupported,
                 "a mount of a remote store has no versions or bucket settings");
  }

  const std::chrono::milliseconds freshness_;
  StateDirectory& state_;
  const Clock& clock_;
  const Logger& logger_;
  std::atomic<bool> has_warned_of_root_ = false;

  const std::unique_ptr<StagedParts> staged_;
  S3Client client_;
  BucketList buckets_;
  NameCache names_;
  BlockReader blocks_;
  OpenObjects objects_;
  ObjectWriter writer_;

  // Held to start a commit.
  std::mutex commits_mutex_;
  std::atomic<int> commits_running_ = 0;
  uint64_t last_batch_ = 0;
};

}  // namespace

Result<bool> RemoteStore::check_access(const StoreOptions& options, const Clock& clock,
                                       const Logger& logger) {
  S3Client client(options.client, clock, logger);
  BucketList buckets(client, options.bucket, {});
  const Result<void> checked = buckets.check();
  if (checked) return false;
  if (!checked.is(ErrorCode::kNoSuchBucket)) return checked.error();
  const Result<void> made = options.makes_bucket ? buckets.make(options.bucket) : checked;
  if (made || made.is(ErrorCode::kExists)) return made.ok();
  return Error(ErrorCode::kNoSuchBucket, "the store has no bucket ", options.bucket,
               options.makes_bucket
                   ? ", and it cannot be made: " + made.error().message
                   : "; check the name. Only a writable mount with bucket= makes one");
}

Result<std::unique_ptr<RemoteStore>> RemoteStore::open(StoreOptions options, StateDirectory& state,
                                                       ClientCache& cache, const Clock& clock,
                                                       const Logger& logger) {
  return std::make_unique<S3Store>(
      std::move(options), state, XLFS_TRY(StagedParts::open(state.drive())), cache, clock, logger);
}

}  // namespace xlfs::remote
