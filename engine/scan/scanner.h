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
  // This includes the time spent resting.
  std::chrono::nanoseconds duration{};
  Timestamp ended_at;
};

struct ScannerStatus {
  bool scanning = false;
  uint64_t cycles_completed = 0;
  // The keys of the cycle in progress, since this process began or resumed it.
  uint64_t keys_scanned = 0;
  std::optional<Timestamp> last_completed_at;
  std::optional<ScanCycle> last_whole_cycle;
  // The pause between cycles at the present speed.
  std::chrono::seconds pause{};
  // These two count from the start of the daemon.
  uint64_t total_keys = 0;
  uint64_t total_versions = 0;
};

// The site's one background walk over all keys. Thread-safe.
//
// A *cycle* goes through the buckets and their keys in order, and shows each key to every visitor,
// which heals it, expires its old versions, or the like. The scanner rests in proportion to its
// work. It saves its place now and then, so a cycle goes on after a restart, and may then show some
// keys twice. No promise of the store depends on the scanner.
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
  // Ends the scanner's thread and saves its place. Call this before the store closes.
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
