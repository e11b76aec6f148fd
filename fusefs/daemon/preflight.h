#pragma once

#include "fusefs/daemon/running_source.h"

// The checks that come before a daemon starts. None of them writes anything or starts a thread.
namespace xlfs {

// Whether the daemon can write where its options tell it to.
Result<void> check_own_files(const SiteConfig& config);
// One line for each file of secrets that any user may read.
std::vector<std::string> exposed_secrets(const SiteConfig& config);

// For drives: checks them, reads the credentials and the master key, and binds the port. It runs
// before the daemon forks, in the caller's working directory.
Result<SourceStarter> prepare_site(SiteConfig config);

}  // namespace xlfs
