#include "peersync/remote/remote_store.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/base/interruption.h"
#include "engine/parts/part_kinds.h"
#include "peersync/protocol/object_headers.h"
#include "peersync/remote/bucket_list.h"
#include "peersync/remote/object_writer.h"
#include "peersync/remote/remote_past.h"
#include "peersync/remote/site_lister.h"
#include "peersync/remote/site_mover.h"
#include "peersync/remote/site_writer.h"
#include "peersync/remote/state_reserve.h"
#include "peersync/remote/steady_lister.h"
#include "peersync/remote/write_order.h"

namespace xlfs::remote {
namespace {

constexpr size_t kWritesAtOnce = 32;
// S3 reports neither its capacity nor its usage, so these stand in.
constexpr uint64_t kNominalBytes = kGiB * kMiB;
constexpr uint64_t kNominalFiles = uint64_t{1} << 31;
constexpr auto kStatusPatience = 1s;
constexpr auto kSpaceLifetime = 1s;

ObjectWriter::Expectation expectation_in(const Metadata& system) {
  const auto found = system.find(kExpectedEtag);
  return found == system.end() ? std::nullopt : std::optional(found->second);
}

bool is_refusal(const Error& error) {
  return error.is(ErrorCode::kAccessDenied, ErrorCode::kNotPermitted, ErrorCode::kInvalidName,
                  ErrorCode::kInvalidArgument);
}

Interruption impatience() {
  return Interruption([end = steady_now() + kStatusPatience] { return steady_now() > end; });
}

// An object from the client cache has its class among its fields, but no other mark.
bool may_be_archived(const RemoteObject& object) {
  return object.is_archived ||
         is_archive_class(value_of(unpacked_fields(object), s3::kStorageClass));
}

class S3Store final : public RemoteStore {
 public:
  S3Store(StoreOptions options, StateDirectory& state, std::unique_ptr<StagedParts> staged,
          ClientCache& cache, const Clock& clock, const Logger& logger)
      : freshness_(options.freshness),
        straggler_wait_(options.straggler_wait),
        bucket_(options.bucket),
        prefix_(options.prefix),
        is_site_(options.is_site),
        state_(state),
        clock_(clock),
        logger_(logger),
        staged_(std::move(staged)),
        client_(std::move(options.client), clock, logger),
        buckets_(client_, options.bucket, freshness_),
        lister_(is_site_ ? std::unique_ptr<Lister>(std::make_unique<SiteLister>(client_))
                         : std::make_unique<S3Lister>(client_)),
        names_(lister_, cache, freshness_),
        blocks_(client_, cache),
        objects_(blocks_, *staged_, logger),
        writer_(client_, probe_, names_, objects_, state.drive(), clock, logger),
        past_((is_site_ ? make_site_past : make_versioned_past)(client_, lister_, objects_,
                                                                freshness_)) {}

  Result<void> start() {
    keep_reserve(state_.drive());
    mover_ = XLFS_TRY(SiteMover::open(client_, names_, objects_, state_.drive()));
    if (!is_site_ && mover_->open_move()) {
      return Error(ErrorCode::kUnsupported, state_.path(), " holds the rename of a directory that ",
                   "only an xlfs site can finish; mount with the URLs of xlfs sites alone");
    }
    objects_.set_move_wait([this](std::string_view bucket, std::string_view key) -> Result<void> {
      XLFS_TRY(mover_->locate(bucket, key));
      return {};
    });
    return {};
  }

  Result<std::vector<BucketInfo>> buckets() override { return buckets_.all(); }

  Result<BucketInfo> bucket(std::string_view name) override {
    for (BucketInfo& one : XLFS_TRY(buckets_.all())) {
      if (one.name == name) return std::move(one);
    }
    return Error(ErrorCode::kNoSuchBucket, "there is no bucket ", name);
  }

  Result<ObjectVersion> stat(std::string_view bucket, std::string_view key) override {
    return despite_moves(bucket, key, [&](std::string_view place) -> Result<ObjectVersion> {
      const Location found = XLFS_TRY(require(bucket, place));
      return version_of(found.key, *found.object);
    });
  }

