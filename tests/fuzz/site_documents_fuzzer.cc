#include "peersync/admin/config_routes.h"
#include "peersync/auth/signed_client.h"
#include "peersync/group/shared_bucket.h"
#include "peersync/group/site_summary.h"
#include "peersync/iam/stored_records.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

void fuzz(std::string_view input) {
  if (const auto group = parse_stored_group(input)) {
    invariant(parse_stored_group(format_stored_group(*group, {})).ok(), "a group cannot be reread");
  }
  static_cast<void>(iam::parse_account_file(input));
  static_cast<void>(parse_invitation(input));
  static_cast<void>(parse_candidates(input));
  static_cast<void>(parse_departure(input));
  static_cast<void>(parse_group_info(input));
  static_cast<void>(parse_server_info(input));
  static_cast<void>(parse_greeting(input));
  static_cast<void>(parse_shared_bucket(input));
  static_cast<void>(parse_notices(input));
  static_cast<void>(parse_edit_request(input));
  static_cast<void>(parse_summary(input));
  static_cast<void>(parse_config_line(input));
  static_cast<void>(iam::parse_records(input));
  static_cast<void>(http::Endpoint::parse(input));
  error_from_reply({.status = 400, .body = std::string(input)});
}

Seeds seeds() {
  Group group;
  SiteEntry& site = group.sites.emplace_back();
  site.id = *Uuid::parse("07626c34-1482-47a0-b098-1d81f58c3918");
  site.name = "east";
  site.url = "https://east:9000";
  return {format_stored_group(group, site.id),   format_invitation({group, {"secret", "root"}}),
          format_group_info({group}, site.id),   format_greeting(group, site.id),
          format_departure({{"east"}}, site.id), format_notices({{.recipient = site}})};
}

const Fuzzer kFuzzer("site_documents", fuzz, seeds);

}  // namespace
}  // namespace xlfs
