#include "peersync/state/change_follower.h"

#include "engine/base/codec.h"
#include "engine/base/sleep.h"

namespace xlfs {
namespace {

constexpr uint64_t kStateVersion = 1;
constexpr size_t kChangesPerTurn = 1000;
// A pause between rounds lets commits gather, so that the consumer's own writes stay few.
constexpr auto kRest = 50ms;
constexpr auto kRestAfterFailure = 2s;
constexpr auto kSaveInterval = 5s;

}  // namespace

ChangeFollower::ChangeFollower(std::string name, ChangeConsumer& consumer, LocalStore& store,
                               const Logger& logger)
    : name_(std::move(name)),
      consumer_(consumer),
      store_(store),
      logger_(logger),
      place_(store.last_batch()) {
  if (const auto stored = store_.load_state(name_ + "-place")) {
    Decoder in(*stored);
    is_following_ = in.number() == kStateVersion && in.flag();
    if (is_following_) place_ = std::min(place_, BatchId{in.number()});
  }
  if (is_following_) store_.hold_changes(name_, place_);
  store_.add_listener(*this);
}

ChangeFollower::~ChangeFollower() {
  stop();
  store_.remove_listener(*this);
}

void ChangeFollower::start() {
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void ChangeFollower::stop() {
  if (!thread_.joinable()) return;
  const std::stop_token stopped = thread_.get_stop_token();
  thread_ = {};
  const std::lock_guard turn(turn_mutex_);
  Result<void> result = advance(stopped);
  if (result && has_moved_) result = save_place(true);
  if (!result) logger_.debug("cannot save ", name_, ": ", result.error().message);
}

void ChangeFollower::wake() {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(is_woken_, true)) wake_.notify_all();
}

void ChangeFollower::on_commit(const CommittedBatch& batch) {
  if (batch.writer == Writer::kInternal) return;
  const std::lock_guard lock(mutex_);
  newest_ = std::max(newest_, batch.id);
  if (!std::exchange(is_woken_, true)) wake_.notify_all();
}

Result<void> ChangeFollower::catch_up() {
  const std::lock_guard turn(turn_mutex_);
  return advance({});
}

Result<void> ChangeFollower::save_place(bool is_following) {
  const auto place = static_cast<uint64_t>(place_);
  XLFS_TRY(store_.save_state(
      name_ + "-place", Encoder().number(kStateVersion).flag(is_following).number(place).take()));
  store_.hold_changes(name_, is_following ? std::optional(place_) : std::nullopt);
  is_following_ = is_following;
  has_moved_ = false;
  saved_at_ = steady_now();
  return {};
}

// Takes at least one step, even if `stop` is requested.
Result<void> ChangeFollower::advance(const std::stop_token& stop) {
  const BatchId last = store_.last_batch();
  if (!consumer_.wants_changes()) {
    place_ = last;
    return is_following_ ? save_place(false) : Result<void>();
  }
  const bool was_following = is_following_;
  if (!was_following) {
    store_.hold_changes(name_, place_);
    XLFS_TRY(save_place(true));
  }
  do {
    const auto batches = store_.changes(place_, kChangesPerTurn);
    if (batches.is(ErrorCode::kStale)) {
      if (was_following) consumer_.missed_changes();
      place_ = last;
      return save_place(true);
    }
    if (!batches) return batches.error();
    XLFS_TRY(consumer_.consume(*batches));
    place_ = batches->empty() ? std::max(place_, last) : batches->back().id;
    has_moved_ = has_moved_ || !batches->empty();
    if (has_moved_ && steady_now() >= saved_at_ + kSaveInterval) XLFS_TRY(save_place(true));
  } while (place_ < last && !stop.stop_requested());
  return {};
}

void ChangeFollower::run(const std::stop_token& stop) {
  std::string last_failure;
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    wake_.wait_for(lock, stop, kSaveInterval, [this] { return is_woken_; });
    is_woken_ = false;
    lock.unlock();

    std::unique_lock turn(turn_mutex_);
    const Result<void> result = advance(stop);
    const BatchId place = place_;
    turn.unlock();
    const std::string failure = result ? "" : result.error().message;
    if (!result && failure != last_failure) logger_.warn(name_, " must wait: ", failure);
    last_failure = failure;

    lock.lock();
    // A batch can be announced before it is readable, while an earlier one is still being written.
    is_woken_ = is_woken_ || !result || place < newest_;
    lock.unlock();
    sleep_unless_stopped(stop, result ? kRest : kRestAfterFailure);
  }
}

}  // namespace xlfs
