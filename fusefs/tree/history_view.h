#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/api/peer_view.h"
#include "engine/api/site_store.h"
#include "engine/past/timeline.h"

namespace xlfs {

// In .at/, the directory of the snapshots.
constexpr std::string_view kSnapshotsName = "snapshots";

// A past state of the tree, which a directory of .at/ shows or a restore goes back to. It is a
// state that the programs really passed through, at or shortly before a time, or one cut of a peer,
// or a snapshot. Thread-safe. Hold no lock when calling a function that takes a store.
class HistoryView {
 public:
  struct Sources {
    StoreHistory& store;
    // May be null.
    PeerView* peers;
    Uuid site;
    // What was replaced before this time may have expired.
    Timestamp history_from = Timestamp::min();
    // The parked changes, and the blurs that are not in the timeline yet. Only the mount knows
    // them.
    Gaps parked;
    std::vector<Blur> unrecorded;
  };

  // A view of exactly that time, until sharpen() moves it back.
  HistoryView(Timestamp time) : asked_(time), sharp_{time} {}
  explicit HistoryView(std::shared_ptr<const Snapshot> snapshot);
  // Takes a time, a peer's name for its last complete cut, a snapshot's name, or the name() of a
  // view. Fails with kNotFound. `peers` may be null.
  static Result<HistoryView> parse(std::string_view text, PeerView* peers,
                                   const Snapshots& snapshots);
  // Moves the view back, for each site, to a time that is in no blur, and so is a state that really
  // existed. The mount must already have stored the changes that it took up to the view's time.
  Result<void> sharpen(const Sources& sources);

  const Moment& moment() const { return sharp_.moment; }
  // Whether it is the view of a time, rather than of a cut or a snapshot.
  bool is_of_time() const { return !moment().origin && !moment().snapshot; }
  // Fails for the view of a time after `now`.
  Result<void> check_is_past(Timestamp now) const;
  // The time, "snapshots/NAME", or for a cut "PEER@TIME,BATCH", which names the same cut after the
  // watermark moves.
  std::string name() const;
  // The time that the view really shows, followed by " PEER=TIME" for each peer whose changes end
  // earlier.
  std::string describe() const;
  // If this cut left out parked changes, the name of the last cut that left out none. Otherwise "".
  std::string last_whole_cut() const;
  // The earliest time at which any site is shown, apart from sites whose changes are late.
  Timestamp earliest() const { return sharp_.earliest; }
  // Whether the same name may later stand for a later state.
  bool is_provisional() const { return sharp_.is_provisional; }
  // Keeps a cut's checkpoints for a while longer.
  void renew() const;

  // The keys and prefixes of a bucket whose state is not known. The bucket may have been removed.
  Result<Gaps> gaps_in(StoreHistory& store, std::string_view bucket) const;
  // Whether a key's versions, newest first, prove that its state in this view is not among them.
  bool is_missing_from(std::span<const ObjectVersion> versions) const;
  // The error for a store path whose state is not known.
  Error missing(std::string_view path) const;

 private:
  Timestamp asked_;
  SharpMoment sharp_;
  Timestamp own_time_ = asked_;
  bool is_beyond_history_ = false;
};

// The version that was current at `moment`, or null if there was none. `versions` is newest first.
const ObjectVersion* version_at(std::span<const ObjectVersion> versions, const Moment& moment);

}  // namespace xlfs
