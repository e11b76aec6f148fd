#pragma once

#include "peersync/replication/send/link_context.h"

namespace xlfs {

// The markers of the directories that a key is in, from that of its bucket down.
std::vector<Place> directories_above(const Place& place);

// A directory is closed if its mode keeps some user from reading or entering it. This gives work
// for the owed markers of the closed directories above `works`, grouped by depth.
std::vector<std::vector<Work>> closed_directories_above(LinkContext& link,
                                                        std::span<const Work> works);

}  // namespace xlfs
