#pragma once

#include "peersync/gateway/gateway.h"
#include "peersync/iam/registry.h"
#include "peersync/protocol/api_error.h"

namespace xlfs {
class Replicator;
}

// What `mc admin user`, `group`, `policy` and `accesskey` and `mc anonymous` call. The references
// must outlive the gateway's use.
namespace xlfs::iam {

void add_user_routes(Gateway& gateway, Registry& registry);
void add_policy_routes(Gateway& gateway, Registry& registry);
void add_service_account_routes(Gateway& gateway, Registry& registry);
// AssumeRole of the Security Token Service.
void add_sts_route(Gateway& gateway, const Clock& clock);
void add_bucket_policy_routes(Gateway& gateway, SiteStore& store, const Clock& clock,
                              Replicator& replicator);

// The rest of this file is what those routes share.

using Reply = Result<http::Response>;

struct AdminEntry {
  enum Sealing { kPlain, kRequest, kReply, kBoth };

  const char* method;
  // The route's path below kAdminPrefix.
  const char* name;
  std::string_view action;
  Reply (*handler)(Registry&, const Call&);
  Sealing sealing = kPlain;
};
void add_admin_entries(Gateway& gateway, Registry& registry,
                       std::initializer_list<AdminEntry> entries);

std::vector<std::string> repeated_parameter(const Call& call, std::string_view name);
Error no_such(const Subject& subject);
// Users may act on themselves unless a policy denies it. To act on another, a policy must allow it.
Result<void> authorize_for(const Call& call, std::string_view action, std::string_view user);
// Refuses an access key that is too short, holds '=', or is taken by root or by any account.
Result<void> check_new_key(const Draft& draft, const Subject& subject, std::string_view root);
Result<void> check_secret(std::string_view secret);
// Checks the policy of a service account or of temporary credentials, and gives its text.
Result<std::string> session_document(const Policy& policy);
// Takes on, off, enabled and disabled.
Result<bool> parse_disabled(std::string_view status);
// Checks the name, and removes whatever an earlier subject of that name left behind.
Result<void> prepare_creation(Draft& draft, const Subject& subject);

}  // namespace xlfs::iam
