#pragma once

#include <condition_variable>
#include <thread>

#include "peersync/replication/log_tally.h"
#include "peersync/replication/progress.h"
#include "peersync/replication/reconciler.h"
#include "peersync/site/documents.h"

namespace xlfs {

// Sends one peer what it is owed. One thread follows the change log and does whatever is quick;
// another moves large files. Thread-safe.
class PeerLink {
 public:
  struct Settings {
    SiteEntry site;
    std::string secret;
    // Runs when saved_cursor() has moved.
    std::function<void()> on_saved;
  };

  // Drops what was saved of a peer, so that its next link starts with a walk.
  static Result<void> forget(LocalStore& store, const Uuid& peer);

  PeerLink(LocalStore& store, const Clock& clock, const Logger& logger, Settings settings);
  ~PeerLink() { stop(); }

  void start();
  // Ends the threads, then writes the marks and saves the cursor.
  void stop();
  // There is something new in the log.
  void wake();

  const Settings& settings() const { return settings_; }
  PeerStatus status();
  Receipts& receipts() { return receipts_; }
  // The log is no longer needed up to here.
  BatchId saved_cursor() const { return saved_cursor_; }

  // Whether the peer holds all that was committed up to `batch`, waiting for it until `deadline`.
  bool wait_for(BatchId batch, Progress::Instant deadline);
  // The batch that the peer must also have, because it replaced something before that was sent.
  BatchId superseded_until();
  // Sets a key aside if any of `versions` is owed and the log is not about to name it.
  void requeue(const Place& place, std::span<const ObjectVersion> versions);

 private:
  void run_quick_lane(const std::stop_token& stop);
  void run_slow_lane(const std::stop_token& stop);
  bool greet();
  // Each of these three gives whether it got anything done.
  bool follow_log(bool online);
  bool continue_walk();
  bool retry(Pace lane);
  void begin_walk(bool keep_cursor);
  Result<std::optional<Place>> walk_page(const Place& after, std::vector<Work>& works);
  std::optional<Work> work_for(const Place& place, std::span<const ObjectVersion> versions);
  // Empty if the peer went away.
  std::optional<std::vector<Verdict>> attempt(std::span<const Work> works, Pace pace);
  // Does the work or sets it aside. False if the peer went away.
  bool dispatch(std::vector<Work> works);
  void note_local_error(const Result<void>& outcome);
  void write_receipts();
  void save();

  LocalStore& store_;
  const Clock& clock_;
  const Logger& logger_;
  const Settings settings_;
  PeerClient client_;
  Receipts receipts_;
  LogTally tally_;
  std::atomic<uint64_t> sent_count_ = 0;
  std::atomic<BatchId> saved_cursor_{};
  std::atomic<bool> is_xlfs_ = false;
  std::atomic<bool> online_ = false;

  // Only for the quick lane, and for stop() once that has ended.
  std::string saved_;
  Progress::Instant next_walk_;
  // The next batch needs the peer, so the log is not read again while that is offline.
  std::optional<BatchId> blocked_at_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  Progress progress_;
  bool woken_ = false;
  // Keys are being sent that are not in `progress_`, so none may be added to it from outside.
  bool dispatching_ = false;
  BatchId superseded_until_{};
  std::optional<Timestamp> last_online_;
  std::string peer_error_ = "it has not been reached yet";
  std::string local_error_;

  std::jthread quick_lane_;
  std::jthread slow_lane_;
};

}  // namespace xlfs
