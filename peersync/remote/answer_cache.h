#pragma once

#include <mutex>

#include "engine/base/clock.h"
#include "engine/base/lru_map.h"
#include "engine/base/result.h"

namespace xlfs::remote {

// Keeps large answers of the store's for a while, within a limit. Thread-safe.
template <typename Answer>
class AnswerCache {
 public:
  using AnswerPtr = std::shared_ptr<const Answer>;

  // Gives the answer that is kept under `name`, or else what `ask` gives. `ask` also sets what the
  // answer costs, in entries, and for how long it may be kept.
  template <typename Ask>
  Result<AnswerPtr> get(const std::string& name, const Ask& ask) {
    std::unique_lock lock(mutex_);
    if (const Kept* known = kept_.use(name); known != nullptr && steady_now() < known->until)
      return known->answer;
    lock.unlock();
    uint64_t entries = 0;
    std::chrono::milliseconds lifetime{};
    const auto answer = std::make_shared<const Answer>(XLFS_TRY(ask(entries, lifetime)));
    lock.lock();
    kept_.put(name, {answer, steady_now() + lifetime}, entries + 1);
    while (kept_.cost() > kMaxEntries && kept_.size() > kMinAnswers) kept_.erase(kept_.begin());
    return answer;
  }

 private:
  static constexpr uint64_t kMaxEntries = 100'000;
  // A walk needs the directories above the one that it is in, however large they are.
  static constexpr size_t kMinAnswers = 8;

  struct Kept {
    AnswerPtr answer;
    SteadyTime until;
  };

  std::mutex mutex_;
  LruMap<Kept> kept_;
};

// What the store held at a time changes only as old versions expire, once that time is long past.
inline std::chrono::milliseconds lifetime_of_past(Timestamp at, Timestamp now,
                                                  std::chrono::milliseconds freshness) {
  return at + 1min < now ? std::max<std::chrono::milliseconds>(freshness, 1min)
                         : std::max<std::chrono::milliseconds>(freshness, 1s);
}

}  // namespace xlfs::remote
