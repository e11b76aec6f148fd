#pragma once

#include "engine/scan/scanner.h"
#include "engine/scan/usage.h"
#include "fusefs/cache/inode_index.h"
#include "fusefs/cli/site_config.h"
#include "fusefs/posix/volume.h"
#include "peersync/service.h"

namespace xlfs {

// What the admin routes work on.
struct SiteParts {
  const SiteConfig& config;
  const Clock& clock;
  LocalStore& store;
  InodeIndex& inodes;
  Volume& volume;
  Service& service;
  Scanner& scanner;
  UsageVisitor& usage;
  // May be empty. One line for each thing that is wrong with the tables. Does no I/O.
  std::function<std::vector<std::string>()> table_warnings;
};

}  // namespace xlfs
