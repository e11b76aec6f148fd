#pragma once

#include "fusefs/daemon/running_source.h"

namespace xlfs {

struct RemoteDirectories {
  std::string cache;
  // The state_dir, or without that option the directory below which the mount takes one.
  std::string states;
};

// The directories that the options name, or else the usual ones. Fails if the mount would hide one,
// or the state is inside the cache.
Result<RemoteDirectories> remote_directories(const SiteConfig& config);

// For URLs, what prepare_site() is for drives: it reads the credentials, and starts no thread.
Result<SourceMaker> prepare_remote_mount(SiteConfig config);

}  // namespace xlfs
