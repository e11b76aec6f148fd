#pragma once

#include "engine/store/local_store.h"

namespace xlfs {

// Once MinIO has run on the drives, what xlfs had accepted but not stored cannot be replayed, since
// MinIO's clients may have changed the same keys. This stores those files in their buckets below
// keys::kRescuedPrefix instead, with a list of the other changes. After a failure the logs stay as
// they are, for the next start.
Result<void> rescue_set_aside_changes(LocalStore& store, const Clock& clock, const Logger& logger);

// One line for each bucket that still has a directory of rescued files.
std::vector<std::string> rescued_file_notices(SiteStore& store);

}  // namespace xlfs
