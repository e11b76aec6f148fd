#pragma once

#include "peersync/iam/registry.h"
#include "peersync/iam/table_lookup.h"

namespace xlfs {

struct Rights {
  // The policies of the user and of its enabled IAM groups.
  std::vector<std::shared_ptr<const iam::Policy>> policies;
  // The session policies of a service account and of temporary credentials. Each must allow too.
  std::vector<std::shared_ptr<const iam::Policy>> limits;
  std::vector<std::string> groups;
  // Whether the key is a service account or temporary, rather than the user's own.
  bool is_derived = false;
  bool belongs_to_root = false;
};

namespace iam {

// As a route's action, this admits any account that has a policy. The handler can then let users
// look after their own keys.
constexpr std::string_view kSelfService = "xlfs:SelfService";

// Judges requests by the policies of identities and buckets.
class PolicyDirectory : public Directory {
 public:
  // The references must outlive it.
  PolicyDirectory(const Registry& registry, SiteStore& store, const Clock& clock)
      : registry_(registry), store_(store), clock_(clock) {}

  // Call this before any request.
  void set_table_lookup(TableLookup lookup) { table_lookup_ = std::move(lookup); }

  std::optional<Caller> find(std::string_view access_key) const override;
  std::shared_ptr<const Rights> limit(const Caller& parent,
                                      std::span<const std::string> policies) const override;
  Verdict judge(const Caller& caller, const Access& access,
                const http::Request& request) const override;
  bool has_policy(std::string_view bucket) const override { return policy_of(bucket) != nullptr; }

 private:
  struct Parsed {
    std::string document;
    std::shared_ptr<const Policy> policy;
  };

  std::shared_ptr<const Policy> policy_of(std::string_view bucket) const;
  // Also adds the conditions of an object's table to `access`.
  std::vector<Question::Right> rights_for(Access& access, const http::Request& request) const;

  const Registry& registry_;
  SiteStore& store_;
  const Clock& clock_;
  TableLookup table_lookup_;
  mutable std::mutex mutex_;
  mutable std::map<std::string, Parsed, std::less<>> by_bucket_;
};

}  // namespace iam
}  // namespace xlfs
