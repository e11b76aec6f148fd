#include "fusefs/kernel/dispatcher.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "engine/base/clock.h"
#include "engine/base/slow_call_watch.h"
#include "fusefs/kept/call_effect.h"

namespace xlfs {
namespace {

constexpr size_t kMaxThreads = 64;
// The largest write, and its headers.
constexpr size_t kRequestBytes = 1024 * 1024 + 4096;
// Each thread holds a buffer of over a MiB, so idle threads beyond the spare ones end after a
// while.
constexpr int kSpareThreads = 2;
constexpr int kRetireAfterMs = 5000;
constexpr int kRetired = -ETIMEDOUT;
// About what it takes the caller to wake up and make its next call.
constexpr auto kSpinTime = 60us;
constexpr int kMaxSpinBackoff = 64;
constexpr std::chrono::nanoseconds kTimerPeriod = 2ms;

}  // namespace

Dispatcher::Dispatcher(int device, KeptMemory& memory, Serve serve)
    : device_(device),
      memory_(memory),
      serve_(std::move(serve)),
      ended_(eventfd(0, EFD_CLOEXEC)),
      stop_(eventfd(0, EFD_CLOEXEC)),
      timer_(timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)),
      poll_(epoll_create1(EPOLL_CLOEXEC)) {}

Dispatcher::~Dispatcher() {
  std::vector<std::jthread> threads;
  {
    const std::lock_guard lock(threads_mutex_);
    stopping_ = true;
    threads.swap(threads_);
  }
  eventfd_write(stop_, 1);
  threads.clear();
  for (const int fd : {ended_, stop_, timer_, poll_}) close(fd);
}

Result<void> Dispatcher::start() {
  if (ended_ < 0 || stop_ < 0 || timer_ < 0 || poll_ < 0)
    return system_error(EMFILE, "cannot serve the mount");
  epoll_event request{.events = EPOLLIN | EPOLLONESHOT};
  epoll_event stop{.events = EPOLLIN};
  epoll_event timer{.events = EPOLLIN | EPOLLET, .data = {.fd = timer_}};
  if (fcntl(device_, F_SETFL, O_NONBLOCK) != 0 ||
      epoll_ctl(poll_, EPOLL_CTL_ADD, device_, &request) != 0 ||
      epoll_ctl(poll_, EPOLL_CTL_ADD, stop_, &stop) != 0 ||
      epoll_ctl(poll_, EPOLL_CTL_ADD, timer_, &timer) != 0) {
    return system_error(errno, "cannot serve the mount");
  }
  add_thread();
  return {};
}

bool Dispatcher::neglects_requests(std::chrono::milliseconds patience) const {
  const uint64_t taken = requests_taken_;
  const auto end = steady_now() + patience;
  pollfd device{.fd = device_, .events = POLLIN};
  while (idle_threads_ > 0 && poll(&device, 1, 0) == 1 && device.revents == POLLIN &&
         requests_taken_ == taken) {
    if (steady_now() > end) return true;
    std::this_thread::sleep_for(1ms);
  }
  return false;
}

void Dispatcher::abandon() {
  memory_.stop_freeing();
  is_abandoned_ = true;
  stopping_ = true;
  eventfd_write(stop_, 1);
}

int Dispatcher::receive(const KeptBlock& request) const {
  if (is_abandoned_) return -EAGAIN;
  const ssize_t size = read(device_, request.room().data(), request.room().size());
  // ENOENT means that the caller was interrupted meanwhile.
  return size >= 0 ? static_cast<int>(size) : errno == ENOENT ? -EINTR : -errno;
}

void Dispatcher::add_thread() {
  const std::lock_guard lock(threads_mutex_);
  if (stopping_ || threads_.size() >= kMaxThreads) return;
  ++idle_threads_;
  threads_.emplace_back([this] { serve(); });
}

bool Dispatcher::retire() {
  const std::lock_guard lock(threads_mutex_);
  int idle = idle_threads_;
  if (stopping_ || idle <= kSpareThreads || !idle_threads_.compare_exchange_strong(idle, idle - 1))
    return false;
  const auto own = std::ranges::find(threads_, std::this_thread::get_id(), &std::jthread::get_id);
  last_retired_ = std::move(*own);
  threads_.erase(own);
  return true;
}

void Dispatcher::note_not_ready() {
  if (--ready_threads_ == 0 || !is_timing_) set_wakeup(true);
}

void Dispatcher::start_timer() {
  const itimerspec once{.it_value = {.tv_nsec = kTimerPeriod.count()}};
  timerfd_settime(timer_, 0, &once, nullptr);
}

void Dispatcher::on_timer() {
  if (const uint64_t taken = requests_taken_; taken_at_timer_.exchange(taken) != taken)
    return start_timer();
  is_timing_ = false;
  set_wakeup(true);
}

void Dispatcher::set_wakeup(bool is_on) {
  if (!is_wakeup_on_.exchange(is_on) && !is_on) return;
  epoll_event request{.events = is_on ? EPOLLIN | EPOLLONESHOT : EPOLLONESHOT};
  epoll_ctl(poll_, EPOLL_CTL_MOD, device_, &request);
}

// Spinning backs off, as it is in vain if a program pauses between calls, or waits for this core.
int Dispatcher::spin_for_request(const KeptBlock& request) {
  const std::unique_lock lock(spin_mutex_, std::try_to_lock);
  if (!lock.owns_lock()) return -EAGAIN;
  if (spins_to_skip_ > 0) {
    --spins_to_skip_;
    return receive(request);
  }
  set_wakeup(false);
  const auto end = steady_now() + kSpinTime;
  int size = receive(request);
  if (size != -EAGAIN) return size;
  while (size == -EAGAIN && steady_now() < end) {
    size = receive(request);
  }
  spin_backoff_ = size == -EAGAIN ? std::min(2 * spin_backoff_ + 1, kMaxSpinBackoff) : 0;
  spins_to_skip_ = spin_backoff_ / 4;
  return size;
}

int Dispatcher::sleep_until_request(const KeptBlock& request) {
  note_not_ready();
  epoll_event event{};
  const int events =
      epoll_wait(poll_, &event, 1, idle_threads_ > kSpareThreads ? kRetireAfterMs : -1);
  if (events == 0 && retire()) return kRetired;
  ++ready_threads_;
  if (events == 1 && event.data.fd == timer_) on_timer();
  return receive(request);
}

// While the wakeup is off, either a thread is looking for a request or the timer runs. One thread
// is always left idle, since a call may wait long for the store.
void Dispatcher::serve() {
  const KeptBlock request = memory_.reserve(kRequestBytes);
  // The kernel fails a request whose copy meets a page fault in a process that is being killed.
  std::ranges::fill(request.room(), '\0');
  request.publish(Kept::kCall);
  ++ready_threads_;
  for (int size = -EAGAIN; size > 0 || !stopping_;) {
    if (size == -EAGAIN || size == -EINTR) {
      size = sleep_until_request(request);
      continue;
    }
    if (size == kRetired) break;
    if (size <= 0) {
      eventfd_write(ended_, 1);
      break;
    }
    ++requests_taken_;
    if (--idle_threads_ == 0) add_thread();
    if (!is_timing_.exchange(true)) start_timer();
    const SlowCallWatch watch([this] { note_not_ready(); });
    serve_(request);
    if (is_abandoned_) break;
    std::memset(request.room().data(), 0, sizeof(fuse_in_header));
    CallEffect::clear(request);
    if (watch.was_slow()) ++ready_threads_;
    ++idle_threads_;
    size = stopping_ ? -EAGAIN : spin_for_request(request);
  }
}

}  // namespace xlfs
