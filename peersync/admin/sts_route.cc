#include <array>

#include "engine/base/time_format.h"
#include "peersync/admin/iam_routes.h"
#include "peersync/auth/tokens.h"
#include "peersync/http/syntax.h"
#include "peersync/iam/policy_directory.h"
#include "peersync/protocol/xml.h"

namespace xlfs::iam {
namespace {

constexpr std::string_view kStsVersion = "2011-06-15";
constexpr std::string_view kStsNamespace = "https://sts.amazonaws.com/doc/2011-06-15/";
constexpr ApiCode kInvalidParameterValue{"InvalidParameterValue", 400};
constexpr std::chrono::seconds kUsualDuration = 1h;
constexpr std::chrono::seconds kLeastDuration = 15min;
constexpr std::chrono::seconds kMostDuration = std::chrono::days(7);
// The last three say which role is meant, and AWS's clients insist on sending two of them. Here a
// caller can only become itself.
constexpr auto kStsParameters = std::to_array<std::string_view>(
    {"Action", "Version", "DurationSeconds", "Policy", "RoleArn", "RoleSessionName", "ExternalId"});

// The document with STS's namespace on its root element, which minio-go requires.
http::Response sts_response(std::string_view root, const std::function<void(XmlWriter&)>& fill) {
  XmlWriter xml(root, XmlWriter::Namespace::kNone);
  fill(xml);
  std::string document = xml.finish();
  document.insert(document.find(root) + root.size(), concat(" xmlns=\"", kStsNamespace, '"'));
  return xml_response(std::move(document));
}

http::Response sts_error(const Error& error) {
  const ErrorDescription shown = describe(error);
  http::Response response = sts_response("ErrorResponse", [&shown](XmlWriter& xml) {
    xml.open("Error").add("Type", shown.status < 500 ? "Sender" : "Receiver");
    xml.add("Code", shown.code).add("Message", printable(shown.message));
  });
  response.status = shown.status;
  return response;
}

// Clients put the parameters into the body or into the query.
Result<Metadata> sts_parameters_of(const Call& call) {
  const auto form = http::parse_query(call.body);
  if (!form) return api_error(kInvalidParameterValue, "the body must be a URL-encoded form");
  Metadata parameters(call.request.query.begin(), call.request.query.end());
  for (const auto& [name, value] : *form) {
    if (!parameters.emplace(name, value).second)
      return api_error(kInvalidParameterValue, name, " is given twice");
  }
  if (value_of(parameters, "Action") != "AssumeRole") {
    return api_error({"InvalidAction", 400}, "of STS, xlfs serves only Action=AssumeRole");
  }
  if (value_of(parameters, "Version") != kStsVersion)
    return api_error(kInvalidParameterValue, "Version must be ", kStsVersion);
  for (const auto& [name, value] : parameters) {
    if (!contains(kStsParameters, name))
      return api_error(kInvalidParameterValue, "xlfs does not implement AssumeRole with ", name);
  }
  return parameters;
}

Result<std::chrono::seconds> duration_in(const Metadata& parameters) {
  if (!parameters.contains("DurationSeconds")) return kUsualDuration;
  const std::chrono::seconds duration(
      parse_integer<uint32_t>(value_of(parameters, "DurationSeconds")).value_or(0));
  if (duration >= kLeastDuration && duration <= kMostDuration) return duration;
  return api_error(kInvalidParameterValue, "DurationSeconds must be from ", kLeastDuration.count(),
                   " to ", kMostDuration.count());
}

Reply assume_role(const Call& call, Timestamp now) {
  if (call.caller.is_temporary()) {
    return api_error(ApiCode::kAccessDenied,
                     "temporary credentials cannot make others; sign with a lasting access key");
  }
  const Access access{"sts:AssumeRole"};
  if (call.identities.judge(call.caller, access, call.request) == Verdict::kDenied)
    XLFS_TRY(call.authorize(access));
  const Metadata parameters = XLFS_TRY(sts_parameters_of(call));
  std::string policy;
  if (parameters.contains("Policy")) {
    const Policy parsed = XLFS_TRY(parse_policy(value_of(parameters, "Policy")));
    policy = XLFS_TRY(session_document(parsed));
  }
  const std::chrono::seconds duration = XLFS_TRY(duration_in(parameters));
  const TemporaryCredentials made =
      XLFS_TRY(issue_credentials(call.caller, now + duration, policy));
  http::Response response = sts_response("AssumeRoleResponse", [&made](XmlWriter& xml) {
    xml.open("AssumeRoleResult").open("Credentials");
    xml.add("AccessKeyId", made.keys.access_key).add("SecretAccessKey", made.keys.secret_key);
    xml.add("SessionToken", made.session_token.text);
    xml.add("Expiration",
            format_rfc3339(std::chrono::floor<std::chrono::seconds>(made.session_token.expires)));
  });
  response.headers.add("Cache-Control", "no-store");
  return response;
}

}  // namespace

void add_sts_route(Gateway& gateway, const Clock& clock) {
  gateway.add({.method = "POST",
               .target = Route::Target::kService,
               .action = kSelfService,
               .handler = [&clock](Call& call) { return assume_role(call, clock.now()); },
               .max_body_bytes = 64 * kKiB,
               .signing_names = {"sts"},
               .format_error = sts_error});
}

}  // namespace xlfs::iam
