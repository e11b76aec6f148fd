#include "engine/drive/posix_drive.h"

#include <dirent.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <filesystem>
#include <mutex>
#include <thread>

#include "engine/base/descriptor.h"
#include "engine/drive/drive_set.h"
#include "engine/drive/long_names.h"

namespace xlfs {
namespace {

// Only the daemon's user may read the drives, or local users could go round the mount's
// permissions.
constexpr mode_t kFileMode = 0600;
constexpr mode_t kDirectoryMode = 0700;
// A daemon whose mount has just ended needs a moment to notice and say that it is closing.
constexpr std::chrono::milliseconds kLiveDaemonGrace(1500);
constexpr std::chrono::milliseconds kShortagePause(2);

Error would_wait() {
  return Error(ErrorCode::kBusy, "");
}

// Repeats a system call while it fails because the process is short of descriptors or memory, which
// is no fault of the drive. Such a shortage passes, since nothing holds a drive's file open while
// it waits for a client.
template <typename SystemCall>
auto outlasting_shortage(const SystemCall& call) {
  for (;; std::this_thread::sleep_for(kShortagePause)) {
    const auto result = call();
    if (result >= 0 || (errno != EMFILE && errno != ENFILE && errno != ENOMEM)) return result;
    if (!report_progress()) return result;
  }
}

// Drops the first `count` bytes from `vectors`, and any empty ones after them.
void consume(std::span<iovec>& vectors, size_t count) {
  while (!vectors.empty() && count >= vectors.front().iov_len) {
    count -= vectors.front().iov_len;
    vectors = vectors.subspan(1);
  }
  if (vectors.empty()) return;
  vectors.front().iov_base = static_cast<char*>(vectors.front().iov_base) + count;
  vectors.front().iov_len -= count;
}

int vector_count(std::span<iovec> vectors) {
  return static_cast<int>(std::min<size_t>(vectors.size(), IOV_MAX));
}

class PosixFile final : public DriveFile {
 public:
  PosixFile(Descriptor fd, std::string name) : fd_(std::move(fd)), name_(std::move(name)) {}

  Result<void> write(uint64_t offset, std::span<const std::string_view> pieces) override {
    set_direct(false);
    std::vector<iovec> vectors;
    vectors.reserve(pieces.size());
    for (const auto piece : pieces)
      vectors.push_back({const_cast<char*>(piece.data()), piece.size()});
    std::span<iovec> rest(vectors);
    for (consume(rest, 0); !rest.empty();) {
      const ssize_t count = outlasting_shortage([&] {
        return ::pwritev(fd_.get(), rest.data(), vector_count(rest), static_cast<off_t>(offset));
      });
      if (count < 0 && errno == EINTR) continue;
      if (count <= 0) return system_error(count < 0 ? errno : EIO, "cannot write " + name_);
      offset += static_cast<uint64_t>(count);
      consume(rest, static_cast<size_t>(count));
    }
    return {};
  }

  Result<void> write_direct(uint64_t offset, std::string_view bytes) override {
    set_direct(true);
    if (is_direct_) {
      const ssize_t count =
          ::pwrite(fd_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
      if (count == std::ssize(bytes)) return {};
      if (count < 0 && errno != EINVAL && errno != EINTR && errno != ENOMEM) {
        return system_error(errno, "cannot write " + name_);
      }
    }
    // Some file systems have no direct writes, or want another alignment.
    return write(offset, {&bytes, 1});
  }

  Result<void> truncate(uint64_t size_bytes) override {
    if (::ftruncate(fd_.get(), static_cast<off_t>(size_bytes)) == 0) return {};
    return system_error(errno, "cannot truncate " + name_);
  }

  Result<void> allocate(uint64_t size_bytes) override {
    const int failure = ::posix_fallocate(fd_.get(), 0, static_cast<off_t>(size_bytes));
    if (failure == 0) return {};
    return system_error(failure, "cannot allocate " + name_);
  }

  Result<void> sync() override {
    if (::fdatasync(fd_.get()) == 0) return {};
    return system_error(errno, "cannot flush " + name_);
  }

 private:
  void set_direct(bool direct) {
    if (direct != is_direct_ && ::fcntl(fd_.get(), F_SETFL, direct ? O_DIRECT : 0) == 0) {
      is_direct_ = direct;
    }
  }

  Descriptor fd_;
  std::string name_;
  bool is_direct_ = false;
};

class PosixDrive final : public Drive {
 public:
  explicit PosixDrive(const std::string& path) : name_(path) {
    // The daemon may change its working directory later.
    std::error_code failure;
    const auto absolute = std::filesystem::absolute(path, failure);
    path_ = failure ? path : absolute.string();
  }

