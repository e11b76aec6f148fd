#pragma once

#include "engine/fence.h"
#include "peersync/site/membership.h"

namespace xlfs {

// This site, as site administration sees it. It must outlive the gateway's use.
struct SiteContext {
  LocalStore& store;
  Fence& fence;
  const Clock& clock;
  Membership& membership;
  // Ends calls to other sites.
  std::function<bool()> stopping;
};

// Makes one group of `candidates`, which include this site, and of the group that it is in.
// Everything that can be checked is checked before any site is changed.
Result<void> join_sites(const SiteContext& site, std::span<const Candidate> candidates);

}  // namespace xlfs
