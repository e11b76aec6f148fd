#include "peersync/replication/wire/greeting.h"

#include <algorithm>

#include "peersync/protocol/json.h"
#include "peersync/replication/wire/wire.h"

namespace xlfs {

http::ClientRequest site_request(std::string method, std::string_view route, std::string body) {
  return {.method = std::move(method),
          .path = concat(kSitePrefix, route),
          .query = {{"api-version", "1"}},
          .body = std::move(body)};
}

Result<Greeting> parse_greeting(std::string_view text) {
  const Json json = XLFS_TRY(parse_json(text));
  const Json& formats = member_at(json, kFormatsField);
  const bool is_xlfs = std::find(formats.begin(), formats.end(), wire::kFormat) != formats.end();
  // Treating an incompatible xlfs site as MinIO would quietly drop what only xlfs keeps.
  if (!formats.is_null() && !is_xlfs) {
    const bool is_older =
        std::ranges::all_of(formats, [](const Json& format) { return format < wire::kFormat; });
    return Error(ErrorCode::kUnsupported,
                 is_older ? "the peer speaks an older protocol; upgrade it"
                          : "the peer needs a newer protocol; upgrade this site");
  }
  return Greeting{Uuid::parse(text_at(json, "DeploymentID")), is_xlfs};
}

}  // namespace xlfs
