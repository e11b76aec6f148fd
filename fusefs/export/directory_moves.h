#pragma once

#include "fusefs/export/site_export.h"
#include "peersync/gateway/route.h"

namespace xlfs {

// Renames a directory as the site's own mount would, for another host. The caller must be allowed
// to read and delete every key below it, and to write each new one.
Result<DirectoryMover::Verdict> move_directory(const ExportParts& parts, const Call& call);

}  // namespace xlfs
