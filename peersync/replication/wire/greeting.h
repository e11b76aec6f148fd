#pragma once

#include "peersync/http/client.h"

namespace xlfs {

constexpr std::string_view kAdminPrefix = "/minio/admin/v3/";
constexpr std::string_view kSitePrefix = "/minio/admin/v3/site-replication/";
// Lists the formats of xlfs's own protocol that a site accepts. MinIO ignores this field, like
// every other that starts with "Xlfs".
constexpr const char* kFormatsField = "XlfsFormats";

// A request for the route below kSitePrefix.
http::ClientRequest site_request(std::string method, std::string_view route, std::string body = {});

// What a site says of itself in reply to GET /metainfo.
struct Greeting {
  std::optional<Uuid> deployment_id;
  bool is_xlfs = false;
};
Result<Greeting> parse_greeting(std::string_view text);

}  // namespace xlfs
