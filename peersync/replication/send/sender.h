#pragma once

#include <shared_mutex>
#include <thread>

#include "peersync/replication/send/presence.h"
#include "peersync/replication/send/store_walk.h"
#include "peersync/replication/stats/log_tally.h"

namespace xlfs {

// Sends a link's data. One thread, the quick lane, follows the change log and does whatever is
// quick, a round at a time (round_limit.h). Other threads, the slow lanes, send large files.
// Thread-safe.
class Sender {
 public:
  Sender(LinkContext& link, Presence& presence);

  void start();
  void request_stop() { quick_lane_.request_stop(); }
  void join() { quick_lane_.join(); }
  // Says that there is something new to send.
  void wake();

  // Retries a key at once if it is set aside. Otherwise sets it aside if any of `versions` is owed
  // and the cursor is not about to reach that version in the log.
  void requeue(const Place& place, std::span<const ObjectVersion> versions);
  // While this lives, nothing is offered to the peer.
  struct Silence {
    std::unique_lock<std::shared_mutex> lock;
    // No version of a later batch has ever been offered.
    BatchId offered_until{};
  };
  // Empty unless the peer is away, and no transfer is still failing.
  std::optional<Silence> keep_silent();
  // Adds what lies past the cursor to the counts. False if the log could not be read.
  bool count_unread(PeerStatus& status) { return tally_.describe(status); }

  // The caller of the functions below must hold the link's mutex.

  // The peer must also have this batch, because a version was replaced before it could be sent.
  BatchId superseded_until() const { return superseded_until_; }
  // The cursor, less any batches at its end that are not in the change log.
  BatchId cursor_to_save() const { return cursor_to_save_; }
  bool is_in_round() const { return !dispatching_.empty(); }
  // Whether the work of this batch may have been left to a walk.
  bool may_have_skipped(BatchId batch) const;
  const std::string& local_error() const { return local_error_; }
  // Starts the walk again. A page of the old walk that is being sent no longer moves the walk on.
  void restart_walk(bool finds_owed);

 private:
  void run_quick_lane(const std::stop_token& stop);
  void run_slow_lane(const std::stop_token& stop, size_t index);
  // Each of these three gives whether it got anything done.
  bool follow_log(bool may_send);
  bool continue_walk();
  bool retry(Pace lane);
  // Gives the batches after `cursor` to send together. The span lasts until the next call.
  Result<std::span<const CommittedBatch>> next_round(BatchId cursor, bool may_send);
  void skip_lost_log();
  // Sends the work, and gives a verdict for each. Gives nothing if the peer went away.
  std::optional<std::vector<Verdict>> attempt(std::span<const Work> works, Pace pace);
  // Does the work or sets it aside. False if the peer went away.
  bool dispatch(std::vector<Work> works);
  void note_local_error(const Result<void>& outcome);
  // Needs the link's mutex.
  void note_if_caught_up();

  LinkContext& link_;
  LocalStore& store_;
  Presence& presence_;
  LogTally tally_;

  // Each attempt holds this shared. It is taken before the link's mutex.
  std::shared_mutex offering_;
  // As in Silence, or kNoBatch after an attempt. The link's mutex guards it.
  BatchId offered_until_;

  // Only the quick lane uses these.
  SteadyTime next_walk_;
  std::vector<CommittedBatch> read_ahead_;
  // The cursor, if the next batch needs the peer. That batch is not reread while sending is off.
  std::optional<BatchId> blocked_at_;

  // The link's mutex guards these.
  bool woken_ = false;
  // The places that the quick lane is sending, which requeue() must not set aside meanwhile.
  std::set<Place> dispatching_;
  BatchId superseded_until_{};
  BatchId cursor_to_save_{};
  BatchId skipped_until_{};
  uint64_t walk_number_ = 0;
  std::string local_error_;
  SteadyTime next_warning_;
  std::condition_variable_any slow_work_;

  // This thread owns the threads of the slow lanes.
  std::jthread quick_lane_;
};

}  // namespace xlfs
