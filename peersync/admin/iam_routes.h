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
void add_bucket_policy_routes(Gateway& gateway, SiteStore& store, const Clock& clock,
                              Replicator& replicator);

// What those routes share.

using Reply = Result<http::Response>;

struct AdminEntry {
  enum Sealing { kPlain, kRequest, kReply, kBoth };

  const char* method;
  // Below kAdminPrefix.
  const char* name;
  std::string_view action;
  Reply (*handler)(Registry&, const Call&);
  Sealing sealing = kPlain;
};
void add_admin_entries(Gateway& gateway, Registry& registry,
                       std::initializer_list<AdminEntry> entries);

std::vector<std::string> repeated_parameter(const Call& call, std::string_view name);
Error no_such(const Subject& subject);
// A user may do it to itself unless a policy denies it. For anybody else it must be allowed.
Result<void> authorize_for(const Call& call, std::string_view action, std::string_view user);
// Refuses a key that is taken by root or by the other kind of account, or that is too weak.
Result<void> check_new_key(const Draft& draft, const Subject& subject, std::string_view root);
Result<void> check_secret(std::string_view secret);
// Takes on, off, enabled and disabled.
Result<bool> parse_disabled(std::string_view status);
// Checks the name, and takes away anything that an earlier subject of that name left.
Result<void> prepare_creation(Draft& draft, const Subject& subject);

}  // namespace xlfs::iam
