#include <cstdint>

#include "peersync/admin/server_routes.h"
#include "peersync/auth/signed_client.h"
#include "peersync/group/bucket_sender.h"
#include "peersync/group/site_summary.h"
#include "peersync/iam/stored_records.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace xlfs;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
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
  return 0;
}
