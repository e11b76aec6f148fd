#pragma once

#include "fusefs/config/site_config.h"

namespace xlfs {

// Completes `config` with what protects a site's data: root's credentials, the master key, and
// MinIO's variables for encryption and parity. They come from the environment and from the
// credentials file. A variable of MinIO's that asks for a protection which xlfs does not give is
// refused.
Result<void> load_protection(SiteConfig& config);

// The master key in that file or, if `file` is empty, in the environment.
Result<std::optional<MasterKey>> load_master_key(const std::string& file);

}  // namespace xlfs
