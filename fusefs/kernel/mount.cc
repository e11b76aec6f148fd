#include "fusefs/kernel/mount.h"

#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <array>
#include <fstream>
#include <future>

#include "fusefs/kernel/dispatcher.h"
#include "fusefs/kernel/fuse_api.h"
#include "fusefs/kernel/invalidator.h"
#include "fusefs/kernel/operations.h"

namespace xlfs {
namespace {

constexpr std::chrono::seconds kProbePatience(1);
// The kernel should read whole erasure blocks, and several at once.
constexpr int kReadAheadKiB = 4096;

std::string escape_option(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == ',' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return escaped;
}

class FuseMount final : public Mount {
 public:
  FuseMount(FileSystem& files, const MountOptions& options, const Logger& logger)
      : context_{files, logger, options.inode32} {
    context_.unanswered =
        std::shared_ptr<void>(nullptr, [this](void*) { all_answered_.set_value(); });
  }

  ~FuseMount() override {
    context_.stopping = true;
    // The invalidator may be waiting for a call, so it stops while calls are still served.
    if (invalidator_) invalidator_->stop();
    dispatcher_.reset();
    context_.unanswered.reset();
    all_answered_.get_future().wait();
    if (invalidator_) fuse_session_unmount(session_);
    if (session_ != nullptr) fuse_session_destroy(session_);
    context_.files.nodes.attach(nullptr);
  }

  Result<void> start(const MountOptions& options) {
    std::string flags =
        "-odefault_permissions,subtype=xlfs,fsname=" + escape_option(options.source);
    for (const std::string& flag : options.flags) flags += ',' + escape_option(flag);
    std::string program = "xlfs";
    std::array<char*, 2> argv{program.data(), flags.data()};
    fuse_args args = FUSE_ARGS_INIT(argv.size(), argv.data());
    session_ = fuse_session_new(&args, &fuse_operations(), sizeof(fuse_lowlevel_ops), &context_);
    fuse_opt_free_args(&args);
    if (session_ == nullptr) return invalid("FUSE refused the options");
    if (fuse_session_mount(session_, options.mountpoint.c_str()) != 0) {
      return Error(ErrorCode::kIo, "cannot mount on ", options.mountpoint,
                   "; check that /dev/fuse exists and fuse3 is installed");
    }
    invalidator_ = std::make_shared<Invalidator>(session_);
    context_.files.nodes.attach(invalidator_);

    XLFS_TRY(dispatcher_.emplace(session_).start());
    struct stat root {};
    if (stat(options.mountpoint.c_str(), &root) != 0)
      return system_error(errno, options.mountpoint);
    // Only root may do this. Without it the kernel reads ahead by 128 KiB.
    std::ofstream(
        concat("/sys/class/bdi/", major(root.st_dev), ':', minor(root.st_dev), "/read_ahead_kb"))
        << kReadAheadKiB;
    return {};
  }

  int ended_fd() const override { return dispatcher_->ended_fd(); }

  std::vector<std::pair<std::string_view, LatencyCounts>> latencies() const override {
    return dispatcher_->latencies().counts();
  }

  Result<void> check_alive() override {
    if (!context_.files.lookups.can_lock(kProbePatience)) {
      return Error(ErrorCode::kTimedOut, "the file system's lock is not being released");
    }
    if (dispatcher_->neglects_requests(kProbePatience)) {
      return Error(ErrorCode::kTimedOut, "no thread takes the kernel's requests");
    }
    return {};
  }

 private:
  std::promise<void> all_answered_;
  OperationContext context_;
  fuse_session* session_ = nullptr;
  std::shared_ptr<Invalidator> invalidator_;
  std::optional<Dispatcher> dispatcher_;
};

}  // namespace

Result<std::unique_ptr<Mount>> Mount::start(FileSystem& files, const MountOptions& options,
                                            const Logger& logger) {
  auto mount = std::make_unique<FuseMount>(files, options, logger);
  XLFS_TRY(mount->start(options));
  return mount;
}

}  // namespace xlfs
