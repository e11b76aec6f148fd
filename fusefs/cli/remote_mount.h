#pragma once

#include "fusefs/cli/running_source.h"

namespace xlfs {

// prepare_source() for a source of URLs.
Result<SourceStarter> prepare_remote_mount(const SiteConfig& config);

}  // namespace xlfs
