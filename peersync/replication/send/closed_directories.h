#pragma once

#include "peersync/replication/send/link_context.h"

namespace xlfs {

// The markers of the directories that a key is in, from that of its bucket down.
std::vector<Place> directories_above(const Place& place);

// Work for the markers above `works` that the peer is owed and that keep somebody out, by depth.
std::vector<std::vector<Work>> closed_directories_above(LinkContext& link,
                                                        std::span<const Work> works);

}  // namespace xlfs
