#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/result.h"

namespace xlfs {

// The offset, address and size of a direct read or write are multiples of this.
constexpr size_t kDirectAlignment = 4096;

constexpr uint64_t align_for_direct(uint64_t bytes) {
  return (bytes + kDirectAlignment - 1) / kDirectAlignment * kDirectAlignment;
}

// A file open for writing. For one thread at a time.
class DriveFile {
 public:
  virtual ~DriveFile() = default;
  // Writes all of `pieces`, one after the other.
  virtual Result<void> write(uint64_t offset, std::span<const std::string_view> pieces) = 0;
  // As write(), but bypasses the kernel's cache where that is possible.
  virtual Result<void> write_direct(uint64_t offset, std::string_view bytes) = 0;
  virtual Result<void> truncate(uint64_t size_bytes) = 0;
  // Claims space for this many bytes.
  virtual Result<void> allocate(uint64_t size_bytes) = 0;
  // Makes the bytes durable, but not the file's name.
  virtual Result<void> sync() = 0;
};

struct FileStatus {
  bool is_directory = false;
  uint64_t size_bytes = 0;
  uint64_t links = 0;
  uint64_t inode = 0;
  int64_t modified_ns = 0;
};

struct DirectoryEntry {
  std::string name;
  bool is_directory = false;
};

struct DriveSpace {
  uint64_t total_bytes = 0;
  uint64_t free_bytes = 0;
  // Both 0 where the file system sets no limit.
  uint64_t total_files = 0;
  uint64_t free_files = 0;
  // Equal for drives that share their space.
  uint64_t file_system = 0;
};

// The files of one drive: the seam through which tests inject faults. Thread-safe.
//
// Paths are relative to the drive and of any length; "" is its root. Nothing is durable until it is
// synced. A rename is atomic under power loss too.
class Drive {
 public:
  // kNever answers from memory or fails with kBusy, so it returns even if the disk hangs.
  enum class Wait { kAllowed, kNever };
  enum class Open { kExisting, kCreate };

  virtual ~Drive() = default;

  // The drive's name as the user gave it.
  virtual const std::string& name() const = 0;
  // Opens the directory that now has the drive's name, and gives a text that identifies it. This
  // must come before the other calls. With `create`, a missing directory is made.
  virtual Result<std::string> attach(bool create) = 0;
  // Whether the name still leads to the attached directory.
  virtual Result<void> check_attached() = 0;
  virtual bool is_mountpoint() = 0;

  // Keeps other daemons off the drive until unlock(), and writes nothing. Fails with kBusy if
  // another daemon has the drive. If that daemon is exiting, waits up to `patience` first.
  virtual Result<void> lock(std::chrono::milliseconds patience) = 0;
  // Tells daemons that wait for the lock that it is worth waiting.
  virtual void announce_closing() = 0;
  virtual void unlock() = 0;

  // Fills `buffers` in order, and gives less than their size only at the end of the file.
  virtual Result<size_t> read(const std::string& path, uint64_t offset,
                              std::span<const std::span<char>> buffers, Wait wait) = 0;
  // As read(), but bypasses the kernel's cache where that is possible.
  virtual Result<size_t> read_direct(const std::string& path, uint64_t offset,
                                     std::span<char> buffer) = 0;
  virtual Result<FileStatus> stat(const std::string& path, Wait wait) = 0;
  virtual Result<std::vector<DirectoryEntry>> list(const std::string& path) = 0;
  virtual Result<DriveSpace> space() = 0;

  // kCreate empties a file that is there.
  virtual Result<std::unique_ptr<DriveFile>> open(const std::string& path, Open how) = 0;
  virtual Result<void> make_directory(const std::string& path) = 0;
  virtual Result<void> link(const std::string& from, const std::string& to) = 0;
  virtual Result<void> rename(const std::string& from, const std::string& to) = 0;
  virtual Result<void> remove_file(const std::string& path) = 0;
  virtual Result<void> remove_directory(const std::string& path) = 0;

  // Makes a file's bytes, or a directory's entries, durable.
  virtual Result<void> sync(const std::string& path) = 0;
  virtual Result<void> sync_all() = 0;
};

}  // namespace xlfs
