#include "peersync/site/documents.h"

#include <algorithm>
#include <set>

#include "engine/base/text.h"
#include "engine/base/time_format.h"
#include "engine/meta/replication_marks.h"
#include "peersync/api/api_error.h"
#include "peersync/api/json.h"
#include "peersync/api/xml.h"
#include "peersync/auth/access.h"
#include "peersync/auth/crypto.h"
#include "peersync/replication/wire.h"

namespace xlfs {
namespace {

constexpr const char* kZeroTime = "0001-01-01T00:00:00Z";
// The formats of xlfs's own protocol that a site takes. MinIO ignores the field.
constexpr const char* kFormatsField = "XlfsFormats";
constexpr int kStoredFormat = 1;

Error invalid(std::string_view why) {
  return {ErrorCode::kInvalidArgument, std::string(why)};
}

Json to_json(const SiteEntry& site) {
  auto original = parse_json(site.original);
  Json entry = original && original->is_object() ? original.take() : Json::object();
  entry["endpoint"] = site.url;
  entry["name"] = site.name;
  entry["deploymentID"] = site.id.str();
  return entry;
}

Json sites_by_id(const Group& group) {
  Json sites = Json::object();
  for (const SiteEntry& site : group.sites) sites[site.id.str()] = to_json(site);
  return sites;
}

// `sites` is a list, or a map by id.
Result<Group> group_from(const Json& sites, const Json& parent) {
  Group group{.updated_at = parse_rfc3339(text_at(parent, "updatedAt")).value_or(Timestamp())};
  for (const Json& entry : sites) {
    const auto id = Uuid::parse(text_at(entry, "deploymentID"));
    if (!id || group.find(*id) != nullptr) return invalid("each site needs its own deployment id");
    const http::Endpoint endpoint = XLFS_TRY(http::Endpoint::parse(text_at(entry, "endpoint")));
    group.sites.push_back({*id, text_at(entry, "name"), endpoint.url, dump_json(entry)});
  }
  return group;
}

std::string name_in(const Group& group, const Uuid& id) {
  const SiteEntry* site = group.find(id);
  return site == nullptr ? "" : site->name;
}

Result<Json> parse_stored(std::string_view text) {
  Json stored = XLFS_TRY(parse_json(text));
  if (member_at(stored, "version") == kStoredFormat) return stored;
  return Error{ErrorCode::kUnsupported, "its format version is unknown"};
}

// MinIO rebuilds every site's rules unless each reports one for every peer.
std::string replication_rules(const Group& group, const Uuid& self, std::string_view bucket) {
  XmlWriter xml("ReplicationConfiguration");
  uint64_t priority = 0;
  for (const SiteEntry& site : group.sites) {
    if (site.id == self) continue;
    xml.open("Rule").add("ID", "site-repl-" + site.id.str()).add("Status", "Enabled");
    xml.number("Priority", priority += 10);
    for (const char* option :
         {"DeleteMarkerReplication", "DeleteReplication", "ExistingObjectReplication"}) {
      xml.open(option).add("Status", "Enabled").close();
    }
    xml.open("Destination").add("Bucket", marks::arn(site.id, bucket)).close();
    xml.open("SourceSelectionCriteria").open("ReplicaModifications").add("Status", "Enabled");
    xml.close().close().open("Filter").add("Prefix", "").close().close();
  }
  return xml.finish();
}

// Settings go undated, so that they lose to whatever MinIO has and it erases nothing.
Json describe_bucket(const Group& group, const Uuid& self, const BucketInfo& bucket) {
  XmlWriter versioning("VersioningConfiguration");
  return {{"bucket", bucket.name},
          {"bucketTimestamp", format_rfc3339(bucket.created_at)},
          {"versioningConfig", to_base64(versioning.add("Status", "Enabled").finish())},
          {"replicationConfig", to_base64(replication_rules(group, self, bucket.name))}};
}

}  // namespace

http::ClientRequest site_request(std::string method, std::string_view route) {
  return {.method = std::move(method),
          .path = concat(kSitePrefix, route),
          .query = {{"api-version", "1"}}};
}

const SiteEntry* Group::find(const Uuid& id) const {
  const auto found = std::find_if(sites.begin(), sites.end(),
                                  [&](const SiteEntry& site) { return site.id == id; });
  return found == sites.end() ? nullptr : &*found;
}

std::string format_stored_group(const Group& group, const Uuid& self) {
  const Json state = {{"name", name_in(group, self)},
                      {"peers", sites_by_id(group)},
                      {"serviceAccountAccessKey", kReplicatorAccount},
                      {"updatedAt", format_rfc3339(group.updated_at)}};
  return dump_json({{"version", kStoredFormat}, {"srState", state}});
}

Result<Group> parse_stored_group(std::string_view text) {
  const Json stored = XLFS_TRY(parse_stored(text));
  const Json& state = member_at(stored, "srState");
  return group_from(member_at(state, "peers"), state);
}

std::string format_stored_account(const Account& account, Timestamp now) {
  const Json claims = {{"accessKey", kReplicatorAccount},
                       {"parent", account.parent},
                       {"sa-policy", "inherited-policy"}};
  const std::string token =
      concat(to_base64url(R"({"alg":"HS512","typ":"JWT"})"), '.', to_base64url(dump_json(claims)));
  const Json credentials = {
      {"accessKey", kReplicatorAccount},
      {"secretKey", account.secret},
      {"expiration", kZeroTime},
      {"sessionToken", concat(token, '.', to_base64url(hmac_sha512(account.secret, token)))},
      {"status", "on"},
      {"parentUser", account.parent}};
  return dump_json({{"version", kStoredFormat},
                    {"credentials", credentials},
                    {"updatedAt", format_rfc3339(now)}});
}

Result<Account> parse_stored_account(std::string_view text) {
  const Json stored = XLFS_TRY(parse_stored(text));
  const Json& credentials = member_at(stored, "credentials");
  const bool enabled = text_at(credentials, "status") != "off";
  return Account{enabled ? text_at(credentials, "secretKey") : "",
                 text_at(credentials, "parentUser")};
}

std::string format_invitation(const Invitation& invitation) {
  return dump_json({{"svcAcctAccessKey", kReplicatorAccount},
                    {"svcAcctSecretKey", invitation.account.secret},
                    {"svcAcctParent", invitation.account.parent},
                    {"peers", sites_by_id(invitation.group)},
                    {"updatedAt", format_rfc3339(invitation.group.updated_at)}});
}

Result<Invitation> parse_invitation(std::string_view text) {
  const Json json = XLFS_TRY(parse_json(text));
  Invitation invitation{
      .account = {text_at(json, "svcAcctSecretKey"), text_at(json, "svcAcctParent")}};
  if (text_at(json, "svcAcctAccessKey") != kReplicatorAccount ||
      invitation.account.secret.size() < 8) {
    return invalid(concat("a join must give the account ", kReplicatorAccount, " and its secret"));
  }
  invitation.group = XLFS_TRY(group_from(member_at(json, "peers"), json));
  return invitation;
}

Result<std::vector<Candidate>> parse_candidates(std::string_view text) {
  const Json json = XLFS_TRY(parse_json(text));
  std::vector<Candidate> candidates;
  for (const Json& site : json) {
    candidates.push_back({text_at(site, "name"),
                          text_at(site, "endpoints"),
                          {text_at(site, "accessKey"), text_at(site, "secretKey")}});
  }
  return candidates;
}

std::string format_departure(const Departure& departure, const Uuid& sender) {
  return dump_json(
      {{"requestingDepID", sender.str()}, {"sites", departure.names}, {"all", departure.all}});
}

Result<Departure> parse_departure(std::string_view text) {
  const Json json = XLFS_TRY(parse_json(text));
  Departure departure{.all = member_at(json, "all") == true};
  for (const Json& name : member_at(json, "sites")) {
    if (name.is_string()) departure.names.push_back(name.get<std::string>());
  }
  return departure;
}

std::string format_group_info(const Group& group, const Uuid& self) {
  if (group.sites.empty()) return dump_json({{"enabled", false}});
  Json sites = Json::array();
  for (const SiteEntry& site : group.sites) sites.push_back(to_json(site));
  return dump_json({{"enabled", true},
                    {"name", name_in(group, self)},
                    {"sites", sites},
                    {"serviceAccountAccessKey", kReplicatorAccount}});
}

Result<Group> parse_group_info(std::string_view text) {
  const Json json = XLFS_TRY(parse_json(text));
  return group_from(member_at(json, "sites"), json);
}

std::string format_server_info(const Uuid& self) {
  return dump_json({{"mode", "online"}, {"deploymentID", self.str()}});
}

Result<Uuid> parse_server_info(std::string_view text) {
  const auto json = parse_json(text);
  const auto id = json ? Uuid::parse(text_at(*json, "deploymentID")) : std::nullopt;
  if (!id) return invalid("it is neither an xlfs nor a MinIO site");
  return *id;
}

std::string format_metainfo(const Group& group, const Uuid& self,
                            std::span<const BucketInfo> buckets) {
  if (group.sites.empty()) return "{}";
  Json described = Json::object();
  for (const BucketInfo& bucket : buckets)
    described[bucket.name] = describe_bucket(group, self, bucket);
  const Json state = {
      {"name", name_in(group, self)}, {"peers", sites_by_id(group)}, {"updatedAt", kZeroTime}};
  return dump_json({{"DeploymentID", self.str()},
                    {"State", state},
                    {"Buckets", described},
                    {kFormatsField, Json::array({wire::kFormat})}});
}

Result<Greeting> parse_greeting(std::string_view text) {
  const Json json = XLFS_TRY(parse_json(text));
  const Json& formats = member_at(json, kFormatsField);
  const bool is_xlfs = std::find(formats.begin(), formats.end(), wire::kFormat) != formats.end();
  // Treating it as MinIO would quietly drop what only xlfs keeps.
  if (!formats.is_null() && !is_xlfs) {
    return Error{ErrorCode::kUnsupported, "the peer needs a newer protocol; upgrade this site"};
  }
  return Greeting{Uuid::parse(text_at(json, "DeploymentID")), is_xlfs};
}

Result<void> check_bucket_setting(std::string_view text) {
  const Json item = XLFS_TRY(parse_json(text));
  const std::string type = text_at(item, "type");
  if (type == "version-config") {
    const std::string document = from_base64(text_at(item, "versioningConfig")).value_or("");
    const auto wanted = parse_xml(document, "VersioningConfiguration");
    if (document.empty() || (wanted && wanted->text_of("Status") == "Enabled")) return {};
    return not_implemented("suspending versioning on a site with a peer");
  }
  for (const char* field :
       {"policy", "quota", "tags", "objectLockConfig", "sseConfig", "expLCConfig"}) {
    if (!member_at(item, field).is_null()) return not_implemented("the bucket setting " + type);
  }
  return {};
}

Result<void> check_identity_item(std::string_view text) {
  // MinIO sends these at every join. No account here can be given one.
  static const std::set<std::string> kBuiltIn = {"consoleAdmin", "diagnostics", "readonly",
                                                 "readwrite", "writeonly"};
  const Json item = XLFS_TRY(parse_json(text));
  const std::string type = text_at(item, "type");
  if (type == "policy" &&
      (kBuiltIn.contains(text_at(item, "name")) || member_at(item, "policy").is_null())) {
    return {};
  }
  return not_implemented("identities other than root: " + type);
}

}  // namespace xlfs
