#pragma once

#include "peersync/replication/wire/peer_status.h"
#include "peersync/replication/wire/terms.h"
#include "peersync/replication/wire/work.h"

namespace xlfs {

// How far one peer has got: all that was committed up to the cursor has been sent, or is set aside
// here, or will be found by a walk. Not thread-safe.
class Progress {
 public:
  using Instant = SteadyTime;

  static Result<Progress> decode(std::string_view bytes);
  // With `saved_cursor`, which is not later, in place of the cursor.
  std::string encode(BatchId saved_cursor) const;

  BatchId cursor{};
  // Set during a walk of the whole store: the last key that it has dealt with.
  std::optional<Place> walk;
  // The walk looks for changes that the log does not name. Otherwise it only resends.
  bool walk_finds_owed = false;
  // The walk resends the replicas, received up to this time, of sites that are not peers.
  std::optional<Timestamp> orphans_until;
  std::optional<ResyncStatus> resync;
  // Some work was given up for lack of room. Its marks remain, for another walk to find.
  bool overflowed = false;
  bool is_xlfs = false;
  // This site's peers, so that a removal is noticed even across a crash.
  std::set<Uuid> peers;
  // Dated zero if nothing was waiting behind it when it was saved.
  std::optional<Cut> watermark;
  // The cut that is to be the next watermark. It is not saved.
  std::optional<Cut> target;
  // The batch of the last watermark that had no exceptions.
  std::optional<BatchId> whole_cut;
  // This site held data when the link was made, and no cut has arrived since.
  bool is_first_copy = false;
  // As the peer last told it.
  std::optional<SiteStanding> standing;
  // The last term that this site opened and began a walk for, and until that ends the same again.
  // Such a walk offers the peer all older versions.
  TermId offered_for{};
  TermId resends_before{};
  // What was given up, until the watermark has passed it. It is not saved.
  Gaps given_up;

  // Starts again from the first key, for this and every earlier reason.
  void begin_walk(bool finds_owed);
  void end_walk();
  bool is_resyncing() const { return resync && resync->state == ResyncStatus::State::kOngoing; }
  void cancel_resync();

  // Something may be owed that no batch after delivered() names.
  bool has_unnamed() const;
  // Nothing that the log names up to here is still being sent.
  BatchId delivered() const;
  // Whether the peer has what this site wrote up to `batch`.
  bool covers(BatchId batch) const { return !has_unnamed() && delivered() >= batch; }
  bool is_resending() const;

  // Work that keeps failing is parked: it is still retried, but cuts go on without it.
  // Whether the peer has all else up to `batch`, and what it lacks is few enough to be named.
  bool covers_but_parked(BatchId batch) const;
  // Whether even that may be unknown.
  bool has_unnamed_but_parked() const;
  // What the peer's view of a cut at that time would lack.
  Gaps exceptions_at(Timestamp time) const;
  // When the oldest change was made that is set aside, and that the peer's view lacks.
  std::optional<Timestamp> oldest_at_risk() const;
  std::vector<ParkedChange> parked() const;
  // False while it is being tried.
  bool drop(const Place& place);

  enum class SendState { kDelivered, kWaiting, kFailing };
  // Of what was set aside, up to `batch`, at one key, in one bucket or, given neither, anywhere.
  SendState state_of(const Place& scope, BatchId batch) const;
  // Each place that is set aside, with its last error.
  std::vector<std::pair<Work, std::string>> set_aside_work() const;
  bool holds(const Place& place) const { return items_.contains(place); }
  bool has_room() const;
  // It is full, but with large files that are being sent, so waiting beats overflowing.
  bool will_have_room() const;
  // Adds what is set aside to the counts.
  void describe(PeerStatus& status) const;
  bool is_needed(const Place& place) const;

  // Sets `work` aside unless it is done.
  void set_aside(const Work& work, const Verdict& verdict, Instant now);
  // Lends out the work of one lane that is due, oldest first. Each must be given back.
  std::vector<Work> take(Pace lane, Instant now);
  // Without a verdict, the work was not tried.
  void give_back(const Place& place, const Verdict* verdict, Instant now);
  std::optional<Instant> next_due(Pace lane) const;
  void retry_all_now();
  void retry_now(const Place& place);

 private:
  struct Item {
    // With what came in while it was lent.
    Work all_work() const;
    // The earliest batch that a cut cannot pass for it.
    BatchId holds_back() const;

    Work work;
    Pace lane = Pace::kQuick;
    uint64_t order = 0;
    unsigned failures = 0;
    std::string error;
    std::set<std::string> sources;
    Instant due;
    // Counts the loans from 1. 0 while it is not lent.
    uint64_t loan = 0;
    // What came in while it was lent.
    std::optional<Work> later;
    bool is_parked = false;
    std::optional<Gap> lacking;
    // Of the earliest work that came in after it was parked, until that has been tried.
    BatchId untried = kNoBatch;
  };

  // If its place is already set aside, adds `work` to it and gives true.
  bool join(const Work& work);
  void finish_resync_if_done();
  void apply(Item& item, const Verdict& verdict, Instant now);

  std::map<Place, Item> items_;
  uint64_t next_order_ = 0;
  uint64_t last_loan_ = 0;
};

}  // namespace xlfs
