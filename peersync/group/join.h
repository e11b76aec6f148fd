#pragma once

#include "peersync/group/remote_site.h"

namespace xlfs {

// Makes one group of `candidates`, which include this site, and of this site's present group.
// Everything that can be checked is checked before any site is changed.
Result<void> join_sites(const SiteContext& site, std::span<const Candidate> candidates,
                        bool share_lifecycle = false);

// Takes part in a join that another site leads.
Result<void> accept_invitation(const SiteContext& site, const Invitation& invitation);

}  // namespace xlfs
