#include "engine/scan/scanner.h"

#include <algorithm>
#include <array>

#include "engine/base/codec.h"

namespace xlfs {
namespace {

constexpr std::string_view kStateName = "scanner";
constexpr uint64_t kStateVersion = 1;
constexpr auto kSaveInterval = 1min;
// Shorter rests are saved up, since each costs a context switch.
constexpr auto kShortestRest = 5ms;

struct Pace {
  std::string_view name;
  // The scanner rests this many times as long as it works, but not beyond the longest rest.
  int rest_factor;
  std::chrono::milliseconds longest_rest;
  std::chrono::seconds cycle_pause;
};

// By ScanSpeed.
constexpr std::array<Pace, 5> kPaces{{{"slowest", 100, 15s, 30min},
                                      {"slow", 10, 15s, 1min},
                                      {"default", 2, 1s, 1min},
                                      {"fast", 1, 100ms, 1min},
                                      {"fastest", 0, 0ms, 1s}}};

const Pace& pace_of(ScanSpeed speed) {
  return kPaces.at(static_cast<size_t>(speed));
}

}  // namespace

Result<ScanSpeed> parse_scan_speed(std::string_view name) {
  for (size_t i = 0; i < kPaces.size(); ++i) {
    if (kPaces[i].name == name) return static_cast<ScanSpeed>(i);
  }
  return invalid("\"", name, "\" is no scanner speed; use slowest, slow, default, fast or fastest");
}

Scanner::Scanner(LocalStore& store, const Clock& clock, const Logger& logger, ScanSpeed speed)
    : store_(store), clock_(clock), logger_(logger), speed_(speed) {}

Scanner::~Scanner() {
  stop();
}

void Scanner::add_visitor(ScanVisitor& visitor) {
  visitors_.push_back(&visitor);
}

void Scanner::start() {
  thread_ = std::jthread([this] { run(); });
}

void Scanner::request_stop() {
  const std::lock_guard lock(mutex_);
  stopping_ = true;
  wake_.notify_all();
}

void Scanner::stop() {
  request_stop();
  if (thread_.joinable()) thread_.join();
}

void Scanner::start_cycle_now() {
  const std::lock_guard lock(mutex_);
  cycle_wanted_ = true;
  wake_.notify_all();
}

void Scanner::set_speed(ScanSpeed speed) {
  const std::lock_guard lock(mutex_);
  speed_ = speed;
  wake_.notify_all();
}

ScannerStatus Scanner::status() {
  const std::lock_guard lock(mutex_);
  status_.pause = pace_of(speed_).cycle_pause;
  return status_;
}

void Scanner::run() {
  for (;;) {
    std::unique_lock lock(mutex_);
    const auto since = steady_now();
    const auto due = [&] { return since + pace_of(speed_).cycle_pause; };
    while (!stopping_ && !cycle_wanted_ && steady_now() < due()) wake_.wait_until(lock, due());
    if (stopping_) return;
    cycle_wanted_ = false;
    lock.unlock();
    const Result<void> cycle = run_cycle();
    if (!cycle && !cycle.is(ErrorCode::kUnavailable)) {
      logger_.warn("the scanner will go on later: " + cycle.error().message);
    }
  }
}

bool Scanner::throttle(std::chrono::nanoseconds worked, size_t versions) {
  std::unique_lock lock(mutex_);
  ++status_.keys_scanned;
  ++status_.total_keys;
  status_.total_versions += versions;
  const Pace& pace = pace_of(speed_);
  rest_owed_ += std::min<std::chrono::nanoseconds>(worked * pace.rest_factor, pace.longest_rest);
  if (rest_owed_ >= kShortestRest) {
    wake_.wait_for(lock, std::exchange(rest_owed_, {}), [this] { return stopping_; });
  }
  return !stopping_;
}

Scanner::Place Scanner::load_place() {
  const auto stored = store_.load_state(kStateName);
  if (!stored) return {};
  Decoder in(*stored);
  if (in.number() != kStateVersion) return {};
  Place place{in.string(), in.string()};
  return in.ok() ? place : Place();
}

void Scanner::save_place(const Place& place) {
  saved_at_ = steady_now();
  const std::string bytes =
      Encoder().number(kStateVersion).bytes(place.bucket).bytes(place.key).take();
  // If the place is not saved, the next run only repeats some work.
  const Result<void> saved = store_.save_state(kStateName, bytes);
  if (!saved) logger_.debug("cannot save the scanner's place: " + saved.error().message);
}

Result<void> Scanner::scan_bucket(Place& place) {
  bool go_on = true;
  auto rested_at = steady_now();
  const auto visit = [&](std::string_view key, std::span<const ObjectVersion> versions) {
    for (ScanVisitor* visitor : visitors_) {
      versions.empty() ? visitor->visit_damaged(place.bucket, key)
                       : visitor->visit(place.bucket, key, versions);
    }
    place.key = key;
    if (steady_now() - saved_at_ > kSaveInterval) save_place(place);
    go_on = throttle(steady_now() - rested_at, versions.size());
    rested_at = steady_now();
    return go_on;
  };
  Result<void> walked = store_.walk_all(place.bucket, std::string(place.key), visit);
  if (!walked && !walked.is(ErrorCode::kNoSuchBucket)) return walked;
  if (!go_on) return Error(ErrorCode::kUnavailable, "the scanner was stopped");
  return {};
}

Result<void> Scanner::run_cycle() {
  const std::lock_guard cycle(cycle_mutex_);
  const std::vector<BucketInfo> buckets = XLFS_TRY(store_.buckets());
  Place place = load_place();
  const bool resumed = !place.bucket.empty();
  const auto started_at = saved_at_ = steady_now();
  {
    const std::lock_guard lock(mutex_);
    status_.scanning = true;
    status_.keys_scanned = 0;
  }
  for (ScanVisitor* visitor : visitors_) visitor->begin_cycle(resumed);
  Result<void> result;
  for (const BucketInfo& bucket : buckets) {
    if (!result || bucket.name < place.bucket) continue;
    if (bucket.name != place.bucket) place = {bucket.name};
    result = scan_bucket(place);
  }
  if (result) {
    for (ScanVisitor* visitor : visitors_) visitor->end_cycle();
  }
  // A short cycle writes nothing, so that idle disks can rest.
  if (!result || resumed || saved_at_ != started_at) save_place(result ? Place() : place);

  const std::lock_guard lock(mutex_);
  status_.scanning = false;
  if (result) {
    ++status_.cycles_completed;
    status_.last_completed_at = clock_.now();
    if (!resumed) {
      status_.last_whole_cycle = {status_.keys_scanned, steady_now() - started_at,
                                  *status_.last_completed_at};
    }
  }
  return result;
}

}  // namespace xlfs
