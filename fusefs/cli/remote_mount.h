#pragma once

#include "fusefs/cli/running_source.h"

namespace xlfs {

// For URLs, what prepare_site() is for drives: it reads the credentials, and starts no thread.
Result<SourceStarter> prepare_remote_mount(const SiteConfig& config);

}  // namespace xlfs