  Result<std::shared_ptr<const OpenVersion>> open(std::string_view bucket,
                                                  std::string_view key) override {
    return despite_moves(bucket, key,
                         [&](std::string_view place) -> Result<std::shared_ptr<const OpenVersion>> {
                           return objects_.open(XLFS_TRY(require(bucket, place)), key);
                         });
  }

  Result<std::vector<std::string>> child_names(std::string_view bucket,
                                               std::string_view prefix) override {
    std::vector<std::string> names = XLFS_TRY(despite_moves(
        bucket, prefix, [&](std::string_view place) { return names_.names(bucket, place); }));
    for (size_t i = 0, listed = names.size(); i < listed; ++i) {
      if (names[i].ends_with(kRcloneLinkSuffix))
        names.push_back(names[i].substr(0, names[i].size() - kRcloneLinkSuffix.size()));
    }
    return segments_among(std::move(names));
  }

  Result<Child> child(std::string_view bucket, std::string_view prefix,
                      std::string_view name) override {
    if (!prefix.starts_with(prefix_)) {
      return child_above_root(bucket, concat(prefix, name, '/'));
    }
    return despite_moves(bucket, prefix,
                         [&](std::string_view place) { return read_child(bucket, place, name); });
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
    keep_reserve(state_.drive());
    Result<CommittedBatch> done =
        is_site_ ? commit_to_site(std::move(batch)) : commit_key_by_key(std::move(batch));
    was_cut_off_ = !done && is_outage(done.error());
    if (was_cut_off_) quiet_at_ = steady_now() + straggler_wait_;
    return done;
  }

  // Only the store knows whether it would take a write.
  Result<void> check_write(const WriteIntent&) override { return {}; }

  Result<void> check_room(uint64_t bytes, uint64_t files) override {
    XLFS_TRY(state_.check_online());
    return bytes == 0 && files == 0 ? Result<void>() : staged_->check_room(bytes);
  }
  // `df` must not hang in an outage, so it then shows the last answer.
  Result<Capacity> capacity() override {
    const std::lock_guard lock(space_mutex_);
    if (is_site_ && steady_now() > space_asked_at_ + kSpaceLifetime) {
      const Interruption limit = impatience();
      if (const auto space = ask_site_for_space(client_); space && *space) space_ = **space;
      space_asked_at_ = steady_now();
    }
    return space_;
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
    if (next == Next::kDecide && was_cut_off_ && client_.product() == Product::kMinio)
      lister_.suspect(bucket, key);
    return despite_moves(bucket, key,
                         [&](std::string_view place) { return ask_again(bucket, place, next); });
  }

  Result<void> recover() override {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(quiet_at_.load() - steady_now());
    if (left > 0ms) XLFS_TRY(pause_for(left));
    const std::lock_guard lock(commits_mutex_);
    return commits_running_ == 0 ? writer_.clear_leftovers() : Result<void>();
  }

  Result<Metadata> all_fields(std::string_view bucket, std::string_view key) override {
    return writer_.all_fields(bucket, key);
  }

  Result<void> check_fits(std::string_view key, const Metadata& user,
                          const Metadata& system) const override {
    if (!is_site_) return check_fits_s3(key, user, system);
    if (key.size() <= site_wire::kMaxKeyBytes) return {};
    return Error(ErrorCode::kNameTooLong,
                 "a path on a mount of a site's URL may have 16,000 bytes");
  }

  Result<void> check_copyable(std::string_view bucket, std::string_view key) override {
    std::vector<std::string> suspects;
    if (key.ends_with('/')) {
      suspects = XLFS_TRY(S3Lister(client_).archived_below(bucket, key));
    } else if (const ObjectPtr known = names_.last_known(bucket, key);
               known && may_be_archived(*known)) {
      suspects.emplace_back(key);
    }
    for (const std::string& suspect : suspects) {
      if (const ObjectPtr object = XLFS_TRY(names_.head(bucket, suspect));
          object && object->is_archived) {
        const Error refusal(ErrorCode::kNotPermitted, bucket, '/', suspect,
                            " is archived, so it can ",
                            "be neither renamed nor changed; have the store restore it first");
        logger_.warn(refusal.message);
        return refusal;
      }
    }
    return {};
  }

