#include "fusefs/kernel/mount.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <fstream>
#include <future>

#include "fusefs/kept/call_effect.h"
#include "fusefs/kernel/dispatcher.h"
#include "fusefs/kernel/fuse_api.h"
#include "fusefs/kernel/invalidator.h"
#include "fusefs/kernel/kernel_call.h"
#include "fusefs/kernel/operations.h"
#include "fusefs/kernel/raw_request.h"
#include "fusefs/kernel/request_latencies.h"
#include "fusefs/kernel/unanswered_calls.h"

namespace xlfs {
namespace {

constexpr std::chrono::seconds kProbePatience(1);
// The kernel should read whole erasure blocks, and several at once.
constexpr int kReadAheadKiB = 4096;
constexpr std::string_view kInitFact = "init";

std::string escape_option(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == ',' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return escaped;
}

using Session = std::unique_ptr<fuse_session, void (*)(fuse_session*)>;

Result<Session> make_session(std::string flags, OperationContext* context) {
  std::string program = "xlfs";
  std::array<char*, 2> argv{program.data(), flags.data()};
  fuse_args args = FUSE_ARGS_INIT(argv.size(), argv.data());
  Session session(fuse_session_new(&args, &fuse_operations(), sizeof(fuse_lowlevel_ops), context),
                  fuse_session_destroy);
  fuse_opt_free_args(&args);
  if (!session) return invalid("FUSE refused the options");
  return session;
}

// The flags to add to the answer that libfuse is about to give to INIT on this thread.
thread_local uint32_t more_init_flags = 0;

ssize_t send_answer(int device, iovec* pieces, int count, void*) {
  if (const uint32_t flags = std::exchange(more_init_flags, 0); flags != 0 && count == 2)
    static_cast<fuse_init_out*>(pieces[1].iov_base)->flags |= flags;
  return writev(device, pieces, count);
}

class FuseMount final : public Mount {
 public:
  FuseMount(FileSystem& files, const MountOptions& options, const Logger& logger)
      : context_{files, logger, options.inode32, options.keeps_updatedb_out},
        calls_(files, options.activity) {
    context_.unanswered =
        std::shared_ptr<void>(nullptr, [this](void*) { all_answered_.set_value(); });
  }

  ~FuseMount() override {
    context_.stopping = true;
    // The invalidator may be waiting for a call, so it stops while calls are still served.
    if (invalidator_) invalidator_->stop();
    dispatcher_.reset();
    unanswered_.reset();
    context_.unanswered.reset();
    all_answered_.get_future().wait();
    pollfd device{.fd = device_};
    const bool is_attached = device_ >= 0 && poll(&device, 1, 0) == 0;
    // The device is closed first, so that the unmount waits for no answer.
    session_.reset();
    if (is_attached && detach_) detach_();
    context_.files.nodes.attach(nullptr);
  }

  Result<void> start(Descriptor device, const MountOptions& options) {
    KeptMemory& memory = context_.files.memory;
    if (!memory.is_inherited()) detach_ = options.detach;
    session_ = XLFS_TRY(make_session("-odefault_permissions", &context_));
    const fuse_custom_io io{.writev = send_answer,
                            .read = [](int from, void* buffer, size_t size, void*) {
                              return read(from, buffer, size);
                            }};
    if (fuse_session_custom_io(session_.get(), &io, device.get()) != 0)
      return invalid("FUSE refused the mount's descriptor");
    device_ = device.release();
    // libfuse serves nothing before it has seen INIT. The kernel ignores the second answer.
    if (std::string init = memory.fact(kInitFact); !init.empty()) process(init);
    invalidator_ = std::make_shared<Invalidator>(session_.get());
    context_.files.nodes.attach(invalidator_);
    if (options.before_serving) options.before_serving();
    const Dispatcher::Serve serve_one = std::bind_front(&FuseMount::serve, this);
    unanswered_.emplace(device_, memory);
    memory.start_freeing();
    const auto is_stuck = [this] { return !context_.files.lookups.can_lock(kProbePatience); };
    if (unanswered_->serve(serve_one, options.follows_fault, is_stuck) > 0)
      context_.logger.error(
          "a call has crashed or hung the daemon twice, and was answered with EIO; please report "
          "this fault");
    XLFS_TRY(dispatcher_.emplace(device_, memory, serve_one).start());
    detach_ = options.detach;
    if (memory.is_inherited()) return {};
    struct stat root {};
    if (stat(options.mountpoint.c_str(), &root) != 0)
      return system_error(errno, options.mountpoint);
    // Only root may do this. Without it the kernel reads ahead by 128 KiB.
    std::ofstream(
        concat("/sys/class/bdi/", major(root.st_dev), ':', minor(root.st_dev), "/read_ahead_kb"))
        << kReadAheadKiB;
    return {};
  }

