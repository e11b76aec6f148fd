#pragma once

#include "catalog/tables.h"
#include "engine/scan/heal_visitor.h"
#include "engine/scan/scanner.h"
#include "engine/scan/scrubber.h"
#include "fusefs/admin/activity.h"
#include "fusefs/admin/keeper_record.h"
#include "fusefs/admin/safeguards.h"
#include "fusefs/admin/site_events.h"
#include "fusefs/cache/inode_index.h"
#include "fusefs/config/site_config.h"
#include "fusefs/posix/volume.h"
#include "peersync/service.h"

namespace xlfs {

// What the admin routes and the metrics work on.
struct SiteParts {
  const SiteConfig& config;
  const Clock& clock;
  LocalStore& store;
  InodeIndex& inodes;
  Volume& volume;
  const MountHolder& mount;
  Service& service;
  Scanner& scanner;
  Scrubber& scrubber;
  HealVisitor& healer;
  Tables& tables;
  SiteEvents& events;
  Safeguards& safeguards;
  const Logger& logger;
  // What went wrong at the start, and needs a person.
  const std::vector<std::string>& troubles;
  Activity& activity;
  const KeeperRecord& keeper;
  // Held while a bucket's quotas are read, changed and stored.
  std::mutex& quota_edits;
};

}  // namespace xlfs
