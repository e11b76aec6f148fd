#include "peersync/auth/authenticate.h"

#include <unistd.h>

#include <set>

#include "engine/base/digest.h"
#include "peersync/auth/sigv2.h"
#include "peersync/auth/tokens.h"
#include "peersync/protocol/api_error.h"
#include "peersync/protocol/crypto.h"
#include "peersync/protocol/object_headers.h"

namespace xlfs {
namespace {

using std::chrono::seconds;

constexpr auto kMaxSkew = 15min;
constexpr uint32_t kMaxPresignSeconds = 7 * 24 * 3600;
constexpr std::string_view kSignatureParameter = "X-Amz-Signature";
constexpr std::string_view kSessionTokenField = "X-Amz-Security-Token";
constexpr ApiCode kAuthorizationHeaderMalformed{"AuthorizationHeaderMalformed", 400};
constexpr ApiCode kInvalidAccessKeyId{"InvalidAccessKeyId", 403, ErrorCode::kAccessDenied};
constexpr ApiCode kRequestTimeTooSkewed{"RequestTimeTooSkewed", 403, ErrorCode::kAccessDenied};

struct StatedSignature {
  std::string_view credential;
  std::string_view signed_headers;
  std::string_view signature;
  std::string time;
  std::string_view payload;
  // Set only for a presigned URL.
  std::optional<seconds> lifetime;
  // These two are set only for a route with Route::signing_names.
  WholeBody body;
  std::span<const std::string_view> signing_names;
};

Error malformed(const auto&... why) {
  return api_error(kAuthorizationHeaderMalformed, why...);
}

Error wrong_algorithm() {
  return api_error(ApiCode::kInvalidRequest, "only ", sigv4::kAlgorithm,
                   " signatures are accepted");
}

Error wrong_signature() {
  return api_error(ApiCode::kSignatureDoesNotMatch,
                   "the signature does not match; check the secret key");
}

Error expired_url() {
  return api_error(ApiCode::kAccessDenied, "the presigned URL has expired");
}

Error unsigned_header(std::string_view name) {
  return api_error(ApiCode::kAccessDenied, "the header ", name, " must be signed");
}

// The parts of KEY/DATE/REGION/SERVICE/aws4_request.
struct StatedCredential {
  std::string_view access_key;
  std::string_view scope;
  std::string_view region;
  std::string_view service;
};

Result<StatedCredential> parse_credential(std::string_view text, std::string_view signature) {
  // The access key may itself hold slashes.
  const auto parts = split(text, '/');
  if (parts.size() < 5 || signature.empty()) {
    return malformed(
        "the signature needs Credential=KEY/DATE/REGION/s3/aws4_request and Signature");
  }
  const auto key_size = static_cast<size_t>(parts[parts.size() - 4].data() - text.data()) - 1;
  return StatedCredential{text.substr(0, key_size), text.substr(key_size + 1),
                          parts[parts.size() - 3], parts[parts.size() - 2]};
}

Result<StatedSignature> signature_in_headers(const http::Headers& headers) {
  const std::string_view value = headers.get("authorization");
  if (!value.starts_with(concat(sigv4::kAlgorithm, ' '))) return wrong_algorithm();
  StatedSignature stated{.time = std::string(headers.get("x-amz-date"))};
  for (const std::string_view piece : split(value.substr(sigv4::kAlgorithm.size()), ',')) {
    const std::string_view field = trim(piece);
    const std::string_view content = field.substr(field.find('=') + 1);
    if (field.starts_with("Credential=")) stated.credential = content;
    if (field.starts_with("SignedHeaders=")) stated.signed_headers = content;
    if (field.starts_with("Signature=")) stated.signature = content;
  }
  if (const auto date = http::parse_date(headers.get("date")); date && stated.time.empty()) {
    stated.time = sigv4::format_time(*date);
  }
  stated.payload = headers.has(sigv4::kPayloadHeader) ? headers.get(sigv4::kPayloadHeader)
                                                      : sigv4::kEmptyPayload;
  return stated;
}

Result<StatedSignature> signature_in_query(const http::Request& request) {
  if (request.parameter("X-Amz-Algorithm") != sigv4::kAlgorithm) return wrong_algorithm();
  const auto lifetime = parse_integer<uint32_t>(request.parameter("X-Amz-Expires"));
  if (!lifetime || *lifetime > kMaxPresignSeconds) {
    return malformed("X-Amz-Expires must be a number of seconds, up to a week");
  }
  const std::string_view payload = request.parameter("X-Amz-Content-Sha256");
  return StatedSignature{request.parameter("X-Amz-Credential"),
                         request.parameter("X-Amz-SignedHeaders"),
                         request.parameter(kSignatureParameter),
                         std::string(request.parameter("X-Amz-Date")),
                         payload.empty() ? sigv4::kUnsignedPayload : payload,
                         seconds(*lifetime)};
}

Result<void> check_time(const StatedSignature& stated, Timestamp now) {
  const auto signed_at = sigv4::parse_time(stated.time);
  if (!signed_at) return malformed("the request needs an x-amz-date such as 20260301T180000Z");
  if (stated.lifetime && *signed_at < now - *stated.lifetime) {
    return expired_url();
  }
  if (*signed_at > now + kMaxSkew || (!stated.lifetime && *signed_at < now - kMaxSkew)) {
    return api_error(kRequestTimeTooSkewed,
                     "the two clocks differ by over 15 minutes; set them right");
  }
  return {};
}

// Extension headers must be signed. Otherwise the holder of a presigned PUT could add a header that
// makes it a copy of any object.
Result<void> check_coverage(const StatedSignature& stated, const http::Headers& headers) {
  const auto names = split(stated.signed_headers, ';');
  const std::set<std::string_view> covered(names.begin(), names.end());
  if (!covered.contains("host")) return malformed("the Host header must be signed");
  for (const auto& field : headers) {
    const std::string name = to_lower(field.first);
    if (s3::is_extension_header(name) && name != sigv4::kPayloadHeader && !covered.contains(name)) {
      return unsigned_header(name);
    }
  }
  return {};
}

Result<Authentication> verify(const StatedSignature& stated, const http::Request& request,
                              const Identities& identities, Timestamp now) {
  const StatedCredential credential =
      XLFS_TRY(parse_credential(stated.credential, stated.signature));
  XLFS_TRY(check_time(stated, now));
  XLFS_TRY(check_coverage(stated, request.headers));
  const std::string_view session_token = request.headers.has(kSessionTokenField)
                                             ? request.headers.get(kSessionTokenField)
                                             : request.parameter(kSessionTokenField);
  Caller caller = XLFS_TRY(find_signer(credential.access_key, session_token, identities, now));

  const std::string_view service = credential.service;
  sigv4::Signer signer(caller.credentials.secret_key, stated.time, credential.region,
                       contains(stated.signing_names, service) ? service : "s3");
  if (signer.scope() != credential.scope) {
    return malformed("the credential's scope must be ", signer.scope());
  }
  http::Parameters parameters = http::parse_query(request.raw_query).value_or(http::Parameters());
  std::erase_if(parameters, [](const auto& entry) { return entry.first == kSignatureParameter; });
  const std::string payload = stated.body && stated.payload != sigv4::kUnsignedPayload
                                  ? to_hex(sha256(XLFS_TRY(stated.body())))
                                  : std::string(stated.payload);
  const auto matches = [&](std::string_view encoded_path, bool repeats_in_order = false) {
    return equal_secrets(
        signer.sign_request({request.method, request.path, parameters, request.headers,
                             stated.signed_headers, payload, encoded_path, repeats_in_order}),
        stated.signature);
  };
  // Clients that borrow S3's signer encode the path only once.
  const bool matched = stated.body ? matches(http::encode_path(request.raw_path)) ||
                                         matches(request.raw_path) || matches("")
                                   : matches("") || matches("", true);
  if (!matched) return wrong_signature();
  return Authentication{std::move(caller), {payload, std::move(signer)}};
}

Result<Authentication> verify_v2_url(const http::Request& request, const Identities& identities,
                                     Timestamp now) {
  // It signs no body, and no parameter of a call that is not S3's.
  if (request.path.starts_with("/minio/") || request.path.starts_with("/_"))
    return wrong_algorithm();
  const auto expires = parse_integer<int64_t>(request.parameter(sigv2::kExpiresParameter));
  if (!expires || !request.query.contains(sigv2::kSignatureParameter))
    return api_error(ApiCode::kAccessDenied,
                     "with AWSAccessKeyId, a URL needs Expires and Signature");
  if (std::chrono::floor<seconds>(now).time_since_epoch().count() > *expires) return expired_url();
  for (const auto& field : request.headers) {
    const std::string name = to_lower(field.first);
    if (s3::is_extension_header(name) && !name.starts_with("x-amz-")) return unsigned_header(name);
  }
  Caller caller = XLFS_TRY(find_signer(request.parameter(sigv2::kAccessKeyParameter),
                                       request.headers.get(kSessionTokenField), identities, now));
  const auto matches = [&](std::string_view path) {
    return equal_secrets(
        sigv2::sign(caller.credentials.secret_key, sigv2::string_to_sign(request, path)),
        request.parameter(sigv2::kSignatureParameter));
  };
  // boto3 signs the path of a bucket with a '/' at its end, but sends it without.
  const bool names_bucket = request.path.find('/', 1) == std::string::npos;
  if (!matches(request.raw_path) && !(names_bucket && matches(request.raw_path + '/')))
    return wrong_signature();
  return Authentication{std::move(caller)};
}

}  // namespace

Result<Authentication> authenticate(const http::Request& request, const Identities& identities,
                                    Timestamp now) {
  if (request.sealed_by) {
    const std::string name(kReplicatorAccount);
    return Authentication{
        {Caller::Kind::kReplicator, {name, std::string(kSealedCallPassword)}, name}};
  }
  if (request.local_uid) {
    if (*request.local_uid == 0 || *request.local_uid == geteuid()) {
      return Authentication{{Caller::Kind::kLocalAdmin}};
    }
    return api_error(ApiCode::kAccessDenied,
                     "only root and the daemon's own user may administer a site; try sudo");
  }
  if (request.headers.has("authorization")) {
    return verify(XLFS_TRY(signature_in_headers(request.headers)), request, identities, now);
  }
  if (request.query.contains(kSignatureParameter)) {
    return verify(XLFS_TRY(signature_in_query(request)), request, identities, now);
  }
  if (request.query.contains(sigv2::kAccessKeyParameter))
    return verify_v2_url(request, identities, now);
  return Authentication{};
}

Result<Authentication> authenticate_with_body(const http::Request& request, const WholeBody& body,
                                              std::span<const std::string_view> signing_names,
                                              const Identities& identities, Timestamp now) {
  if (request.local_uid || !request.headers.has("authorization")) {
    return authenticate(request, identities, now);
  }
  StatedSignature stated = XLFS_TRY(signature_in_headers(request.headers));
  stated.body = body;
  stated.signing_names = signing_names;
  return verify(stated, request, identities, now);
}

Result<Caller> find_signer(std::string_view access_key, std::string_view session_token,
                           const Identities& identities, Timestamp now) {
  if (!session_token.empty()) return open_session_token(access_key, session_token, identities, now);
  if (auto caller = identities.find(access_key)) return std::move(*caller);
  if (access_key == kReplicatorAccount) {
    return api_error(kInvalidAccessKeyId,
                     "this site has no MinIO peer, and takes only sealed calls from xlfs peers; if "
                     "the caller is one, upgrade it");
  }
  return api_error(kInvalidAccessKeyId,
                   "this site has no such access key, or it is disabled or has expired");
}

std::optional<std::string_view> authorization_by(std::string_view scheme,
                                                 const http::Request& request) {
  const auto [given, proof] = http::split_once(request.headers.get("authorization"), ' ');
  return to_lower(given) == scheme ? std::optional(trim(proof)) : std::nullopt;
}

Result<Caller> authenticate_form(const FormFields& fields, const Identities& identities,
                                 Timestamp now) {
  const std::string_view policy = value_of(fields, "policy");
  const std::string_view token = value_of(fields, "x-amz-security-token");
  const bool is_v2 = fields.contains("awsaccesskeyid") || fields.contains("signature");
  const bool is_v4 = fields.contains("x-amz-credential") || fields.contains("x-amz-signature");
  if (!is_v2 && !is_v4) return Caller();
  const std::string_view signature = value_of(fields, is_v2 ? "signature" : "x-amz-signature");
  if ((is_v2 && is_v4) || policy.empty() || signature.empty())
    return invalid("a signed form needs a policy, and one kind of signature");
  if (is_v2) {
    Caller caller =
        XLFS_TRY(find_signer(value_of(fields, "awsaccesskeyid"), token, identities, now));
    if (equal_secrets(sigv2::sign(caller.credentials.secret_key, policy), signature)) return caller;
    return wrong_signature();
  }
  if (value_of(fields, "x-amz-algorithm") != sigv4::kAlgorithm) return wrong_algorithm();
  const StatedCredential credential =
      XLFS_TRY(parse_credential(value_of(fields, "x-amz-credential"), signature));
  Caller caller = XLFS_TRY(find_signer(credential.access_key, token, identities, now));
  const sigv4::Signer signer(caller.credentials.secret_key, value_of(fields, "x-amz-date"),
                             credential.region);
  if (signer.scope() != credential.scope)
    return malformed("the credential's scope must be ", signer.scope());
  if (equal_secrets(signer.sign_form_policy(policy), signature)) return caller;
  return wrong_signature();
}

bool is_presigned(const http::Request& request) {
  return request.query.contains(kSignatureParameter) ||
         request.query.contains(sigv2::kAccessKeyParameter);
}

bool is_presign_parameter(std::string_view name) {
  return name == "X-Amz-Algorithm" || name == "X-Amz-Credential" || name == "X-Amz-Date" ||
         name == "X-Amz-Expires" || name == "X-Amz-SignedHeaders" || name == kSignatureParameter ||
         name == "X-Amz-Content-Sha256" || name == kSessionTokenField ||
         name == sigv2::kAccessKeyParameter || name == sigv2::kExpiresParameter ||
         name == sigv2::kSignatureParameter;
}

}  // namespace xlfs
