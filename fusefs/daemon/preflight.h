#pragma once

#include "fusefs/daemon/running_source.h"

// The checks that come before a daemon starts. None of them writes anything or starts a thread.
namespace xlfs {

// Whether the daemon can write where its options tell it to.
Result<void> check_own_files(const SiteConfig& config);
// One line for each file of secrets that any user may read.
std::vector<std::string> exposed_secrets(const SiteConfig& config);

// For drives: checks them, and reads the credentials and the master key. It runs in the caller's
// working directory.
Result<SourceMaker> prepare_site(SiteConfig config, bool is_restart);

}  // namespace xlfs
