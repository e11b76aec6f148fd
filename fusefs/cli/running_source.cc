#include "fusefs/cli/running_source.h"

#include "fusefs/cli/preflight.h"

namespace xlfs {

Result<SourceStarter> prepare_source(const SiteConfig& config) {
  if (config.urls.empty()) return prepare_site(config);
  return Error{ErrorCode::kUnsupported, "a URL source is not supported; name local drives"};
}

}  // namespace xlfs
