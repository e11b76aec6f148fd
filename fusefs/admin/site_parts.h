#pragma once

#include "catalog/tables.h"
#include "engine/base/histogram.h"
#include "engine/scan/heal_visitor.h"
#include "engine/scan/scanner.h"
#include "engine/scan/usage.h"
#include "fusefs/admin/safeguards.h"
#include "fusefs/admin/site_events.h"
#include "fusefs/cache/inode_index.h"
#include "fusefs/config/site_config.h"
#include "fusefs/posix/volume.h"
#include "peersync/service.h"

namespace xlfs {

using FuseLatencies = std::vector<std::pair<std::string_view, LatencyCounts>>;

// What the admin routes and the metrics work on.
struct SiteParts {
  const SiteConfig& config;
  const Clock& clock;
  LocalStore& store;
  InodeIndex& inodes;
  Volume& volume;
  Service& service;
  Scanner& scanner;
  UsageVisitor& usage;
  HealVisitor& healer;
  Tables& tables;
  SiteEvents& events;
  Safeguards& safeguards;
  const Logger& logger;
  // What went wrong at the start, and needs a person.
  const std::vector<std::string>& troubles;
  // As Mount::latencies(). Empty while there is no mount.
  std::function<FuseLatencies()> fuse_latencies;
};

}  // namespace xlfs
