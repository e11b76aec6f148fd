#include "fusefs/cli/running_source.h"

#include "fusefs/cli/preflight.h"
#include "fusefs/cli/remote_mount.h"

namespace xlfs {

Result<SourceStarter> prepare_source(const SiteConfig& config) {
  return config.urls.empty() ? prepare_site(config) : prepare_remote_mount(config);
}

}  // namespace xlfs
