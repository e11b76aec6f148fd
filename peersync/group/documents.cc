#include "peersync/group/documents.h"

#include "engine/base/time_format.h"
#include "peersync/auth/access.h"
#include "peersync/protocol/json.h"
#include "peersync/replication/wire/wire.h"

namespace xlfs {
namespace {

// MinIO ignores the fields that start with "Xlfs".
constexpr const char* kStrictField = "XlfsStrict";
constexpr const char* kRelayField = "XlfsRelay";
constexpr const char* kReplicaField = "tablesReplicaEnabled";
constexpr const char* kLifecycleField = "replicate-ilm-expiry";
constexpr const char* kBandwidthField = "defaultbandwidth";
constexpr const char* kLimitField = "bandwidthLimitPerBucket";
constexpr int kStoredFormat = 1;

// Whether an entry includes the mode and bandwidth, which are this site's own choice.
enum class LinkSettings { kLeftOut, kIncluded };

Json to_json(const SiteEntry& site, LinkSettings link_settings) {
  auto original = parse_json(site.original);
  Json entry = original && original->is_object() ? original.take() : Json::object();
  entry["endpoint"] = site.url;
  entry["name"] = site.name;
  entry["deploymentID"] = site.id.str();
  entry[kLifecycleField] = site.shares_lifecycle;
  for (const char* field : {"sync", kStrictField, kBandwidthField, kReplicaField})
    entry.erase(field);
  if (link_settings == LinkSettings::kLeftOut) return entry;
  entry["sync"] = site.mode == PeerMode::kAsync ? "" : "enable";
  if (site.mode == PeerMode::kStrict) entry[kStrictField] = true;
  entry[kBandwidthField] = {{kLimitField, site.bandwidth_bytes_per_s},
                            {"set", site.bandwidth_bytes_per_s > 0}};
  return entry;
}

Json sites_by_id(const Group& group, LinkSettings link_settings) {
  Json sites = Json::object();
  for (const SiteEntry& site : group.sites) sites[site.id.str()] = to_json(site, link_settings);
  return sites;
}

Result<SiteEntry> site_from(const Json& entry) {
  const auto id = Uuid::parse(text_at(entry, "deploymentID"));
  if (!id) return invalid("a site needs a deployment id");
  const http::Endpoint endpoint = XLFS_TRY(http::Endpoint::parse(text_at(entry, "endpoint")));
  SiteEntry site{{*id, text_at(entry, "name"), endpoint.url},
                 member_at(entry, kLifecycleField) == true,
                 dump_json(entry)};
  if (text_at(entry, "sync") == "enable")
    site.mode = member_at(entry, kStrictField) == true ? PeerMode::kStrict : PeerMode::kSync;
  site.bandwidth_bytes_per_s = count_at(member_at(entry, kBandwidthField), kLimitField);
  return site;
}

// `sites` is a list, or a map by id.
Result<Group> group_from(const Json& sites, const Json& parent) {
  Group group{.updated_at = parse_rfc3339(text_at(parent, "updatedAt")).value_or(Timestamp())};
  for (const Json& entry : sites) {
    SiteEntry site = XLFS_TRY(site_from(entry));
    if (group.find(site.id) != nullptr) return invalid("each site needs its own deployment id");
    group.sites.push_back(std::move(site));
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
  return Error(ErrorCode::kUnsupported, "its format version is unknown");
}

}  // namespace

std::string format_stored_group(const Group& group, const Uuid& self) {
  const Json state = {{"name", name_in(group, self)},
                      {"peers", sites_by_id(group, LinkSettings::kIncluded)},
                      {"serviceAccountAccessKey", kReplicatorAccount},
                      {"updatedAt", format_rfc3339(group.updated_at)}};
  return dump_json({{"version", kStoredFormat}, {"srState", state}});
}

Result<Group> parse_stored_group(std::string_view text) {
  const Json stored = XLFS_TRY(parse_stored(text));
  const Json& state = member_at(stored, "srState");
  return group_from(member_at(state, "peers"), state);
}

std::string format_notices(const std::vector<GroupNotice>& notices) {
  Json list = Json::array();
  for (const GroupNotice& notice : notices) {
    Json removed = Json::array();
    for (const Uuid& site : notice.removed) removed.push_back(site.str());
    list.push_back({{"to", to_json({notice.recipient}, LinkSettings::kLeftOut)},
                    {"removed", removed},
                    {"at", format_rfc3339(notice.made_at)}});
  }
  return dump_json({{"version", kStoredFormat}, {"notices", list}});
}

Result<std::vector<GroupNotice>> parse_notices(std::string_view text) {
  const Json stored = XLFS_TRY(parse_stored(text));
  std::vector<GroupNotice> notices;
  for (const Json& entry : member_at(stored, "notices")) {
    const SiteEntry to = XLFS_TRY(site_from(member_at(entry, "to")));
    GroupNotice notice{Uuid::random(),
                       {to.id, to.name, to.url},
                       {},
                       parse_rfc3339(text_at(entry, "at")).value_or(Timestamp())};
    for (const std::string& id : texts_at(entry, "removed"))
      notice.removed.push_back(Uuid::parse(id).value_or(Uuid()));
    notices.push_back(std::move(notice));
  }
  return notices;
}

std::string format_invitation(const Invitation& invitation) {
  return dump_json({{"svcAcctAccessKey", kReplicatorAccount},
                    {"svcAcctSecretKey", invitation.account.secret},
                    {"svcAcctParent", invitation.account.parent},
                    {"peers", sites_by_id(invitation.group, LinkSettings::kLeftOut)},
                    {"updatedAt", format_rfc3339(invitation.group.updated_at)},
                    {kFormatsField, Json::array({wire::kFormat})}});
}

Result<Invitation> parse_invitation(std::string_view text) {
  const Json json = XLFS_TRY(parse_json(text));
  Invitation invitation{
      .account = {text_at(json, "svcAcctSecretKey"), text_at(json, "svcAcctParent")},
      .from_xlfs = json.contains(kFormatsField)};
  if (text_at(json, "svcAcctAccessKey") != kReplicatorAccount ||
      invitation.account.secret.size() < 8) {
    return invalid("a join must give the account ", kReplicatorAccount, " and its secret");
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
  return dump_json({{"requestingDepID", sender.str()},
                    {"sites", departure.names},
                    {"all", departure.all},
                    {kRelayField, departure.relay}});
}

Result<Departure> parse_departure(std::string_view text) {
  const Json json = XLFS_TRY(parse_json(text));
  return Departure{texts_at(json, "sites"), member_at(json, "all") == true,
                   member_at(json, kRelayField) == true};
}

std::string format_site(const SiteEntry& site) {
  return dump_json(to_json(site, LinkSettings::kLeftOut));
}

Result<SiteEntry> parse_site(std::string_view text) {
  return site_from(XLFS_TRY(parse_json(text)));
}

Result<EditRequest> parse_edit_request(std::string_view text) {
  const Json json = XLFS_TRY(parse_json(text));
  EditRequest request{Uuid::parse(text_at(json, "deploymentID")).value_or(Uuid())};
  if (const std::string url = text_at(json, "endpoint"); !url.empty()) request.edit.url = url;
  const std::string sync = text_at(json, "sync");
  if (!sync.empty() && sync != "enable" && sync != "disable")
    return invalid("the mode must be sync or async");
  if (!sync.empty()) request.edit.mode = sync == "enable" ? PeerMode::kSync : PeerMode::kAsync;
  if (const Json& bandwidth = member_at(json, kBandwidthField);
      member_at(bandwidth, "set") == true) {
    request.edit.bandwidth_bytes_per_s = count_at(bandwidth, kLimitField);
  }
  return request;
}

std::string format_group_info(const GroupInfo& info, const Uuid& self) {
  Json json = {{"enabled", !info.group.sites.empty()},
               {kReplicaField, info.is_tables_replica},
               {kFormatsField, Json::array({wire::kFormat})}};
  for (const SiteEntry& site : info.group.sites) {
    json["sites"].push_back(to_json(site, LinkSettings::kIncluded));
    if (site.id != self) continue;
    json["sites"].back()[kReplicaField] = info.is_tables_replica;
    json["name"] = site.name;
    json["serviceAccountAccessKey"] = kReplicatorAccount;
  }
  return dump_json(json);
}

Result<GroupInfo> parse_group_info(std::string_view text) {
  const Json json = XLFS_TRY(parse_json(text));
  return GroupInfo{XLFS_TRY(group_from(member_at(json, "sites"), json)),
                   member_at(json, kReplicaField) == true, json.contains(kFormatsField)};
}

Result<Uuid> parse_server_info(std::string_view text) {
  const auto json = parse_json(text);
  const auto id = json ? Uuid::parse(text_at(*json, "deploymentID")) : std::nullopt;
  if (!id) return invalid("it is neither an xlfs nor a MinIO site");
  return *id;
}

// The list of sites is undated, so that MinIO's heal never takes it to be newer than its own.
std::string format_greeting(const Group& group, const Uuid& self) {
  if (group.sites.empty()) return "{}";
  const Json state = {{"name", name_in(group, self)},
                      {"peers", sites_by_id(group, LinkSettings::kLeftOut)},
                      {"updatedAt", kZeroTime}};
  return dump_json({{"DeploymentID", self.str()},
                    {"State", state},
                    {kFormatsField, Json::array({wire::kFormat})}});
}

}  // namespace xlfs
