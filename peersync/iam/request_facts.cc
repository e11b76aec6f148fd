#include "peersync/iam/request_facts.h"

#include "engine/base/time_format.h"
#include "peersync/auth/sigv2.h"
#include "peersync/auth/sigv4.h"
#include "peersync/protocol/tags.h"

namespace xlfs::iam {
namespace {

using Values = std::vector<std::string>;
using Answer = std::optional<Values>;

constexpr std::string_view kExistingTag = "s3:ExistingObjectTag/";
constexpr std::string_view kRequestTag = "s3:RequestObjectTag/";
constexpr std::string_view kRequestTagKeys = "s3:RequestObjectTagKeys";
constexpr std::string_view kRetainUntil = "s3:object-lock-retain-until-date";

Values unless_empty(std::string_view value) {
  return value.empty() ? Values() : Values{std::string(value)};
}

Values entry_of(const Metadata& map, std::string_view name) {
  const auto found = map.find(name);
  return found == map.end() ? Values() : Values{found->second};
}

Answer existing_tag(const RequestFacts& facts, std::string_view name) {
  const Access& access = facts.access;
  if (access.key.empty()) return Values();
  std::optional<VersionId> id;
  if (!access.version_id.empty()) id = VersionId{Uuid::parse(access.version_id).value_or(Uuid())};
  const auto version = facts.store.stat(access.bucket, access.key, id);
  if (version) return entry_of(s3::tags_of(*version), name);
  const bool is_absent =
      version.is(ErrorCode::kNotFound, ErrorCode::kNoSuchVersion, ErrorCode::kNoSuchBucket);
  return is_absent ? Answer(Values()) : std::nullopt;
}

// These requests say in their bodies what others say in headers.
bool sets_by_body(const RequestFacts& facts, std::initializer_list<std::string_view> subresources) {
  for (const std::string_view name : subresources) {
    if (facts.request.method == "PUT" && facts.request.query.contains(name)) return true;
  }
  return false;
}

// A value is unknown until the handler has passed the body's conditions. Then the rest are absent.
Answer absent_from_body(const RequestFacts& facts) {
  return facts.access.conditions.empty() ? std::nullopt : Answer(Values());
}

Answer requested_tag(const RequestFacts& facts, std::string_view key) {
  if (sets_by_body(facts, {"tagging"})) return absent_from_body(facts);
  const auto tags = s3::parse_tag_header(facts.request.headers.get("x-amz-tagging"));
  if (!tags) return std::nullopt;
  if (key != kRequestTagKeys) return entry_of(*tags, key.substr(kRequestTag.size()));
  Values names;
  for (const auto& tag : *tags) names.push_back(tag.first);
  return names;
}

Answer requested_lock(const RequestFacts& facts, std::string_view key) {
  if (key == "s3:object-lock-remaining-retention-days") {
    Answer until = facts(kRetainUntil);
    if (!until || until->empty()) return until;
    const auto time = parse_rfc3339(until->front());
    if (!time) return std::nullopt;
    return Values{concat(
        std::chrono::ceil<std::chrono::days>(std::max(*time, facts.now) - facts.now).count())};
  }
  if (sets_by_body(facts, {"retention", "legal-hold"})) return absent_from_body(facts);
  return unless_empty(facts.request.headers.get(concat("x-amz-", key.substr(3))));
}

Answer of_signature(const RequestFacts& facts, std::string_view key) {
  if (facts.caller.kind == Caller::Kind::kAnonymous)
    return key == "s3:authType" ? Values{"Anonymous"} : Values();
  const bool in_header = facts.request.headers.has("authorization");
  const http::Query& query = facts.request.query;
  const bool in_query =
      query.contains("X-Amz-Signature") || query.contains(sigv2::kSignatureParameter);
  if (key == "s3:authType")
    return Values{in_header ? "REST-HEADER" : in_query ? "REST-QUERY-STRING" : "POST"};
  const bool is_v2 = !in_header && !query.contains("X-Amz-Signature") &&
                     query.contains(sigv2::kAccessKeyParameter);
  if (key == "s3:signatureversion") return unless_empty(is_v2 ? "AWS" : sigv4::kAlgorithm);
  if (in_header) return Values();
  // SigV2 does not say when it was made.
  if (is_v2) return std::nullopt;
  const auto signed_at = sigv4::parse_time(facts.request.parameter("X-Amz-Date"));
  if (!signed_at) return std::nullopt;
  return Values{
      concat(std::chrono::floor<std::chrono::milliseconds>(facts.now - *signed_at).count())};
}

Answer of_caller(const RequestFacts& facts, std::string_view key) {
  const http::Request& request = facts.request;
  if (key == "aws:CurrentTime") return Values{format_rfc3339(facts.now)};
  if (key == "aws:EpochTime") return Values{concat(unix_ns(facts.now) / 1'000'000'000)};
  if (key == "aws:Referer") return unless_empty(request.headers.get("referer"));
  if (key == "aws:UserAgent") return unless_empty(request.headers.get("user-agent"));
  if (key == "aws:SecureTransport") return Values{request.is_secure ? "true" : "false"};
  // X-Forwarded-For is not used, because any client can write it.
  if (key == "aws:SourceIp") return unless_empty(request.remote_address);
  if (key == "aws:username" || key == "aws:userid") return unless_empty(facts.caller.user);
  if (key == "aws:groups") return facts.groups;
  if (key == "aws:principaltype")
    return Values{facts.caller.kind == Caller::Kind::kAnonymous ? "Anonymous" : "User"};
  return std::nullopt;
}

}  // namespace

Answer RequestFacts::operator()(std::string_view key) const {
  if (const auto given = access.conditions.find(key); given != access.conditions.end())
    return given->second;
  if (key.starts_with("aws:")) return of_caller(*this, key);
  if (key.starts_with("s3tables:")) return Values();
  if (key.starts_with(kExistingTag)) return existing_tag(*this, key.substr(kExistingTag.size()));
  if (key.starts_with(kRequestTag) || key == kRequestTagKeys) return requested_tag(*this, key);
  if (key.starts_with("s3:object-lock-")) return requested_lock(*this, key);
  if (key.starts_with("s3:x-amz-")) return unless_empty(request.headers.get(key.substr(3)));
  if (key == "s3:authType" || key.starts_with("s3:signature")) return of_signature(*this, key);
  if (key == "s3:versionid") return unless_empty(access.version_id);
  // A listing without a prefix lists what one with an empty prefix does.
  if (key == "s3:prefix" && access.action.starts_with("s3:List"))
    return Values{std::string(request.parameter("prefix"))};
  if (key == "s3:prefix" || key == "s3:delimiter" || key == "s3:max-keys")
    return entry_of(request.query, key.substr(3));
  return std::nullopt;
}

}  // namespace xlfs::iam
