#include "peersync/bucket/event_json.h"

#include <cinttypes>
#include <cstdio>

#include "engine/api/metadata_keys.h"
#include "peersync/http/syntax.h"
#include "peersync/protocol/json.h"
#include "peersync/protocol/object_headers.h"

namespace xlfs {
namespace {

// Encodes a key as an HTML form would, which is what consumers of S3's events expect.
std::string form_encoded(std::string_view key) {
  std::string encoded;
  for (const std::string_view word : split(key, ' ')) encoded += http::encode_component(word) + '+';
  encoded.pop_back();
  return encoded;
}

std::string sequencer_of(const Event& event) {
  char digits[40];
  std::snprintf(digits, sizeof digits, "%016" PRIX64 "%08" PRIX64,
                static_cast<uint64_t>(event.batch), event.index);
  return digits;
}

Json object_of(const Event& event, std::string key, LocalStore& store) {
  Json object = {{"key", std::move(key)}, {"sequencer", sequencer_of(event)}};
  if (!event.version.is_nil()) object["versionId"] = event.version.str();
  if (event.key.empty() || event.name.starts_with("s3:ObjectRemoved:")) return object;
  object["size"] = event.size_bytes;
  if (!event.etag.empty()) object["eTag"] = event.etag;
  const auto version = store.stat(event.bucket, event.key, event.version);
  if (!version || version->stamp != event.stamp) return object;
  object["eTag"] = value_of(version->user, keys::kEtag);
  object["contentType"] = value_of(version->user, keys::kContentType);
  Json& metadata = object["userMetadata"] = Json::object();
  for (const auto& [name, value] : version->user) {
    if (s3::is_client_field(name)) metadata[name] = value;
  }
  return object;
}

Json records_of(const Event& event, std::string key, LocalStore& store) {
  const Cause& cause = event.cause;
  Json record = {{"eventVersion", "2.0"},
                 {"eventSource", "minio:s3"},
                 {"awsRegion", ""},
                 {"eventTime", s3::format_listing_time(event.time)},
                 {"eventName", event.name}};
  record["userIdentity"]["principalId"] = cause.principal;
  record["requestParameters"] = {
      {"principalId", cause.principal}, {"region", ""}, {"sourceIPAddress", cause.address}};
  record["responseElements"]["x-minio-deployment-id"] = store.deployment_id().str();
  record["source"] = {{"host", cause.address}, {"port", ""}, {"userAgent", cause.user_agent}};
  Json& s3 = record["s3"];
  s3["s3SchemaVersion"] = "1.0";
  s3["configurationId"] = event.rule_id.empty() ? "Config" : event.rule_id;
  s3["bucket"] = {{"name", event.bucket}, {"arn", "arn:aws:s3:::" + event.bucket}};
  s3["bucket"]["ownerIdentity"]["principalId"] = cause.principal;
  s3["object"] = object_of(event, std::move(key), store);
  return Json::array({std::move(record)});
}

}  // namespace

std::string webhook_body(const Event& event, LocalStore& store) {
  return dump_json({{"EventName", event.name},
                    {"Key", concat(event.bucket, '/', event.key)},
                    {"Records", records_of(event, form_encoded(event.key), store)}});
}

std::string watch_line(const Event& event, LocalStore& store) {
  return dump_json(Json::object({{"Records", records_of(event, event.key, store)}})) + '\n';
}

}  // namespace xlfs
