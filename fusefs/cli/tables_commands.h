#pragma once

#include "fusefs/cli/commands.h"

namespace xlfs {

struct TablesRequest {
  // The words after `xlfs tables`, such as "status" or "resync open".
  std::string verb;
  std::string warehouse;
  bool upgrade_existing = false;
  bool preserve_bucket = false;
};

Result<void> run_tables(const Target& target, const TablesRequest& request, Manner manner);

}  // namespace xlfs
