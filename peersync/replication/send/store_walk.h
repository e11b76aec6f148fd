#pragma once

#include "peersync/replication/send/link_context.h"

namespace xlfs {

// What to look for in a key's marks, when the key was not found through the change log.
struct Search {
  // Versions made here in later batches are left to the log.
  BatchId cursor{};
  bool finds_removals = true;
  bool resends_all = false;
  // These three are described in Progress.
  std::optional<Timestamp> orphans_until;
  std::set<Uuid> peers;
  TermId resends_before{};
};

std::optional<Work> work_for(LinkContext& link, const Search& search, const Place& place,
                             std::span<const ObjectVersion> versions);

struct WalkPage {
  std::vector<Work> works;
  // Where the next page starts; nothing after the last.
  std::optional<Place> next;
  Tally resent;
};

// Gives the walk's next page. The identities come first, and each bucket before its keys.
Result<WalkPage> walk_page(LinkContext& link, const Search& search, const Place& after);

}  // namespace xlfs
