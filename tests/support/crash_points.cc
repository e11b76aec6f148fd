// Preloaded into a daemon, this kills its serving process in the middle of the kernel's requests.
//
// A step is reading the request, releasing any mutex, or either side of writing the answer. Each
// request of an operation is killed a few steps later than the one before, until one ends first.
// The file CRASH_POINTS holds the Plan, which the test and all serving processes share.
//
// It also aborts the process when it is about to answer with the text "crash-the-daemon".

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <string_view>

namespace {

constexpr uint32_t kOperations = 64;
// Only the buffer for the kernel's requests has this size.
constexpr size_t kRequestBytes = 1024 * 1024 + 4096;

struct Plan {
  // How many steps later each kill comes. 0 for no kills.
  uint32_t stride;
  struct {
    uint32_t next_step;
    uint32_t kills;
    uint32_t is_finished;
  } operations[kOperations];
};

Plan* plan = nullptr;
// The request that this thread serves, or 0, and the steps until the kill.
thread_local uint32_t operation __attribute__((tls_model("initial-exec"))) = 0;
thread_local uint32_t steps_left __attribute__((tls_model("initial-exec"))) = 0;

__attribute__((constructor)) void map_plan() {
  const char* const path = std::getenv("CRASH_POINTS");
  const int file = path == nullptr ? -1 : open(path, O_RDWR | O_CLOEXEC);
  if (file < 0) return;
  plan =
      static_cast<Plan*>(mmap(nullptr, sizeof(Plan), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  close(file);
}

void step() {
  if (operation == 0 || steps_left-- > 0) return;
  plan->operations[operation].next_step += plan->stride;
  ++plan->operations[operation].kills;
  raise(SIGKILL);
}

}  // namespace

extern "C" {

ssize_t read(int file, void* buffer, size_t size) {
  if (size == kRequestBytes && operation != 0) {
    plan->operations[operation].is_finished = 1;
    operation = 0;
  }
  const ssize_t count = syscall(SYS_read, file, buffer, size);
  if (size != kRequestBytes || count <= 0 || plan == nullptr || plan->stride == 0) return count;
  const uint32_t opcode = static_cast<const fuse_in_header*>(buffer)->opcode;
  if (opcode >= kOperations || plan->operations[opcode].is_finished != 0) return count;
  operation = opcode;
  steps_left = plan->operations[opcode].next_step;
  step();
  return count;
}

ssize_t writev(int file, const iovec* pieces, int count) {
  if (count == 2 && std::string_view(static_cast<char*>(pieces[1].iov_base), pieces[1].iov_len) ==
                        "crash-the-daemon")
    std::abort();
  step();
  const ssize_t written = syscall(SYS_writev, file, pieces, count);
  step();
  return written;
}

int pthread_mutex_unlock(pthread_mutex_t* mutex) noexcept {
  static decltype(&pthread_mutex_unlock) real = nullptr;
  if (real == nullptr)
    real = reinterpret_cast<decltype(real)>(dlsym(RTLD_NEXT, "pthread_mutex_unlock"));
  const int status = real(mutex);
  step();
  return status;
}
}
