#pragma once

#include "fusefs/daemon/running_source.h"

namespace xlfs {

struct RemoteDirectories {
  std::string cache;
  // The state_dir, or without that option the directory below which the mount takes one.
  std::string states;
};

// Those of the options, or the usual ones. Fails if they do not fit the mountpoint or each other.
Result<RemoteDirectories> remote_directories(const SiteConfig& config);

// For URLs, what prepare_site() is for drives: it reads the credentials, and starts no thread.
Result<SourceStarter> prepare_remote_mount(SiteConfig config);

}  // namespace xlfs
