#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/api/peer_view.h"
#include "engine/api/site_store.h"
#include "engine/past/timeline.h"

namespace xlfs {

// What a directory of .at/ shows, or a restore goes back to: a state that the programs passed
// through, at or shortly before a time, or one cut of a peer. Thread-safe. Hold no lock for a call
// that takes a store.
class HistoryView {
 public:
  struct Sources {
    StoreHistory& store;
    // May be null.
    PeerView* peers;
    Uuid site;
    // What was replaced before this time may have expired.
    Timestamp history_from = Timestamp::min();
    // What only the mount knows.
    Gaps parked;
    std::vector<Blur> unrecorded;
  };

  // Takes that time as it is.
  HistoryView(Timestamp time) : asked_(time), sharp_{time} {}
  // Takes a time, a peer's name for its last complete cut, or the name() of an earlier cut. Fails
  // with kNotFound. `peers` may be null.
  static Result<HistoryView> parse(std::string_view text, PeerView* peers);
  // Moves it back, site by site, to where it is a true state. The mount must have stored what it
  // had taken by that time.
  Result<void> sharpen(const Sources& sources);

  const Moment& moment() const { return sharp_.moment; }
  // "PEER@TIME,BATCH" for a cut, which goes on naming it when the watermark has moved.
  std::string name() const;
  // The time that it really shows, followed by " PEER=TIME" for each peer whose changes end
  // earlier.
  std::string describe() const;
  // For a cut that lacks parked changes, the name of the last one that lacked none. Otherwise "".
  std::string last_whole_cut() const;
  // Whether the same name may later stand for a later state.
  bool is_provisional() const { return sharp_.is_provisional; }
  // Keeps a cut's checkpoints for a while longer.
  void renew() const;

  // The keys and prefixes of a bucket, which need not exist any more, whose state is not known.
  Result<Gaps> gaps_in(StoreHistory& store, std::string_view bucket) const;
  // Whether a key's own versions, newest first, show that its state is not among them.
  bool is_missing_from(std::span<const ObjectVersion> versions) const;
  // The error for a store path whose state is not known.
  Error missing(std::string_view path) const;

 private:
  Timestamp asked_;
  SharpMoment sharp_;
  Timestamp own_time_ = asked_;
  bool is_beyond_history_ = false;
};

// What a key showed then, or null if it had no version yet. `versions` is newest first.
const ObjectVersion* version_at(std::span<const ObjectVersion> versions, const Moment& moment);

}  // namespace xlfs
