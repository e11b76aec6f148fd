#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "engine/scan/scrub_state.h"
#include "engine/store/local_store.h"

namespace xlfs {

struct ScrubStatus {
  // Empty if the scrub is switched off.
  std::optional<std::chrono::milliseconds> period;
  std::optional<ScrubPass> running;
  std::optional<ScrubPass> last;
  // The last pass ended so long ago that something must be wrong.
  bool is_overdue = false;
  // Why the running pass cannot go on just now, or "".
  std::string error;
  // The versions that the scrub could not mend, and that are still lost as far as it knows.
  uint64_t versions_lost = 0;
  // The sums since the daemon started.
  HealCounts totals;
};

// Reads and verifies every byte on every drive once in each period, and mends what is damaged.
// Thread-safe.
//
// A *pass* heals each key deeply, in order, so it covers parity, inline shards and every copy of
// xl.meta. It reads at the rate that would get it through in a quarter of the period, and never
// works more than half of the time. It saves its place now and then, in the middle of a large file
// too, and goes on from there after a restart.
class Scrubber {
 public:
  // The references must outlive the scrubber. Without a period, no pass starts by itself.
  Scrubber(LocalStore& store, const Clock& clock, const Logger& logger,
           std::optional<std::chrono::milliseconds> period);
  ~Scrubber() { stop(); }

  // Calls run_due() again and again, on a thread of its own.
  void start();
  // Makes a pass in progress stop, without waiting for that.
  void request_stop();
  // Ends a pass in progress, and saves its place. Call this before the store closes.
  void stop();
  // Runs a pass, or the rest of one, on this thread if it is due. Then tries the lost keys again,
  // if that is due. kUnavailable if stop() interrupts it.
  Result<void> run_due();
  // Call this after a deep heal of the whole site, which knows better what is lost.
  void note_deep_heal(const HealReport& report);

  ScrubStatus status();

 private:
  using Name = ScrubState::Name;

  Result<bool> is_pass_due();
  Result<void> run_pass();
  Result<void> scrub_bucket(const std::string& bucket);
  Result<void> scrub_key(const Name& name);
  // Heals a key deeply at the scrub's pace, and notes what stays lost. `memory` may be null.
  Result<HealCounts> heal(const Name& name, ScrubMemory* memory);
  Result<void> retry_lost();
  // Sets the rate, and waits while a drive is being healed.
  Result<void> look_at_site();
  // Rests for as long as reading that much calls for, and saves the place if that is due.
  Result<void> pace(uint64_t bytes);
  Result<void> rest(std::chrono::nanoseconds time);
  void save();

  LocalStore& store_;
  const Clock& clock_;
  const Logger& logger_;
  const std::optional<std::chrono::milliseconds> period_;

  // Held for a whole run_due(), and guards the members up to the next blank line.
  std::mutex run_mutex_;
  ScrubMemory memory_;
  double bytes_per_s_ = 0;
  SteadyTime worked_since_;
  std::chrono::nanoseconds rest_owed_{};
  SteadyTime looked_at_;
  SteadyTime saved_at_;
  Timestamp retried_at_;
  std::chrono::seconds retry_pause_{};

  std::mutex mutex_;
  std::condition_variable wake_;
  std::atomic<bool> stopping_ = false;
  ScrubState state_;
  bool has_unsaved_news_ = false;
  std::string error_;
  HealCounts totals_;
  std::jthread thread_;
};

}  // namespace xlfs
