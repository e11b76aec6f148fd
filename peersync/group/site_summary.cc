#include "peersync/group/site_summary.h"

#include <algorithm>
#include <array>

#include "engine/base/time_format.h"
#include "peersync/iam/minio_policy.h"
#include "peersync/protocol/crypto.h"
#include "peersync/protocol/json.h"
#include "peersync/protocol/xml.h"
#include "peersync/s3/routes.h"

namespace xlfs {
namespace {

using iam::Kind;
using iam::Record;
namespace field = iam::field;

struct Flag {
  const char* name;
  const char* entity;
  bool SummaryQuery::*wanted;
};
constexpr auto kFlags = std::to_array<Flag>({{"buckets", "bucket", &SummaryQuery::buckets},
                                             {"policies", "policy", &SummaryQuery::policies},
                                             {"users", "user", &SummaryQuery::users},
                                             {"groups", "group", &SummaryQuery::groups}});

// A setting that was never set here goes undated, so that MinIO's heal erases nothing. A removed
// bucket is not reported at all, since MinIO would then destroy what it has not sent yet.
Json describe_bucket(const Group& group, std::span<const Uuid> peers, const BucketInfo& bucket) {
  XmlWriter versioning("VersioningConfiguration");
  Json json = {{"bucket", bucket.name},
               {"bucketTimestamp", format_rfc3339(bucket.created_at)},
               {"versioningConfig", to_base64(versioning.add("Status", "Enabled").finish())},
               {"replicationConfig", to_base64(s3::replication_rules(peers, bucket.name))}};
  for (const MinioSetting& setting : kMinioSettings) {
    const auto found = bucket.settings.find(setting.name);
    if (found == bucket.settings.end() ||
        (setting.name == settings::kLifecycle && !group.sites.front().shares_lifecycle))
      continue;
    const auto& [document, updated_at] = found->second;
    json[setting.time_field] = format_rfc3339(updated_at);
    if (document.empty()) continue;
    json[setting.field] =
        setting.name == settings::kPolicy ? json_or_null(document) : Json(to_base64(document));
  }
  return json;
}

void describe_holder(Kind kind, const std::string& name, const Record& record, Json& json) {
  const bool is_group = kind == Kind::kGroup;
  const std::string policies = iam::join_names(record.names(field::kAttached));
  const std::string updated_at = format_rfc3339(record.stamp_besides(field::kAttached));
  if (!policies.empty()) {
    json[is_group ? "GroupPolicies" : "UserPolicies"][name] = {
        {"userOrGroup", name},
        {"isGroup", is_group},
        {"policy", policies},
        {"updatedAt", format_rfc3339(record.stamp_of(field::kAttached))}};
  }
  const bool disabled = record.has(field::kDisabled);
  if (is_group) {
    json["GroupDescMap"][name] = {{"name", name},
                                  {"status", disabled ? "disabled" : "enabled"},
                                  {"members", record.names(field::kMember)},
                                  {"policy", policies},
                                  {"updatedAt", updated_at}};
  } else if (!record.has(field::kOfRoot)) {
    json["UserInfoMap"][name] = {{"status", disabled ? "off" : "on"}, {"updatedAt", updated_at}};
  }
}

void describe_identities(const iam::Roll& roll, const SummaryQuery& query, Json& json) {
  const auto is_wanted = [&query](const std::string& name) {
    return query.name.empty() || name == query.name;
  };
  if (query.policies) {
    for (const auto& [name, document] : iam::built_in_policies(iam::Edition::kMinio)) {
      if (is_wanted(name)) json["Policies"][name] = {{"policy", json_or_null(document)}};
    }
    roll.for_each(Kind::kPolicy, [&](const std::string& name, const Record& record) {
      if (!is_wanted(name)) return;
      json["Policies"][name] = {
          {"policy", json_or_null(iam::value_for_minio(Kind::kPolicy, record, field::kMain))},
          {"updatedAt", format_rfc3339(record.stamp_of(field::kMain))}};
    });
  }
  for (const Kind kind : {Kind::kUser, Kind::kServiceAccount, Kind::kGroup}) {
    if (!(kind == Kind::kGroup ? query.groups : query.users)) continue;
    roll.for_each(kind, [&](const std::string& name, const Record& record) {
      if (is_wanted(name)) describe_holder(kind, name, record, json);
    });
  }
}

BucketInfo bucket_from(const std::string& name, const Json& json) {
  BucketInfo bucket{name, time_at(json, "bucketTimestamp")};
  for (const MinioSetting& setting : kMinioSettings) {
    const Json& value = member_at(json, setting.field);
    std::string document = value.is_object()
                               ? iam::canonical_policy(dump_json(value))
                               : from_base64(text_at(json, setting.field)).value_or("");
    const Timestamp updated_at = time_at(json, setting.time_field);
    // MinIO dates a setting that was never set at the bucket's creation.
    if (document.empty() && updated_at <= bucket.created_at) continue;
    bucket.settings.emplace(setting.name, BucketSetting{std::move(document), updated_at});
  }
  return bucket;
}

void read_holders(const Json& json, Kind kind, SiteSummary& summary) {
  const bool is_group = kind == Kind::kGroup;
  const Json& mappings = member_at(json, is_group ? "GroupPolicies" : "UserPolicies");
  for (const auto& entry : member_at(json, is_group ? "GroupDescMap" : "UserInfoMap").items()) {
    Metadata& values = summary.identities[{kind, entry.key()}];
    const std::string status = text_at(entry.value(), "status");
    if (status == "off" || status == "disabled") values.emplace(field::kDisabled, field::kSet);
    for (const std::string& member : texts_at(entry.value(), "members"))
      values.emplace(concat(field::kMember, member), field::kSet);
    const std::string policies = text_at(member_at(mappings, entry.key().c_str()), "policy");
    if (policies.empty()) continue;
    std::vector<std::string> names = iam::split_names(policies);
    std::ranges::sort(names);
    values.emplace(field::kAttached, iam::join_names(names));
  }
}

}  // namespace

SummaryQuery summary_query(const http::Request& request) {
  SummaryQuery query;
  for (const Flag& flag : kFlags) {
    const bool is_entity = request.parameter("entity") == flag.entity;
    query.*flag.wanted = is_entity || request.parameter(flag.name) == "true";
    if (is_entity) query.name = request.parameter("entityvalue");
  }
  return query;
}

http::ClientRequest summary_request(const SummaryQuery& query) {
  http::ClientRequest request = site_request("GET", "metainfo");
  request.query["peer-state"] = "true";
  for (const Flag& flag : kFlags) {
    if (!(query.*flag.wanted)) continue;
    if (query.name.empty()) {
      request.query[flag.name] = "true";
    } else {
      request.query.insert({{"entity", flag.entity}, {"entityvalue", query.name}});
    }
  }
  return request;
}

Result<std::string> format_summary(LocalStore& store, const iam::Registry& registry,
                                   const Group& group, const SummaryQuery& query) {
  std::string greeting = format_greeting(group, store.deployment_id());
  if (group.sites.empty() || !(query.buckets || query.policies || query.users || query.groups))
    return greeting;
  Json json = XLFS_TRY(parse_json(greeting));
  std::vector<BucketInfo> buckets;
  if (query.buckets && query.name.empty()) {
    buckets = XLFS_TRY(store.buckets());
  } else if (query.buckets && check_bucket_name(query.name)) {
    auto bucket = store.bucket(query.name);
    if (!bucket.is(ErrorCode::kNoSuchBucket)) buckets.push_back(XLFS_TRY(bucket));
  }
  json["Buckets"] = Json::object();
  for (const BucketInfo& bucket : buckets)
    json["Buckets"][bucket.name] = describe_bucket(group, store.peers(), bucket);
  describe_identities(*registry.read(), query, json);
  return dump_json(json);
}

Result<SiteSummary> parse_summary(std::string_view text) {
  const Json json = XLFS_TRY(parse_json(text));
  const std::string id = text_at(json, "DeploymentID");
  const Json& own_entry = member_at(member_at(member_at(json, "State"), "peers"), id.c_str());
  SiteSummary summary{Uuid::parse(id), member_at(own_entry, "replicate-ilm-expiry") == true};
  for (const auto& entry : member_at(json, "Buckets").items()) {
    BucketInfo bucket = bucket_from(entry.key(), entry.value());
    // MinIO also lists a bucket that it was asked about but lacks, and one that it has removed.
    if (bucket.created_at > time_at(entry.value(), "bucketDeletedTimestamp"))
      summary.buckets.push_back(std::move(bucket));
  }
  for (const auto& entry : member_at(json, "Policies").items()) {
    summary.identities[{Kind::kPolicy, entry.key()}].emplace(
        field::kMain, iam::canonical_policy(dump_json(member_at(entry.value(), "policy"))));
  }
  read_holders(json, Kind::kUser, summary);
  read_holders(json, Kind::kGroup, summary);
  return summary;
}

}  // namespace xlfs
