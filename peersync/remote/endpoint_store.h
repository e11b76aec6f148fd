#pragma once

#include "engine/base/interruption.h"
#include "peersync/remote/bucket_list.h"
#include "peersync/remote/object_writer.h"
#include "peersync/remote/remote_store.h"

namespace xlfs::remote {

// What the stores for a plain S3 server and for an xlfs site have in common: lookups, reading, the
// state directory, and buckets. They differ mainly in how they commit a batch. Thread-safe.
class EndpointStore : public RemoteStore {
 public:
  // The references must outlive the store.
  struct Ingredients {
    StoreOptions options;
    StateDirectory& state;
    std::unique_ptr<StagedParts> staged;
    ClientCache& cache;
    const Clock& clock;
    const Logger& logger;
  };

  Result<std::vector<BucketInfo>> buckets() override { return buckets_.all(); }
  Result<BucketInfo> bucket(std::string_view name) override;
  Result<ObjectVersion> stat(std::string_view bucket, std::string_view key) override;
  Result<std::shared_ptr<const OpenVersion>> open(std::string_view bucket,
                                                  std::string_view key) override;
  Result<std::vector<std::string>> child_names(std::string_view bucket,
                                               std::string_view prefix) override;
  Result<Child> child(std::string_view bucket, std::string_view prefix,
                      std::string_view name) override;

  Result<std::unique_ptr<PartWriter>> stage(const StageOptions& options) override {
    return staged_->stage(options.settling);
  }
  PartPtr hold(std::string bytes, std::optional<PartId> id) override;
  PartPtr zeros(uint64_t size_bytes) override;
  Result<PartPtr> restage(const PartPtr& part) override;
  Result<void> flush_parts(std::span<const PartPtr> parts) override {
    return staged_->flush(parts);
  }
  Result<CommittedBatch> commit(Batch batch) override;
  // Only the store knows whether it would take a write.
  Result<void> check_write(const WriteIntent&) override { return {}; }
  Result<void> check_room(uint64_t bytes, uint64_t files) override;

  Result<std::unique_ptr<RecordLog>> open_journal() override { return state_.open_journal(); }
  Result<PartPtr> recover_part(std::string_view reference, bool flushed) override {
    return staged_->recover(reference, flushed);
  }
  void discard_unrecovered_parts() override { staged_->discard_unrecovered(); }
  void preserve_staged_parts() override { staged_->preserve(); }

  std::chrono::milliseconds freshness() const override { return freshness_; }
  bool takes_patches() const override { return client_.takes_patches(); }
  Result<void> refresh(std::string_view bucket, std::string_view key, Next next) override;
  Result<void> recover() override;
  Result<Metadata> all_fields(std::string_view bucket, std::string_view key) override {
    return writer_.all_fields(bucket, key);
  }
  Result<void> check_copyable(std::string_view bucket, std::string_view key) override;

  std::optional<Abilities> abilities() const override { return probe_.known(); }
  ClientStatus status() override;
  Result<DriveSpace> state_space() override { return staged_->space(); }

 protected:
  // This stands in where the store reports neither its capacity nor its usage.
  static constexpr Capacity kNominalCapacity{kGiB * kMiB, kGiB* kMiB, uint64_t{1} << 31,
                                             uint64_t{1} << 31};

  EndpointStore(Ingredients given, std::unique_ptr<Lister> (*make_lister)(S3Client&));

  // Makes the changes of a batch, and gives them in the order of its operations.
  virtual Result<std::vector<Change>> apply_all(std::vector<Operation> operations) = 0;
  // Is given the object that a GET, sent at `asked`, found in place of `known`. Returns whether
  // that settles what the key has. If not, the store is asked to describe it.
  virtual bool learn_from_read(const Location& known, const ObjectPtr& found, SteadyTime asked) = 0;
  // As child(), for a prefix at or below the mount's root.
  virtual Result<Child> read_child(std::string_view bucket, std::string_view prefix,
                                   std::string_view name);

  // As locate(), but fails with kNotFound if there is no object.
  Result<Location> require(std::string_view bucket, std::string_view key);
  // The key of the object that a write to `key` replaces, which differs for an rclone symlink.
  Result<std::string> stored_key(const std::string& bucket, const std::string& key,
                                 const ObjectWriter::Expectation& expected);
  // Applies an operation that is neither a put nor a deletion.
  Result<Change> change_bucket(const Operation& operation);
  // The key of the marker of the mount's root.
  std::string_view root_key() const;
  // Warns, once, that this marker cannot be written.
  void warn_of_root(std::string_view cause);

  static ObjectWriter::Expectation expectation_in(const Metadata& system);
  static Change added(const std::string& bucket, const std::string& key,
                      const RemoteObject& object);
  // Whether the store will go on refusing the request, however often it is sent.
  static bool is_refusal(const Error& error);
  // Ends the requests of this thread after a second, for the calls that must not hang in an outage.
  static Interruption impatience();

  const std::chrono::milliseconds freshness_;
  const std::chrono::milliseconds straggler_wait_;
  const std::string bucket_;
  const std::string prefix_;
  StateDirectory& state_;
  const Clock& clock_;
  const Logger& logger_;
  const std::unique_ptr<StagedParts> staged_;
  S3Client client_;
  BucketList buckets_;
  AbilityProbe probe_{client_};
  SteadyLister lister_;
  NameCache names_;
  BlockReader blocks_;
  OpenObjects objects_;
  // A site needs it too, to read tags and to clear away what a mount by plain S3 has left.
  ObjectWriter writer_;
  // Whether the last commit may have broken off, as it may have before this process started.
  std::atomic<bool> was_cut_off_ = true;

 private:
  // Finds the object for a key, which may be rclone's form of a symlink. The object may be null.
  Result<Location> locate(std::string_view bucket, std::string_view key);
  Result<std::optional<ObjectVersion>> root_marker(std::string_view bucket, std::string_view key);

  std::atomic<bool> has_warned_of_root_ = false;
  // By then no request is under way that this process or a crashed one has abandoned.
  std::atomic<SteadyTime> quiet_at_ = steady_now() + straggler_wait_;
  std::atomic<uint64_t> last_batch_ = 0;
};

std::unique_ptr<RemoteStore> make_plain_store(EndpointStore::Ingredients given);
// `open_move` is the move of a directory that the last run left open.
std::unique_ptr<RemoteStore> make_site_store(EndpointStore::Ingredients given,
                                             std::optional<DirectoryMove> open_move);

}  // namespace xlfs::remote
