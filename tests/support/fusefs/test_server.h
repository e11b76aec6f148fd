#pragma once

#include <random>

#include "engine/api/shared_store.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {

// Drives that promise no more than a SharedStore does: a batch is taken one operation at a time, in
// any order, and may break off. A test plays the other hosts through the TestStore. For one thread
// that commits.
class TestServer final : public SharedStore {
 public:
  static constexpr size_t kMaxKeyBytes = 1024;
  static constexpr size_t kMaxMetadataBytes = 2048;

  TestServer(TestStore& drives, uint64_t seed)
      : drives_(drives), random_(seed), takes_patches_(seed % 2 == 0) {}

  void set_reachable(bool reachable) { reachable_ = reachable; }
  // The next batch breaks off at some point, perhaps after its last operation.
  void break_next_batch(bool breaks = true) { breaks_ = breaks; }
  // check_room() refuses until a batch has been committed.
  void fill_state_disk() { is_full_ = true; }

  std::chrono::milliseconds freshness() const override { return std::chrono::seconds(1); }
  Result<void> refresh(std::string_view, std::string_view, Next) override { return reach(); }
  bool takes_patches() const override { return takes_patches_; }
  Result<void> recover() override { return {}; }
  Result<Metadata> all_fields(std::string_view bucket, std::string_view key) override {
    const auto version = stat(bucket, key);
    return version ? version->user : Metadata();
  }
  Result<void> check_copyable(std::string_view, std::string_view) override { return {}; }
  DirectoryMover* mover() override { return nullptr; }
  SharedPast* past() override { return nullptr; }
  Result<void> check_fits(std::string_view key, const Metadata& user,
                          const Metadata& system) const override;

  Result<CommittedBatch> commit(Batch batch) override;
  Result<void> check_room(uint64_t bytes, uint64_t files) override;

  Result<ObjectVersion> stat(std::string_view bucket, std::string_view key) override {
    XLFS_TRY(reach());
    return drives_->stat(bucket, key);
  }
  Result<std::shared_ptr<const OpenVersion>> open(std::string_view bucket,
                                                  std::string_view key) override {
    XLFS_TRY(reach());
    return drives_->open(bucket, key);
  }
  Result<std::vector<std::string>> child_names(std::string_view bucket,
                                               std::string_view prefix) override {
    XLFS_TRY(reach());
    return drives_->child_names(bucket, prefix);
  }
  Result<Child> child(std::string_view bucket, std::string_view prefix,
                      std::string_view name) override {
    XLFS_TRY(reach());
    return drives_->child(bucket, prefix, name);
  }

  // The rest are the drives' own.
  Result<std::vector<BucketInfo>> buckets() override { return drives_->buckets(); }
  Result<BucketInfo> bucket(std::string_view name) override { return drives_->bucket(name); }
  Result<std::unique_ptr<PartWriter>> stage(const StageOptions& options) override {
    return drives_->stage(options);
  }
  PartPtr hold(std::string bytes, std::optional<PartId> id) override {
    return drives_->hold(std::move(bytes), id);
  }
  PartPtr zeros(uint64_t size_bytes) override { return drives_->zeros(size_bytes); }
  Result<PartPtr> restage(const PartPtr& part) override { return drives_->restage(part); }
  Result<void> flush_parts(std::span<const PartPtr> parts) override {
    return drives_->flush_parts(parts);
  }
  Result<void> check_write(const WriteIntent&) override { return {}; }
  Result<Capacity> capacity() override { return drives_->capacity(); }
  Result<std::unique_ptr<RecordLog>> open_journal() override { return drives_->open_journal(); }
  Result<PartPtr> recover_part(std::string_view reference, bool flushed) override {
    return drives_->recover_part(reference, flushed);
  }
  void discard_unrecovered_parts() override { drives_->discard_unrecovered_parts(); }
  void preserve_staged_parts() override { drives_->preserve_staged_parts(); }

 private:
  Result<void> reach() const;
  Result<Change> apply(Operation operation);

  TestStore& drives_;
  std::mt19937_64 random_;
  const bool takes_patches_;
  std::atomic<bool> reachable_ = true;
  bool breaks_ = false;
  bool is_full_ = false;
};

}  // namespace xlfs