  const std::string& name() const override { return name_; }

  Result<std::string> attach(bool create) override {
    if (create) {
      std::error_code failure;
      std::filesystem::create_directories(path_, failure);
      if (failure) return system_error(failure.value(), "cannot create the drive " + name_);
    }
    Descriptor fd(outlasting_shortage(
        [&] { return ::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC); }));
    struct stat status {};
    if (fd.get() < 0 || ::fstat(fd.get(), &status) != 0) {
      return system_error(errno, "cannot open the drive " + name_);
    }
    const std::string identity = identity_of(status);
    auto fresh = std::make_shared<const Root>(Root{std::move(fd), identity});
    const std::lock_guard lock(mutex_);
    // For the same directory, keep the old descriptor, because it holds the lock.
    if (root_->identity != identity) root_.swap(fresh);
    return identity;
  }

  Result<void> check_attached() override {
    struct stat status {};
    if (::stat(path_.c_str(), &status) != 0) return system_error(errno, "cannot find " + name_);
    if (identity_of(status) == root()->identity) return {};
    return Error(ErrorCode::kStale, name_ + " was unmounted or replaced");
  }

  bool is_mountpoint() override {
    const auto held = root();
    struct stat self {};
    struct stat parent {};
    return ::fstat(held->fd.get(), &self) == 0 &&
           ::fstatat(held->fd.get(), "..", &parent, 0) == 0 && self.st_dev != parent.st_dev;
  }

  // The lock is a flock on the directory. Its holder keeps a record lock too until it starts to
  // exit.
  Result<void> lock(std::chrono::milliseconds patience) override {
    const auto held = root();
    const int fd = held->fd.get();
    const auto start = steady_now();
    while (::flock(fd, LOCK_EX | LOCK_NB) != 0) {
      if (errno != EWOULDBLOCK && errno != EINTR)
        return system_error(errno, "cannot lock " + name_);
      const auto waited = steady_now() - start;
      const bool live = record_lock(fd, F_OFD_GETLK, F_WRLCK) != F_UNLCK;
      if (live && waited >= std::min(patience, kLiveDaemonGrace)) {
        return Error(ErrorCode::kBusy,
                     name_ + " is in use by another xlfs daemon; unmount or stop that one first");
      }
      if (waited >= patience) {
        return Error(ErrorCode::kBusy,
                     name_ + " is held by an xlfs daemon that is still exiting; try again later");
      }
      std::this_thread::sleep_for(10ms);
    }
    record_lock(fd, F_OFD_SETLK, F_RDLCK);
    return {};
  }

  void announce_closing() override { record_lock(root()->fd.get(), F_OFD_SETLK, F_UNLCK); }

  void unlock() override {
    announce_closing();
    ::flock(root()->fd.get(), LOCK_UN);
  }

  Result<size_t> read(const std::string& path, uint64_t offset,
                      std::span<const std::span<char>> buffers, Wait wait) override {
    const Descriptor fd = XLFS_TRY(open_path(path, O_RDONLY, wait));
    std::vector<iovec> vectors;
    vectors.reserve(buffers.size());
    for (const auto buffer : buffers) vectors.push_back({buffer.data(), buffer.size()});
    std::span<iovec> rest(vectors);
    size_t total = 0;
    for (consume(rest, 0); !rest.empty();) {
      const ssize_t count =
          ::preadv2(fd.get(), rest.data(), vector_count(rest), static_cast<off_t>(offset + total),
                    wait == Wait::kNever ? RWF_NOWAIT : 0);
      if (count < 0 && errno == EINTR) continue;
      if (count < 0) return wait == Wait::kNever ? would_wait() : failure("read", path);
      total += static_cast<size_t>(count);
      consume(rest, static_cast<size_t>(count));
      if (wait == Wait::kNever && !rest.empty()) {
        // Some kernels end a no-wait read early, as if the file had ended, so check its size.
        struct stat status {};
        if (::fstat(fd.get(), &status) != 0 ||
            offset + total < static_cast<uint64_t>(status.st_size)) {
          return would_wait();
        }
        break;
      }
      if (count == 0) break;
    }
    return total;
  }

