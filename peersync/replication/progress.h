#pragma once

#include "peersync/replication/peer_status.h"
#include "peersync/replication/transport.h"
#include "peersync/replication/work.h"

namespace xlfs {

// How far one peer has got: all that was committed up to the cursor has been sent, or is set aside
// here, or will be found by a walk. Not thread-safe.
class Progress {
 public:
  using Instant = std::chrono::steady_clock::time_point;

  static Result<Progress> decode(std::string_view bytes);
  std::string encode() const;

  BatchId cursor{};
  // Set during a walk of the whole store: the last key that it has dealt with.
  std::optional<Place> walk;
  // Some work was given up for lack of room. Its marks remain, for another walk to find.
  bool overflowed = false;
  bool is_xlfs = false;

  bool covers(BatchId batch) const;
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

 private:
  struct Item {
    Work work;
    Pace lane = Pace::kQuick;
    uint64_t order = 0;
    unsigned failures = 0;
    std::string error;
    std::set<std::string> sources;
    Instant due;
    bool lent = false;
    // What came in while it was lent.
    std::optional<Work> later;
  };

  // If its place is already set aside, adds `work` to it and gives true.
  bool join(const Work& work);
  void apply(Item& item, const Verdict& verdict, Instant now);

  std::map<Place, Item> items_;
  uint64_t next_order_ = 0;
};

}  // namespace xlfs
