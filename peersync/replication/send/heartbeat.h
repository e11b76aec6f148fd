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

  // The caller of the functions below must hold the link's mutex.

  // Asks for the watermark to move up to `cut` as soon as it can, rather than at the next beat. If
  // a program waits for that, the cut is proposed to the peer while its data is still on the way.
  void hurry(BatchId cut, bool is_awaited = false);
  // The last watermark that the peer has stored on its drives.
  std::optional<BatchId> acknowledged() const { return acknowledged_; }
  // The latest time at which that watermark was all that this site had.
  Timestamp acknowledged_at() const { return acknowledged_at_; }
  // Asks for the next notice to be sent at once.
  void beat_soon() {
    is_due_ = true;
    link_.changed.notify_all();
  }
  // Whether a checkpoint belongs to a cut that the peer has, may have, or is being sent.
  bool pins(const RetiredCheckpoint& checkpoint) const;
  // The heartbeat no longer needs the change log up to this batch.
  BatchId position() const;
  // Why the peer refuses notices although it is online, or "".
  const std::string& error() const { return error_; }

 private:
  void run(const std::stop_token& stop);
  void move_watermark();
  // Needs the link's mutex.
  void reach(Cut cut);
  bool is_hurried() const;
  // Sends a notice if one is due. Gives whether another should follow at once.
  bool beat(const CutTracker::View& view);
  void add_names(wire::Notice& notice, const CutTracker::View& view);
  // Gives nothing unless the peer needs only some new versions of files to have `cut`.
  std::optional<wire::Proposal> propose(const Cut& cut, BatchId delivered);
  // Gives whether the peer will then have all of this site's timeline.
  Result<bool> add_timeline(wire::Notice& notice);
  Result<wire::NoticeReply> deliver(const wire::Notice& notice);
  void name_backlog_first(const std::stop_token& stop);

  LinkContext& link_;
  Presence& presence_;
  const BatchId started_at_;

  // Only the heartbeat's thread uses these.
  SteadyTime beaten_;
  // The batches after `through_` and up to this one have been read, and hold nothing to announce.
  BatchId scanned_{};
  bool told_complete_ = false;
  wire::TimelinePosition timeline_;
  // The parts of the last notice whose change is worth another notice at once.
  using Told = std::tuple<TermId, bool, bool, bool, uint64_t, Gaps>;
  Told told_;

  // The link's mutex guards these.
  std::optional<BatchId> wanted_;
  // The last cut that a program has waited for, and the last that has been proposed or found unfit.
  BatchId awaited_{};
  BatchId proposed_{};
  // What `wanted_` was when the thread last looked for a new cut.
  std::optional<BatchId> looked_for_;
  bool is_due_ = false;
  // The last batch whose names the peer has. Absent until the peer has answered.
  std::optional<BatchId> through_;
  std::optional<BatchId> acknowledged_;
  Timestamp acknowledged_at_;
  std::string error_;

  std::jthread thread_;
};

}  // namespace xlfs
