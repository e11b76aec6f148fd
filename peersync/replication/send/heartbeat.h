#pragma once

#include <thread>

#include "peersync/replication/send/presence.h"
#include "peersync/replication/wire/notice.h"

namespace xlfs {

// A link's heartbeat. It finds out when the peer comes and goes, moves the watermark, and tells an
// xlfs peer the names of what is on its way. Thread-safe.
class Heartbeat {
 public:
  Heartbeat(LinkContext& link, Presence& presence);

  void start();
  void request_stop() { thread_.request_stop(); }
  void join() { thread_.join(); }

  // The rest are called with the link's mutex held.

  // Has the watermark moved up to `cut` as soon as it can be, rather than at the next beat.
  void hurry(BatchId cut);
  // The last watermark that the peer holds on its drives.
  std::optional<BatchId> acknowledged() const { return acknowledged_; }
  // Has the next notice go at once.
  void beat_soon() {
    is_due_ = true;
    link_.changed.notify_all();
  }
  // Whether a checkpoint belongs to a cut that the peer has, may have, or is being sent.
  bool pins(const RetiredCheckpoint& checkpoint) const;
  // The log is no longer needed up to here.
  BatchId position() const;
  // Why the peer, though online, takes no notices. Empty if it does.
  const std::string& error() const { return error_; }

 private:
  void run(const std::stop_token& stop);
  void move_watermark();
  bool is_hurried() const;
  // Gives whether there is more to tell at once.
  bool beat(const CutTracker::View& view);
  void add_names(wire::Notice& notice, const CutTracker::View& view);
  // Gives whether the peer will then have all of this site's timeline.
  Result<bool> add_timeline(wire::Notice& notice);
  Result<wire::NoticeReply> deliver(const wire::Notice& notice);
  void name_backlog_first(const std::stop_token& stop);

  LinkContext& link_;
  Presence& presence_;
  const BatchId started_at_;

  // Only for the thread.
  SteadyTime beaten_;
  // No batch after `through_` and up to here has a name.
  BatchId scanned_{};
  bool told_complete_ = false;
  wire::TimelinePosition timeline_;
  // What the last notice said that is worth another at once when it changes.
  using Told = std::tuple<TermId, bool, bool, bool, uint64_t, Gaps>;
  Told told_;

  // Under the link's mutex.
  std::optional<BatchId> wanted_;
  bool is_due_ = false;
  // Absent until the peer has answered: the last batch whose names it has.
  std::optional<BatchId> through_;
  std::optional<BatchId> acknowledged_;
  std::string error_;

  std::jthread thread_;
};

}  // namespace xlfs
