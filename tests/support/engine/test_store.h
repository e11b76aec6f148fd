#pragma once

#include "engine/store/local_store.h"
#include "tests/support/engine/faulty_drive.h"

namespace xlfs {

// Bytes that depend only on `seed`, and do not repeat.
std::string pattern_bytes(size_t size_bytes, uint64_t seed);
Result<std::string> read_all(const OpenVersion& version);

// A master key whose secret depends only on `seed`.
MasterKey test_key(uint64_t seed = 1, std::string id = "key");

// The wall clock, plus what a test adds.
class TestClock final : public Clock {
 public:
  Timestamp now() const override { return Clock::now() + std::chrono::nanoseconds(offset_ns_); }
  void advance(std::chrono::nanoseconds time) { offset_ns_ += time.count(); }

 private:
  std::atomic<int64_t> offset_ns_ = 0;
};

struct TestStoreOptions {
  int drives = 4;
  std::optional<int> parity;
  // Without it nothing happens between calls, so a run is repeatable; maintain() does the upkeep.
  bool background = false;
  // Decides what power cuts drop.
  uint64_t seed = 1;
  bool ballast = false;
  // The store has test_key(), and make_bucket() makes buckets that encrypt.
  bool encrypts = false;
  std::optional<std::chrono::nanoseconds> history;
};

// A LocalStore on drives in memory. Whatever holds the store's parts or journal must be gone before
// the store is stopped, killed or cut off. Set XLFS_TEST_LOG to see the store's log.
class TestStore {
 public:
  // Starts the store.
  explicit TestStore(const TestStoreOptions& options = {});

  LocalStore& store();
  LocalStore* operator->() { return &store(); }
  // The drives of added pools follow those that the store began with.
  FaultyDrive& drive(int index) { return *drives_.at(index); }
  // Those that the store is started on.
  std::vector<std::shared_ptr<Drive>> drives() const {
    return {drives_.begin() + source_.first, drives_.begin() + source_.second};
  }
  void set_source(int first, int end) { source_ = {first, end}; }
  // Gives the names of some more drives, which are empty.
  std::vector<std::string> make_drives(int count);
  // Adds them as a pool, and restarts the store.
  void add_pool(int drives, std::optional<int> parity = {});
  PowerSupply& power() { return *power_; }
  TestClock& clock() { return clock_; }
  const Logger& logger() const { return logger_; }
  // Whether any file on any drive has these bytes.
  bool drives_hold(std::string_view bytes);
  // For the next start.
  LocalStoreOptions& options() { return options_; }

  // Each of these three does nothing to a store that is not running.
  void stop();
  // kill -9: nothing more is written, and what was written stays.
  void kill();
  // As kill(), and what was not flushed is dropped or torn. Power is back afterwards.
  void cut_power();
  void lose_drives(const std::vector<int>& indexes);
  Result<void> start();
  // Stops the store if it runs, and starts it. A failure stops the test.
  void restart();

  // Shorthands for one-operation batches of a client.
  Result<CommittedBatch> commit(Operation operation);
  void make_bucket(const std::string& bucket, Versioning versioning = Versioning::kOff);
  Result<CommittedBatch> set(const std::string& bucket, std::string_view setting,
                             std::string document);
  // Stages more than a block, and holds less.
  Result<PartPtr> part(std::string_view bytes);
  PutVersion put_of(const std::string& bucket, const std::string& key, std::vector<PartPtr> parts);
  Result<Change> put(const std::string& bucket, const std::string& key, std::string_view bytes);
  Result<Change> erase(const std::string& bucket, const std::string& key);
  // kNotFound for a delete marker too.
  Result<std::string> get(const std::string& bucket, const std::string& key,
                          std::optional<VersionId> id = {});

 private:
  const bool encrypts_;
  TestClock clock_;
  Logger logger_;
  LocalStoreOptions options_;
  std::mt19937_64 random_;
  std::shared_ptr<PowerSupply> power_ = std::make_shared<PowerSupply>();
  std::vector<std::shared_ptr<FaultyDrive>> drives_;
  std::pair<int, int> source_;
  std::unique_ptr<LocalStore> store_;
};

// Every version's bytes, by bucket, key and age.
using Contents = std::map<std::string, std::string>;
Contents contents_of(TestStore& site);

}  // namespace xlfs
