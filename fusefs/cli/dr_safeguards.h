#pragma once

#include "fusefs/admin/json.h"

namespace xlfs {

// The sections of the report on how the RPO has gone, on drills, and on snapshots and backups.
void print_rpo_chart(const Json& report);
void print_drills(const Json& report);
void print_snapshots_and_backups(const Json& report);

}  // namespace xlfs