  DirectoryMover* mover() override { return is_site_ ? mover_.get() : nullptr; }
  SharedPast* past() override { return past_.get(); }

  Result<void> find_abilities() override {
    if (is_site_ || bucket_.empty()) return {};
    XLFS_TRY(probe_.find_out(bucket_, prefix_));
    return {};
  }
  std::optional<Abilities> abilities() const override { return probe_.known(); }

  ClientStatus status() override {
    if (client_.status().offline_since) {
      const Interruption limit = impatience();
      std::ignore = buckets_.check(prefix_);
    }
    return client_.status();
  }
  Result<DriveSpace> state_space() override { return staged_->space(); }

 private:
  Result<CommittedBatch> commit_key_by_key(Batch batch) {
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

  // Runs `read` on the key under which the site has `key` now.
  template <typename Read>
  auto despite_moves(std::string_view bucket, std::string_view key, const Read& read)
      -> decltype(read(key)) {
    for (;;) {
      const uint64_t moves = mover_->moves_begun();
      auto found = read(XLFS_TRY(mover_->locate(bucket, key)));
      if (mover_->moves_begun() == moves) return found;
    }
  }

  // The account may not be allowed to see these directories. The root is there even if it is empty.
  Result<Child> child_above_root(std::string_view bucket, const std::string& marker_key) {
    Child child{.is_directory = prefix_.starts_with(marker_key)};
    if (marker_key == prefix_) child.marker = XLFS_TRY(root_marker(bucket, marker_key));
    return child;
  }

  Result<std::optional<ObjectVersion>> root_marker(std::string_view bucket, std::string_view key) {
    auto found = names_.object(bucket, key);
    const ObjectPtr marker = !found && is_refusal(found.error()) ? nullptr : XLFS_TRY(found);
    return marker ? std::optional(version_of(key, *marker)) : std::nullopt;
  }

  Result<Child> read_child(std::string_view bucket, std::string_view prefix,
                           std::string_view name) {
    const std::string key = concat(prefix, name);
    const std::string marker_key = key + '/';
    Child child;
    if (marker_key == keys::kBucketMarker) {
      child.marker = XLFS_TRY(root_marker(bucket, marker_key));
      child.is_directory = child.marker.has_value();
      return child;
    }
    // A site can have a key that is too long to be asked for, which must not pass for absent.
    if (is_site_) XLFS_TRY(check_fits(marker_key, {}, {}));
    if (!can_be_a_name(name) || !check_fits(key, {}, {})) return child;
    if (const Location file = XLFS_TRY(locate(bucket, key)); file.object)
      child.object = version_of(file.key, *file.object);
    if (!check_fits(marker_key, {}, {})) return child;
    const NameCache::DirectoryFacts directory = XLFS_TRY(names_.directory(bucket, marker_key));
    child.is_directory = directory.exists;
    if (directory.marker) child.marker = version_of(marker_key, *directory.marker);
    return child;
  }

  Result<void> ask_again(std::string_view bucket, std::string_view key, Next next) {
    const ObjectPtr known = names_.last_known(bucket, key);
    if (const std::string link = concat(key, kRcloneLinkSuffix);
        !known && names_.last_known(bucket, link)) {
      XLFS_TRY(names_.head(bucket, link));
    }
    if (next == Next::kRead && known && known->size_bytes > 0 &&
        !blocks_.has_first_block({std::string(bucket), std::string(key), known})) {
      const SteadyTime asked = steady_now();
      const Result<ObjectPtr> current = blocks_.fetch_current(bucket, key);
      if (!current && is_outage(current.error())) return current.error();
      if (current && !is_site_) names_.learn(bucket, key, *current, asked);
      // A site's reply to a GET lacks some of the metadata, and can only confirm the bytes.
      if (current && (!is_site_ || (*current)->etag == known->etag)) return {};
    }
    XLFS_TRY(names_.head(bucket, key));
    return {};
  }

  // Gives each put and deletion that changes an rclone symlink the key that the link has.
  Result<void> aim_at_stored_keys(std::vector<Operation>& operations) {
    for (size_t i = 0, count = operations.size(); i < count; ++i) {
      if (auto* removal = std::get_if<DeleteKey>(&operations[i]))
        removal->key =
            XLFS_TRY(stored_key(removal->bucket, removal->key, expectation_in(removal->system)));
      auto* const put = std::get_if<PutVersion>(&operations[i]);
      if (put == nullptr) continue;
      std::string key = XLFS_TRY(stored_key(put->bucket, put->key, expectation_in(put->system)));
      DeleteKey link{put->bucket, std::move(key)};
      if (link.key == put->key) continue;
      set_value(link.system, kExpectedEtag,
                std::exchange(put->system[std::string(kExpectedEtag)], ""));
      operations.emplace_back(std::move(link));
    }
    return {};
  }

  Result<CommittedBatch> commit_to_site(Batch batch) {
    std::vector<Operation>& operations = batch.operations;
    CommittedBatch done{.writer = batch.writer, .committed_at = clock_.now(), .cut = batch.cut};
    done.id = BatchId{++last_batch_};
    XLFS_TRY(aim_at_stored_keys(operations));
    std::map<std::string, std::vector<const Operation*>> writes;
    for (Operation& operation : operations) {
      if (auto* put = std::get_if<PutVersion>(&operation)) {
        if (put->key == root_key()) set_value(put->system, kMayBeDropped, "1");
        writes[put->bucket].push_back(&operation);
        done.changes.push_back({Change::Kind::kVersionAdded, put->bucket, put->key});
      } else if (const auto* removal = std::get_if<DeleteKey>(&operation)) {
        writes[removal->bucket].push_back(&operation);
        done.changes.push_back({Change::Kind::kVersionRemoved, removal->bucket, removal->key});
      } else {
        done.changes.push_back(
            XLFS_TRY(std::visit([this](const auto& one) { return apply(one); }, operation)));
      }
    }
    for (const auto& [bucket, its_writes] : writes) {
      OpenObjects::Stored stored = XLFS_TRY(site_writer_.commit(bucket, its_writes));
      for (Change& change : done.changes) {
        if (change.bucket != bucket || change.kind != Change::Kind::kVersionAdded) continue;
        if (const ObjectPtr object = stored[change.key]) {
          change = added(bucket, change.key, *object);
        } else if (change.key == root_key()) {
          warn_of_root("this account may not write them");
        }
      }
    }
    return done;
  }

  static Change added(const std::string& bucket, const std::string& key,
                      const RemoteObject& object) {
    return {.kind = Change::Kind::kVersionAdded,
            .bucket = bucket,
            .key = key,
            .stamp = object.modified,
            .size_bytes = object.size_bytes,
            .etag = object.etag};
  }

  std::string_view root_key() const { return prefix_.empty() ? keys::kBucketMarker : prefix_; }

  void warn_of_root(std::string_view cause) {
    if (!has_warned_of_root_.exchange(true))
      logger_.warn("the mode, owner and times of a bucket's root are not kept: ", cause);
  }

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
    if (own.object || key.ends_with('/') || !can_be_a_name(last_segment_of(link.key)) ||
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
    const bool may_be_torn = lister_.may_be_torn(put.bucket, put.key) ||
                             lister_.may_be_torn(put.bucket, value_of(put.system, kContinuedKey));
    Result<ObjectPtr> written = nullptr;
    for (int left = may_be_torn ? SteadyLister::kTries : 1; left > 0; --left) {
      written = writer_.put(put, old_key == put.key ? expected : "");
      if (!written.is(ErrorCode::kPreconditionFailed) || !may_be_torn) break;
      const ObjectPtr now = XLFS_TRY(names_.head(put.bucket, put.key));
      if (now && expected && now->etag != *expected) break;
    }
    if (written) lister_.trust(put.bucket, put.key);
    // Drop the change, or no sync could succeed, since each new file changes the root's times.
    if (!written && put.key == root_key() && is_refusal(written.error())) {
      warn_of_root(written.error().message);
      return Change{Change::Kind::kVersionAdded, put.bucket, put.key};
    }
    const ObjectPtr stored = XLFS_TRY(written);
    if (old_key != put.key) XLFS_TRY(writer_.remove(put.bucket, old_key, expected));
    return added(put.bucket, put.key, *stored);
  }

  Result<Change> apply(const DeleteKey& deletion) {
    const ObjectWriter::Expectation expected = expectation_in(deletion.system);
    const std::string key = XLFS_TRY(stored_key(deletion.bucket, deletion.key, expected));
    for (int left = SteadyLister::kTries; left > 0; --left) {
      XLFS_TRY(writer_.remove(deletion.bucket, key, expected));
      if (!lister_.may_be_torn(deletion.bucket, key) ||
          !XLFS_TRY(names_.head(deletion.bucket, key)))
        break;
    }
    lister_.trust(deletion.bucket, key);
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
                 "a mount of a URL removes no versions and changes no bucket settings");
  }

