#pragma once

#include "peersync/replication/wire/peer_status.h"
#include "peersync/replication/wire/terms.h"
#include "peersync/replication/wire/work.h"

namespace xlfs {

// How far one peer has got. Every change up to the cursor has been sent, or is set aside here
// because it failed or is large, or will be found by a walk. Not thread-safe.
class Progress {
 public:
  using Instant = SteadyTime;

  static Result<Progress> decode(std::string_view bytes);
  // Writes `saved_cursor`, which must not be later than the cursor, in place of the cursor.
  std::string encode(BatchId saved_cursor) const;

  BatchId cursor{};
  // Set during a walk of the whole store: the last key that it has dealt with.
  std::optional<Place> walk;
  // The walk looks for changes that the log does not name. Otherwise it only resends.
  bool walk_finds_owed = false;
  // If set, the walk also resends the replicas of sites that are no longer peers. A replica that
  // does not name its origin is resent if it was received up to this time.
  std::optional<Timestamp> orphans_until;
  std::optional<ResyncStatus> resync;
  // Some work was dropped because too much was set aside. Its marks remain, for a walk to find.
  bool overflowed = false;
  bool is_xlfs = false;
  // This site's peers. They are saved, so that the removal of one is noticed even across a crash.
  std::set<Uuid> peers;
  // Its time is saved as zero, unless there is a `target` then.
  std::optional<Cut> watermark;
  // The cut that is to be the next watermark. It is not saved.
  std::optional<Cut> target;
  // The batch of the last watermark that had no exceptions.
  std::optional<BatchId> whole_cut;
  // This site held data when the link was made, and no cut has arrived since.
  bool is_first_copy = false;
  // The standing that the peer last reported.
  std::optional<SiteStanding> standing;
  // `offered_for` is the last term that this site opened and began a walk for. That walk offers the
  // peer all versions of older terms, and until it ends `resends_before` holds the same term.
  TermId offered_for{};
  TermId resends_before{};
  // The gaps of versions that were given up, until the watermark passes them. They are not saved.
  Gaps given_up;

  // Starts the walk from the first key. It keeps the purposes of any unfinished walk.
  void begin_walk(bool finds_owed);
  void end_walk();
  bool is_resyncing() const { return resync && resync->state == ResyncStatus::State::kOngoing; }
  void cancel_resync();

  // Whether something may be owed that is in no batch after delivered().
  bool has_unnamed() const;
  // The last batch up to which every change in the log has been delivered.
  BatchId delivered() const;
  // Whether the peer has what this site wrote up to `batch`.
  bool covers(BatchId batch) const { return !has_unnamed() && delivered() >= batch; }
  bool is_resending() const;

  // Work that keeps failing is parked: it is still retried, but cuts go on without it. This says
  // whether the peer has all else up to `batch`, and few enough keys are parked for a cut to list.
  bool covers_but_parked(BatchId batch) const;
  // Like has_unnamed(), but leaves parked work aside.
  bool has_unnamed_but_parked() const;
  // What the peer's view of a cut at that time would lack.
  Gaps exceptions_at(Timestamp time) const;
  // The time of the oldest change that is set aside and that the peer's present view lacks.
  std::optional<Timestamp> oldest_at_risk() const;
  std::vector<ParkedChange> parked() const;
  // Drops the work that is set aside at `place`, or gives false if that work is being tried.
  bool drop(const Place& place);

  enum class SendState { kDelivered, kWaiting, kFailing };
  // The state of the work that is set aside up to `batch`. `scope` is a key, a bucket or, if empty,
  // the whole site.
  SendState state_of(const Place& scope, BatchId batch) const;
  // Each place that is set aside, with its last error.
  std::vector<std::pair<Work, std::string>> set_aside_work() const;
  bool holds(const Place& place) const { return items_.contains(place); }
  bool has_room() const;
  // Whether there is no room now, but some work has not failed, so that waiting will make room.
  bool will_have_room() const;
  // Adds the work that is set aside to the counts in `status`.
  void describe(PeerStatus& status) const;
  // Whether other work that is set aside needs this key's parts, or is in this bucket.
  bool is_needed(const Place& place) const;

  // Sets `work` aside unless it is done.
  void set_aside(const Work& work, const Verdict& verdict, Instant now);
  // Lends out the work of one lane that is due, oldest first. Call give_back() for each.
  std::vector<Work> take(Pace lane, Instant now);
  // A null verdict says that the work was not tried.
  void give_back(const Place& place, const Verdict* verdict, Instant now);
  std::optional<Instant> next_due(Pace lane) const;
  void retry_all_now();
  void retry_now(const Place& place);

 private:
  struct Item {
    // Gives `work` merged with `later`.
    Work all_work() const;
    // The earliest batch that this item keeps the watermark from reaching.
    BatchId holds_back() const;

    Work work;
    Pace lane = Pace::kQuick;
    uint64_t order = 0;
    unsigned failures = 0;
    std::string error;
    std::set<std::string> sources;
    Instant due;
    // The number, from 1, of the take() call that lent the item. 0 while it is not lent.
    uint64_t loan = 0;
    // Work on the same place that came in while the item was lent.
    std::optional<Work> later;
    bool is_parked = false;
    std::optional<Gap> lacking;
    // The batch of the earliest work that was added since the item was last tried.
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