  Result<size_t> read_direct(const std::string& path, uint64_t offset,
                             std::span<char> buffer) override {
    Descriptor fd = XLFS_TRY(open_path(path, O_RDONLY));
    if (::fcntl(fd.get(), F_SETFL, O_DIRECT | (may_hide_access_ ? O_NOATIME : 0)) == 0) {
      const ssize_t count =
          ::pread(fd.get(), buffer.data(), buffer.size(), static_cast<off_t>(offset));
      if (count >= 0) return static_cast<size_t>(count);
      if (errno != EINVAL && errno != EINTR) return failure("read", path);
    }
    // Some file systems have no direct reads, or want another alignment.
    fd = Descriptor();
    return read(path, offset, {&buffer, 1}, Wait::kAllowed);
  }

  Result<FileStatus> stat(const std::string& path, Wait wait) override {
    const Descriptor fd = XLFS_TRY(open_path(path, O_PATH, wait));
    struct stat status {};
    if (::fstat(fd.get(), &status) != 0) return failure("examine", path);
    return FileStatus{S_ISDIR(status.st_mode), static_cast<uint64_t>(status.st_size),
                      status.st_nlink, status.st_ino,
                      status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
  }

  Result<std::vector<DirectoryEntry>> list(const std::string& path) override {
    Descriptor fd = XLFS_TRY(open_path(path, O_RDONLY | O_DIRECTORY));
    const std::unique_ptr<DIR, int (*)(DIR*)> stream(::fdopendir(fd.get()), ::closedir);
    if (!stream) return failure("list", path);
    const int directory = fd.release();
    std::vector<DirectoryEntry> entries;
    for (errno = 0; const dirent* entry = ::readdir(stream.get()); errno = 0) {
      XLFS_TRY(report_progress());
      const std::string_view name = entry->d_name;
      if (name == "." || name == "..") continue;
      bool is_directory = entry->d_type == DT_DIR;
      if (entry->d_type == DT_UNKNOWN) {
        struct stat status {};
        if (::fstatat(directory, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0) {
          if (errno == ENOENT) continue;
          return failure("list", path);
        }
        is_directory = S_ISDIR(status.st_mode);
      }
      entries.push_back({std::string(name), is_directory});
    }
    if (errno != 0) return failure("list", path);
    return entries;
  }

  Result<DriveSpace> space() override {
    const auto held = root();
    struct statvfs usage {};
    struct stat status {};
    if (::fstatvfs(held->fd.get(), &usage) != 0 || ::fstat(held->fd.get(), &status) != 0) {
      return failure("measure", "");
    }
    return DriveSpace{usage.f_blocks * usage.f_frsize, usage.f_bavail * usage.f_frsize,
                      usage.f_files, usage.f_favail, status.st_dev};
  }

  Result<std::unique_ptr<DriveFile>> open(const std::string& path, Open how) override {
    const int flags = how == Open::kCreate ? O_WRONLY | O_CREAT | O_TRUNC : O_WRONLY;
    Descriptor fd = XLFS_TRY(open_path(path, flags));
    return std::make_unique<PosixFile>(std::move(fd), concat(name_, "/", path));
  }

  Result<void> make_directory(const std::string& path) override {
    const Place place = XLFS_TRY(locate(path));
    if (::mkdirat(place.directory(), place.rest, kDirectoryMode) == 0) return {};
    return failure("create", path);
  }

  Result<void> link(const std::string& from, const std::string& to) override {
    const Place source = XLFS_TRY(locate(from));
    const Place target = XLFS_TRY(locate(to));
    if (::linkat(source.directory(), source.rest, target.directory(), target.rest, 0) == 0)
      return {};
    // A file system without hard links says EPERM.
    if (errno == EPERM || errno == EXDEV) errno = EMLINK;
    return failure("link", from);
  }

  Result<void> rename(const std::string& from, const std::string& to) override {
    const Place source = XLFS_TRY(locate(from));
    const Place target = XLFS_TRY(locate(to));
    if (::renameat(source.directory(), source.rest, target.directory(), target.rest) == 0)
      return {};
    return failure("rename", from);
  }

  Result<void> remove_file(const std::string& path) override { return remove(path, 0); }

  Result<void> remove_directory(const std::string& path) override {
    return remove(path, AT_REMOVEDIR);
  }

  Result<void> sync(const std::string& path) override {
    const Descriptor fd = XLFS_TRY(open_path(path, O_RDONLY));
    if (::fsync(fd.get()) == 0) return {};
    return failure("flush", path);
  }

  Result<void> sync_all() override {
    if (::syncfs(root()->fd.get()) == 0) return {};
    return failure("flush", "");
  }

 private:
  struct Root {
    Descriptor fd;
    std::string identity;
  };

  // A path that is short enough for the kernel, and the directory that it starts from.
  struct Place {
    std::shared_ptr<const Root> root;
    Descriptor below_root;
    const char* rest;

    int directory() const { return below_root.get() >= 0 ? below_root.get() : root->fd.get(); }
  };

  static std::string identity_of(const struct stat& status) {
    return concat(status.st_dev, ":", status.st_ino);
  }

  static int record_lock(int fd, int command, short type) {
    struct flock request {};
    request.l_type = type;
    request.l_len = 1;
    return ::fcntl(fd, command, &request) == 0 ? request.l_type : -1;
  }

  std::shared_ptr<const Root> root() {
    const std::lock_guard lock(mutex_);
    return root_;
  }

  Error failure(std::string_view action, const std::string& path) const {
    // A symbolic link on a drive is never followed, so it counts as "not a directory".
    const int number = errno == ELOOP ? ENOTDIR : errno;
    return system_error(number, concat("cannot ", action, " ", name_, "/", path));
  }

  int open_at(int directory, const char* path, int flags, Wait wait) {
    flags |= O_CLOEXEC | O_NOFOLLOW;
    const mode_t mode = (flags & O_CREAT) != 0 ? kFileMode : 0;
    open_how how{static_cast<uint64_t>(flags), mode, RESOLVE_NO_SYMLINKS};
    if (wait == Wait::kNever) how.resolve |= RESOLVE_CACHED;
    const auto open = [&] { return ::syscall(SYS_openat2, directory, path, &how, sizeof how); };
    return static_cast<int>(wait == Wait::kNever ? open() : outlasting_shortage(open));
  }

  Result<Place> locate(const std::string& path, Wait wait = Wait::kAllowed) {
    if (path.starts_with('/') || path == ".." || path.starts_with("../") || path.ends_with("/..") ||
        path.find("/../") != std::string::npos || path.find('\0') != std::string::npos) {
      return Error(ErrorCode::kInvalidName, "the path ", path, " leaves ", name_);
    }
    Place place{root(), Descriptor(), path.empty() ? "." : path.c_str()};
    for (std::string_view rest = path; rest.size() >= PATH_MAX;) {
      if (wait == Wait::kNever) return would_wait();
      const size_t cut = rest.rfind('/', PATH_MAX - 1);
      if (cut == std::string_view::npos) return system_error(ENAMETOOLONG, name_);
      const std::string head(rest.substr(0, cut));
      Descriptor next(open_at(place.directory(), head.c_str(), O_PATH | O_DIRECTORY, wait));
      if (next.get() < 0) return failure("open", path);
      place.below_root = std::move(next);
      rest.remove_prefix(cut + 1);
      place.rest = rest.data();
    }
    return place;
  }

  Result<Descriptor> open_path(const std::string& path, int flags, Wait wait = Wait::kAllowed) {
    const Place place = XLFS_TRY(locate(path, wait));
    // Access times would turn each first read of a file into a write.
    const bool hides_access = may_hide_access_ && (flags & O_PATH) == 0;
    Descriptor fd(
        open_at(place.directory(), place.rest, flags | (hides_access ? O_NOATIME : 0), wait));
    if (fd.get() < 0 && errno == EPERM && hides_access) {
      // Only a file's owner may use O_NOATIME, and these files are another user's.
      may_hide_access_ = false;
      return open_path(path, flags, wait);
    }
    if (fd.get() >= 0) return fd;
    if (wait == Wait::kNever && errno != ENOENT) return would_wait();
    return failure("open", path);
  }

  Result<void> remove(const std::string& path, int flags) {
    const Place place = XLFS_TRY(locate(path));
    if (::unlinkat(place.directory(), place.rest, flags) == 0) return {};
    return failure("remove", path);
  }

  std::string name_;
  std::string path_;

  std::atomic<bool> may_hide_access_ = true;
  std::mutex mutex_;
  std::shared_ptr<const Root> root_ = std::make_shared<const Root>();
};

}  // namespace

std::shared_ptr<Drive> make_posix_drive(const std::string& path) {
  return with_long_names(std::make_shared<PosixDrive>(path));
}

}  // namespace xlfs
