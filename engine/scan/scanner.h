#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "engine/scan/scan_visitor.h"
#include "engine/store/local_store.h"

namespace xlfs {

enum class ScanSpeed { kSlowest, kSlow, kDefault, kFast, kFastest };

// Takes "slowest", "slow", "default", "fast" or "fastest".
Result<ScanSpeed> parse_scan_speed(std::string_view name);

// A cycle that this process ran from its first key to its last.
struct ScanCycle {
  uint64_t keys = 0;
  // With its rests.
  std::chrono::nanoseconds duration{};
  Timestamp ended_at;
};

struct ScannerStatus {
  bool scanning = false;
  uint64_t cycles_completed = 0;
  // Of the cycle in progress, since this process began or resumed it.
  uint64_t keys_scanned = 0;
  std::optional<Timestamp> last_completed_at;
  std::optional<ScanCycle> last_whole_cycle;
  // Between cycles, at the present speed.
  std::chrono::seconds pause{};
  // Since the start.
  uint64_t total_keys = 0;
  uint64_t total_versions = 0;
};

// One throttled walk over every bucket, which goes on after a restart where it stopped.
// Thread-safe.
class Scanner {
 public:
  // The references, and the visitors, must outlive the scanner.
  Scanner(LocalStore& store, const Clock& clock, const Logger& logger,
          ScanSpeed speed = ScanSpeed::kDefault);
  ~Scanner();

  // Only before start() or run_cycle().
  void add_visitor(ScanVisitor& visitor);
  // Runs cycles on a thread of its own, with the speed's pause before each.
  void start();
  // Makes a cycle in progress stop after its current key, without waiting for that.
  void request_stop();
  // Ends that thread and saves its place. Call it before the store closes.
  void stop();
  // Ends the pause between cycles.
  void start_cycle_now();
  void set_speed(ScanSpeed speed);
  // Runs a cycle, or the rest of one, on this thread. kUnavailable if stop() interrupts it.
  Result<void> run_cycle();

  ScannerStatus status();

 private:
  struct Place {
    std::string bucket;
    std::string key;
  };

  void run();
  Result<void> scan_bucket(Place& place);
  // Counts a key, and rests in proportion to `worked`. False if the scanner is stopping.
  bool throttle(std::chrono::nanoseconds worked, size_t versions);
  Place load_place();
  void save_place(const Place& place);

  LocalStore& store_;
  const Clock& clock_;
  const Logger& logger_;
  std::vector<ScanVisitor*> visitors_;

  // Held for a whole cycle.
  std::mutex cycle_mutex_;
  std::chrono::nanoseconds rest_owed_{};
  SteadyTime saved_at_;

  std::mutex mutex_;
  std::condition_variable wake_;
  ScanSpeed speed_;
  ScannerStatus status_;
  bool cycle_wanted_ = false;
  bool stopping_ = false;
  std::jthread thread_;
};

}  // namespace xlfs
