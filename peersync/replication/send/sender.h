#pragma once

#include <thread>

#include "peersync/replication/send/presence.h"
#include "peersync/replication/send/store_walk.h"
#include "peersync/replication/stats/log_tally.h"

namespace xlfs {

// Moves a link's data. One thread follows the change log and does whatever is quick; a pool of
// others moves large files. Thread-safe.
class Sender {
 public:
  Sender(LinkContext& link, Presence& presence);

  void start();
  void request_stop() { quick_lane_.request_stop(); }
  void join() { quick_lane_.join(); }
  // There is something new to send.
  void wake();

  // Has a key tried at once if it is set aside, or sets it aside if any of `versions` is owed and
  // the log is not about to name it.
  void requeue(const Place& place, std::span<const ObjectVersion> versions);
  // Adds what lies past the cursor to the counts. False if the log could not be read.
  bool count_unread(PeerStatus& status) { return tally_.describe(status); }

  // The rest are called with the link's mutex held.

  // The batch that the peer must also have, because it replaced something before that was sent.
  BatchId superseded_until() const { return superseded_until_; }
  // The cursor, less any batches at its end that are not in the change log.
  BatchId cursor_to_save() const { return cursor_to_save_; }
  // Whether the work of this batch may have been left to a walk.
  bool may_have_skipped(BatchId batch) const;
  const std::string& local_error() const { return local_error_; }
  // Makes a page of the walk that is being sent count for nothing.
  void restart_walk(bool finds_owed);

 private:
  void run_quick_lane(const std::stop_token& stop);
  void run_slow_lane(const std::stop_token& stop, size_t index);
  // Each of these three gives whether it got anything done.
  bool follow_log(bool may_send);
  bool continue_walk();
  bool retry(Pace lane);
  // The batches after `cursor` to send together. They last until the next call.
  Result<std::span<const CommittedBatch>> next_round(BatchId cursor, bool may_send);
  void skip_lost_log();
  // Empty if the peer went away.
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

  // Only for the quick lane.
  SteadyTime next_walk_;
  std::vector<CommittedBatch> read_ahead_;
  // The next batch needs the peer, so the log is not read again while that is offline.
  std::optional<BatchId> blocked_at_;

  // Under the link's mutex.
  bool woken_ = false;
  // What the quick lane is sending that is not set aside, and so may not be from outside.
  std::set<Place> dispatching_;
  BatchId superseded_until_{};
  BatchId cursor_to_save_{};
  BatchId skipped_until_{};
  uint64_t walk_number_ = 0;
  std::string local_error_;
  SteadyTime next_warning_;
  std::condition_variable_any slow_work_;

  // It owns the slow lanes.
  std::jthread quick_lane_;
};

}  // namespace xlfs
