#pragma once

#include "engine/object.h"
#include "peersync/auth/credentials.h"
#include "peersync/http/client.h"

// The JSON of MinIO's site replication, on the wire and on the drives.
namespace xlfs {

constexpr std::string_view kAdminPrefix = "/minio/admin/v3/";
constexpr std::string_view kSitePrefix = "/minio/admin/v3/site-replication/";

// A request for the route below kSitePrefix.
http::ClientRequest site_request(std::string method, std::string_view route);

struct SiteEntry {
  Uuid id;
  std::string name;
  std::string url;
  // The entry as it was read, so that fields that xlfs does not know are kept.
  std::string original;

  friend bool operator==(const SiteEntry& a, const SiteEntry& b) {
    return a.id == b.id && a.name == b.name && a.url == b.url;
  }
};

// The sites that replicate to each other, this one included. None if it is alone.
struct Group {
  std::vector<SiteEntry> sites;
  Timestamp updated_at;

  const SiteEntry* find(const Uuid& id) const;
};

// config/site-replication/state.json
std::string format_stored_group(const Group& group, const Uuid& self);
Result<Group> parse_stored_group(std::string_view text);

// The replicator's account.
struct Account {
  std::string secret;
  // Root's name on the site that holds it.
  std::string parent;
};
// config/iam/service-accounts/NAME/identity.json. A disabled account has no secret.
std::string format_stored_account(const Account& account, Timestamp now);
Result<Account> parse_stored_account(std::string_view text);

// PUT /peer/join
struct Invitation {
  Group group;
  Account account;
};
std::string format_invitation(const Invitation& invitation);
Result<Invitation> parse_invitation(std::string_view text);

// PUT /add
struct Candidate {
  std::string name;
  std::string url;
  Credentials credentials;
};
Result<std::vector<Candidate>> parse_candidates(std::string_view text);

// PUT /peer/remove
struct Departure {
  std::vector<std::string> names;
  bool all = false;
};
std::string format_departure(const Departure& departure, const Uuid& sender);
Result<Departure> parse_departure(std::string_view text);

// GET /info, both the site-replication one and the server's.
std::string format_group_info(const Group& group, const Uuid& self);
Result<Group> parse_group_info(std::string_view text);
std::string format_server_info(const Uuid& self);
Result<Uuid> parse_server_info(std::string_view text);

// GET /metainfo
std::string format_metainfo(const Group& group, const Uuid& self,
                            std::span<const BucketInfo> buckets);
struct Greeting {
  std::optional<Uuid> deployment_id;
  bool is_xlfs = false;
};
Result<Greeting> parse_greeting(std::string_view text);

// PUT /peer/bucket-meta and /peer/iam-item. They succeed if the item asks for what is already so.
Result<void> check_bucket_setting(std::string_view text);
Result<void> check_identity_item(std::string_view text);

}  // namespace xlfs
