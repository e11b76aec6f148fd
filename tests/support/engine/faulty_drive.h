#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>

#include "engine/drive/drive.h"
#include "tests/support/engine/memory_tree.h"

namespace xlfs {

// What several drives draw on. Each call that changes or flushes a drive is a write point.
// Thread-safe.
class PowerSupply {
 public:
  // Lets this many more write points pass. From the next one on, every call to a drive fails.
  void fail_after(uint64_t write_points) { fails_at_ = passed_ + write_points; }
  void fail_now() { failed_ = true; }
  void restore();
  bool has_failed() const { return failed_; }
  // How many have passed so far.
  uint64_t write_points() const { return passed_; }

  // For drives: false if the power is gone.
  bool pass_write_point();

 private:
  std::atomic<uint64_t> passed_ = 0;
  std::atomic<uint64_t> fails_at_ = UINT64_MAX;
  std::atomic<bool> failed_ = false;
};

// A drive in memory that fails on demand. Thread-safe.
class FaultyDrive final : public Drive {
 public:
  enum class Call { kRead, kWrite, kSync };
  // Gives the errno with which a call is to fail, or 0.
  using Fault = std::function<int(Call, const std::string& path)>;

  explicit FaultyDrive(std::string name,
                       std::shared_ptr<PowerSupply> power = std::make_shared<PowerSupply>());

  // Faults. An empty one ends them.
  void set_fault(Fault fault);
  void fail_all(Call call);
  void limit(uint64_t total_bytes, uint64_t total_inodes);
  // Sets the limits to what is in use now, as if something else had taken the rest.
  void fill_bytes();
  void fill_inodes();
  void limit_links(uint64_t links);
  // From now on no read can be answered from memory.
  void forget_cache() { is_cold_ = true; }
  // Calls block until hang(false).
  void hang(bool hung = true);
  // As if unplugged, until vanish(false).
  void vanish(bool gone = true);
  // Drops or tears what was not flushed.
  void cut_power(uint64_t seed);
  // Puts another disk in its place: an empty one, or one that has what snapshot() gave.
  void replace(const MemoryTree& contents = {});
  MemoryTree snapshot();
  void set_mountpoint(bool is_mountpoint) { is_mountpoint_ = is_mountpoint; }

  // Tampering and looking, past all faults. A missing path stops the test.
  void flip_bit(const std::string& path, uint64_t offset);
  void erase(const std::string& path);
  std::string contents(const std::string& path);
  // The paths of all files below a directory, which may be missing.
  std::vector<std::string> files(const std::string& directory = "");
  // The path of the first file of that name below a directory.
  std::string file_named(const std::string& directory, std::string_view name);
  uint64_t used_bytes();
  uint64_t bytes_read_direct() const { return bytes_read_direct_; }

  const std::string& name() const override { return name_; }
  Result<std::string> attach(bool create) override;
  Result<void> check_attached() override;
  bool is_mountpoint() override { return is_mountpoint_; }
  Result<void> lock(std::chrono::milliseconds) override { return {}; }
  void announce_closing() override {}
  void unlock() override {}
  Result<size_t> read(const std::string& path, uint64_t offset,
                      std::span<const std::span<char>> buffers, Wait wait) override;
  Result<size_t> read_direct(const std::string& path, uint64_t offset,
                             std::span<char> buffer) override;
  Result<FileStatus> stat(const std::string& path, Wait wait) override;
  Result<std::vector<DirectoryEntry>> list(const std::string& path) override;
  Result<DriveSpace> space() override;
  Result<std::unique_ptr<DriveFile>> open(const std::string& path, Open how) override;
  Result<void> make_directory(const std::string& path) override;
  Result<void> link(const std::string& from, const std::string& to) override;
  Result<void> rename(const std::string& from, const std::string& to) override;
  Result<void> remove_file(const std::string& path) override;
  Result<void> remove_directory(const std::string& path) override;
  Result<void> sync(const std::string& path) override;
  Result<void> sync_all() override;

 private:
  class File;
  using Lock = std::unique_lock<std::mutex>;

  // Every call starts here.
  Result<Lock> enter(Call call, const std::string& path, Wait wait = Wait::kAllowed);
  Error failure(int error_number, const std::string& path) const;
  // The name in its directory, with the node if it has one.
  Result<MemoryTree::Edit> locate(const std::string& path) const;
  Result<MemoryTree::NodePtr> find(const std::string& path) const;
  Result<MemoryTree::NodePtr> create(MemoryTree::Edit place, bool is_directory);

  const std::string name_;
  const std::shared_ptr<PowerSupply> power_;
  std::atomic<bool> is_mountpoint_ = false;
  std::atomic<bool> is_cold_ = false;
  std::atomic<uint64_t> bytes_read_direct_ = 0;

  std::mutex mutex_;
  std::condition_variable released_;
  MemoryTree tree_;
  Fault fault_;
  uint64_t total_bytes_ = uint64_t{1} << 40;
  uint64_t total_inodes_ = uint64_t{1} << 24;
  uint64_t max_links_ = 65000;
  bool hung_ = false;
  bool gone_ = false;
  // Counts the disks that have been in this place.
  uint64_t disk_ = 1;
  uint64_t attached_disk_ = 1;
};

}  // namespace xlfs