  std::vector<Act> calls_slower_than(std::chrono::nanoseconds time) override {
    return calls_.slower_than(time);
  }

  // The calls in progress may fail as the site's parts end, so their answers must go nowhere.
  void hand_over() override {
    dispatcher_->abandon();
    context_.is_handing_over = true;
    const Descriptor nowhere(open("/dev/null", O_RDWR | O_CLOEXEC));
    invariant(dup2(nowhere.get(), device_) == device_, "the mount cannot be let go");
  }

  int ended_fd() const override { return dispatcher_->ended_fd(); }

  std::vector<std::pair<std::string_view, LatencyCounts>> latencies() const override {
    return latencies_.counts();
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
  void process(std::span<char> request) {
    const fuse_buf buffer{.size = request.size(), .mem = request.data()};
    fuse_session_process_buf(session_.get(), &buffer);
  }

  void serve(const KeptBlock& block) {
    fuse_in_header header = header_of(block.bytes());
    const std::span<char> request = block.room().first(header.len);
    if (header.opcode == FUSE_INIT) {
      context_.files.memory.set_fact(kInitFact, {request.data(), request.size()});
      // With this, the kernel does not ask for security.capability before every write. libfuse 3.14
      // does not know the flag.
      more_init_flags = FUSE_HANDLE_KILLPRIV_V2;
    }
    // libfuse 3.14 does not know O_TMPFILE, whose request and answer are those of a create.
    if (header.opcode == FUSE_TMPFILE) {
      header.opcode = FUSE_CREATE;
      std::memcpy(request.data(), &header, sizeof header);
    }
    const SteadyTime start = steady_now();
    const CallEffect effect(block);
    KernelCall(calls_, {request.data(), request.size()}).serve([this, &request] {
      process(request);
    });
    latencies_.record(header.opcode, steady_now() - start);
  }

  std::promise<void> all_answered_;
  OperationContext context_;
  KernelCallList calls_;
  RequestLatencies latencies_;
  std::function<void()> detach_;
  Session session_{nullptr, fuse_session_destroy};
  // The session owns it.
  int device_ = -1;
  std::shared_ptr<Invalidator> invalidator_;
  std::optional<UnansweredCalls> unanswered_;
  std::optional<Dispatcher> dispatcher_;
};

}  // namespace

Result<Descriptor> attach_mount(const std::string& mountpoint, const std::string& source,
                                const std::vector<std::string>& flags) {
  std::string options = "-odefault_permissions,subtype=xlfs,fsname=" + escape_option(source);
  for (const std::string& flag : flags) options += ',' + escape_option(flag);
  const Session session = XLFS_TRY(make_session(options, nullptr));
  if (fuse_session_mount(session.get(), mountpoint.c_str()) != 0)
    return Error(ErrorCode::kIo, "cannot mount on ", mountpoint,
                 "; check that /dev/fuse exists and fuse3 is installed");
  Descriptor device(fcntl(fuse_session_fd(session.get()), F_DUPFD_CLOEXEC, 0));
  if (!device) return system_error(errno, concat("cannot mount on ", mountpoint));
  return device;
}

Result<std::unique_ptr<Mount>> Mount::start(Descriptor device, FileSystem& files,
                                            const MountOptions& options, const Logger& logger) {
  auto mount = std::make_unique<FuseMount>(files, options, logger);
  XLFS_TRY(mount->start(std::move(device), options));
  return mount;
}

}  // namespace xlfs