  const std::chrono::milliseconds freshness_;
  const std::chrono::milliseconds straggler_wait_;
  const std::string bucket_;
  const std::string prefix_;
  const bool is_site_;
  StateDirectory& state_;
  const Clock& clock_;
  const Logger& logger_;
  std::atomic<bool> has_warned_of_root_ = false;

  const std::unique_ptr<StagedParts> staged_;
  S3Client client_;
  BucketList buckets_;
  AbilityProbe probe_{client_};
  SteadyLister lister_;
  NameCache names_;
  BlockReader blocks_;
  OpenObjects objects_;
  ObjectWriter writer_;
  SiteWriter site_writer_{client_, names_, objects_};
  std::unique_ptr<SiteMover> mover_;
  const std::unique_ptr<SharedPast> past_;

  std::mutex space_mutex_;
  Capacity space_{kNominalBytes, kNominalBytes, kNominalFiles, kNominalFiles};
  SteadyTime space_asked_at_ = SteadyTime::min();

  // Whether the last commit may have broken off, as it may have before this process started.
  std::atomic<bool> was_cut_off_ = true;
  // By then no request is under way that this process or a crashed one has abandoned.
  std::atomic<SteadyTime> quiet_at_ = steady_now() + straggler_wait_;
  // Held to start a commit.
  std::mutex commits_mutex_;
  std::atomic<int> commits_running_ = 0;
  std::atomic<uint64_t> last_batch_ = 0;
};

// Gives whether it made the bucket.
Result<bool> check_bucket(S3Client& client, const StoreOptions& options) {
  BucketList buckets(client, options.bucket, {});
  const Result<void> checked = buckets.check(options.prefix);
  if (checked) return false;
  if (!checked.is(ErrorCode::kNoSuchBucket)) return checked.error();
  const Result<void> made = options.makes_bucket ? buckets.make(options.bucket) : checked;
  if (made || made.is(ErrorCode::kExists)) return made.ok();
  return Error(ErrorCode::kNoSuchBucket, "the store has no bucket ", options.bucket,
               options.makes_bucket
                   ? ", and it cannot be made: " + made.error().message
                   : "; check the name. Only a writable mount with bucket= makes one");
}

}  // namespace

Result<RemoteStore::Findings> RemoteStore::check_access(const StoreOptions& options,
                                                        const Clock& clock, const Logger& logger) {
  S3Client client(options.client, clock, logger);
  Findings findings{XLFS_TRY(check_bucket(client, options))};
  // A group may have MinIO sites too. One that does not answer now is taken to be like the others.
  const Logger silent(Logger::Level::kOff);
  for (size_t i = 0; client.takes_patches() && i < options.client.endpoints.size(); ++i) {
    ClientOptions one = options.client;
    one.endpoints = {one.endpoints[i]};
    S3Client asker(std::move(one), clock, silent);
    const auto space = ask_site_for_space(asker);
    if (!space) continue;
    findings.is_site = space->has_value();
    if (!findings.is_site) break;
  }
  return findings;
}

Result<std::unique_ptr<RemoteStore>> RemoteStore::open(StoreOptions options, StateDirectory& state,
                                                       ClientCache& cache, const Clock& clock,
                                                       const Logger& logger) {
  auto store = std::make_unique<S3Store>(
      std::move(options), state, XLFS_TRY(StagedParts::open(state.drive())), cache, clock, logger);
  XLFS_TRY(store->start());
  return std::unique_ptr<RemoteStore>(std::move(store));
}

}  // namespace xlfs::remote
