#include "fusefs/kernel/mount.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <fstream>

#include "engine/base/text.h"
#include "fusefs/kernel/fuse_api.h"
#include "fusefs/kernel/invalidator.h"
#include "fusefs/kernel/operations.h"
#include "fusefs/kernel/request_latencies.h"

namespace xlfs {
namespace {

constexpr size_t kMaxThreads = 64;
constexpr std::chrono::seconds kLockPatience(1);
// Whole erasure blocks, and several at once.
constexpr int kReadAheadKiB = 4096;

std::string escape_option(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == ',' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return escaped;
}

// Serves the session from its own threads rather than libfuse's loop, which can be stopped only by
// cancelling threads in mid-call.
class FuseMount final : public Mount {
 public:
  FuseMount(FileSystem& files, const MountOptions& options, const Logger& logger)
      : context_{files, logger, options.inode32},
        ended_(eventfd(0, EFD_CLOEXEC)),
        stop_(eventfd(0, EFD_CLOEXEC)),
        poll_(epoll_create1(EPOLL_CLOEXEC)) {}

  ~FuseMount() override {
    // It may be waiting for a call, so it stops while calls are still served.
    if (invalidator_) invalidator_->stop();
    context_.stopping = true;
    eventfd_write(stop_, 1);
    std::vector<std::jthread> threads;
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
      threads.swap(threads_);
    }
    threads.clear();
    if (invalidator_) fuse_session_unmount(session_);
    if (session_ != nullptr) fuse_session_destroy(session_);
    context_.files.attach(nullptr);
    for (const int fd : {ended_, stop_, poll_}) close(fd);
  }

  Result<void> start(const MountOptions& options) {
    if (ended_ < 0 || stop_ < 0 || poll_ < 0) return system_error(EMFILE, "cannot mount");
    std::string flags =
        "-odefault_permissions,subtype=xlfs,fsname=" + escape_option(options.source);
    for (const std::string& flag : options.flags) flags += ',' + escape_option(flag);
    std::string program = "xlfs";
    std::array<char*, 2> argv{program.data(), flags.data()};
    fuse_args args = FUSE_ARGS_INIT(argv.size(), argv.data());
    session_ = fuse_session_new(&args, &fuse_operations(), sizeof(fuse_lowlevel_ops), &context_);
    fuse_opt_free_args(&args);
    if (session_ == nullptr) return Error{ErrorCode::kInvalidArgument, "FUSE refused the options"};
    if (fuse_session_mount(session_, options.mountpoint.c_str()) != 0) {
      return Error{ErrorCode::kIo, concat("cannot mount on ", options.mountpoint,
                                          "; check that /dev/fuse exists and fuse3 is installed")};
    }
    invalidator_ = std::make_shared<Invalidator>(session_);
    context_.files.attach(invalidator_);

    const int device = fuse_session_fd(session_);
    epoll_event request{.events = EPOLLIN, .data = {.fd = device}};
    epoll_event stop{.events = EPOLLIN, .data = {.fd = stop_}};
    if (fcntl(device, F_SETFL, O_NONBLOCK) != 0 ||
        epoll_ctl(poll_, EPOLL_CTL_ADD, device, &request) != 0 ||
        epoll_ctl(poll_, EPOLL_CTL_ADD, stop_, &stop) != 0) {
      return system_error(errno, "cannot serve the mount");
    }
    add_thread();
    struct stat root {};
    if (stat(options.mountpoint.c_str(), &root) != 0)
      return system_error(errno, options.mountpoint);
    // Only root may do this. Without it the kernel reads ahead by 128 KiB.
    std::ofstream(
        concat("/sys/class/bdi/", major(root.st_dev), ':', minor(root.st_dev), "/read_ahead_kb"))
        << kReadAheadKiB;
    return {};
  }

  int ended_fd() const override { return ended_; }

  std::vector<std::pair<std::string_view, LatencyCounts>> latencies() const override {
    return latencies_.counts();
  }

  Result<void> check_alive() override {
    if (!context_.files.can_lock(kLockPatience)) {
      return Error{ErrorCode::kTimedOut, "the file system's lock is not being released"};
    }
    // A request that is still waiting after this long has had no thread come for it.
    const uint64_t taken = requests_taken_;
    const auto is_neglected = [&] {
      pollfd device{.fd = fuse_session_fd(session_), .events = POLLIN};
      return idle_threads_ > 0 && poll(&device, 1, 0) == 1 && device.revents == POLLIN &&
             requests_taken_ == taken;
    };
    for (const auto end = std::chrono::steady_clock::now() + kLockPatience; is_neglected();) {
      if (std::chrono::steady_clock::now() > end) {
        return Error{ErrorCode::kTimedOut, "no thread takes the kernel's requests"};
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    return {};
  }

 private:
  void add_thread() {
    const std::lock_guard lock(mutex_);
    if (stopping_ || threads_.size() >= kMaxThreads) return;
    ++idle_threads_;
    threads_.emplace_back([this] { serve(); });
  }

  // One thread is always left idle, since a call may wait long for the store.
  void serve() {
    fuse_buf request{};
    while (!stopping_) {
      const int size = fuse_session_receive_buf(session_, &request);
      if (size > 0) {
        ++requests_taken_;
        if (--idle_threads_ == 0) add_thread();
        const auto start = std::chrono::steady_clock::now();
        fuse_session_process_buf(session_, &request);
        latencies_.record({static_cast<const char*>(request.mem), static_cast<size_t>(size)},
                          std::chrono::steady_clock::now() - start);
        ++idle_threads_;
      } else if (size == -EAGAIN) {
        epoll_event event{};
        if (epoll_wait(poll_, &event, 1, -1) == 1 && event.data.fd == stop_) break;
      } else if (size != -EINTR) {
        eventfd_write(ended_, 1);
        break;
      }
    }
    std::free(request.mem);
  }

  OperationContext context_;
  RequestLatencies latencies_;
  const int ended_;
  const int stop_;
  const int poll_;
  fuse_session* session_ = nullptr;
  std::shared_ptr<Invalidator> invalidator_;
  std::atomic<int> idle_threads_ = 0;
  std::atomic<uint64_t> requests_taken_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::vector<std::jthread> threads_;
};

}  // namespace

Result<std::unique_ptr<Mount>> Mount::start(FileSystem& files, const MountOptions& options,
                                            const Logger& logger) {
  auto mount = std::make_unique<FuseMount>(files, options, logger);
  XLFS_TRY(mount->start(options));
  return mount;
}

}  // namespace xlfs
