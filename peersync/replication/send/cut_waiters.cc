#include "peersync/replication/send/cut_waiters.h"

namespace xlfs {
namespace {

Error wait_interrupted() {
  return Error(
      ErrorCode::kNotConfirmed,
      "not confirmed: the write is stored here, but the wait for the peers was interrupted");
}

}  // namespace

void CutWaiters::add(CutWait wait) {
  std::unique_lock lock(mutex_);
  if (is_stopped_) {
    lock.unlock();
    return wait.done(wait_interrupted());
  }
  arrivals_.push_back({std::move(wait)});
  if (!thread_.joinable())
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  changed_.notify_all();
}

void CutWaiters::wake() {
  const std::lock_guard lock(mutex_);
  if (is_waiting_ && !std::exchange(is_woken_, true)) changed_.notify_all();
}

void CutWaiters::stop() {
  {
    const std::lock_guard lock(mutex_);
    is_stopped_ = true;
  }
  thread_ = {};
}

std::optional<Result<void>> CutWaiters::check(Waiter& waiter, const Links& links) {
  bool waits = false;
  for (const auto& link : links) {
    auto outcome = link->check_cut(
        waiter.wait, waiter.moved_at.try_emplace(link->id(), waiter.began).first->second);
    if (outcome && !*outcome) return outcome;
    waits = waits || !outcome;
  }
  if (!waits) return Result<void>();
  if (!waiter.wait.cancelled || !waiter.wait.cancelled()) return std::nullopt;
  // Only strict mode promises that the peer has the write, so otherwise a cancelled wait succeeds.
  const auto is_strict = [](const auto& link) { return link->mode() == PeerMode::kStrict; };
  return std::ranges::any_of(links, is_strict) ? wait_interrupted() : Result<void>();
}

void CutWaiters::run(const std::stop_token& stop) {
  std::list<Waiter> waiters;
  for (bool is_last = false; !is_last;) {
    std::unique_lock lock(mutex_);
    is_waiting_ = !waiters.empty();
    const auto has_news = [this] { return is_woken_ || !arrivals_.empty(); };
    is_waiting_ ? changed_.wait_for(lock, stop, kCancelPoll, has_news)
                : changed_.wait(lock, stop, has_news);
    is_woken_ = false;
    is_waiting_ = true;
    is_last = stop.stop_requested();
    waiters.splice(waiters.end(), arrivals_);
    lock.unlock();

    const Links links = links_();
    waiters.remove_if([&](Waiter& waiter) {
      const std::optional<Result<void>> outcome = check(waiter, links);
      if (outcome || is_last) waiter.wait.done(outcome.value_or(wait_interrupted()));
      return outcome.has_value();
    });
  }
}

}  // namespace xlfs
