#include "peersync/protocol/api_error.h"

#include <algorithm>
#include <cctype>

#include "peersync/protocol/json.h"
#include "peersync/protocol/xml.h"

namespace xlfs {
namespace {

// Tells an xlfs client the exact ErrorCode, since S3 has one name for several of them.
constexpr std::string_view kCauseHeader = "X-Xlfs-Error";
// Carries the S3 code for HEAD, whose replies have no body.
constexpr std::string_view kCodeHeader = "X-Minio-Error-Code";
constexpr size_t kMaxQuotedBytes = 2000;

struct Translation {
  // The value of kCauseHeader. These names are part of the protocol.
  std::string_view cause;
  int status;
  std::string_view code;
};

Translation translation(ErrorCode code) {
  // clang-format off
  switch (code) {
    case ErrorCode::kNotFound: return {"not-found", 404, "NoSuchKey"};
    case ErrorCode::kNoSuchVersion: return {"no-such-version", 404, "NoSuchVersion"};
    case ErrorCode::kNoSuchBucket: return {"no-such-bucket", 404, "NoSuchBucket"};
    case ErrorCode::kExists: return {"exists", 409, "BucketAlreadyOwnedByYou"};
    case ErrorCode::kNotEmpty: return {"not-empty", 409, "BucketNotEmpty"};
    case ErrorCode::kInvalidArgument: return {"invalid-argument", 400, "InvalidArgument"};
    case ErrorCode::kInvalidName: return {"invalid-name", 400, "XMinioInvalidObjectName"};
    case ErrorCode::kNameTooLong: return {"name-too-long", 400, "KeyTooLongError"};
    case ErrorCode::kTooLarge: return {"too-large", 400, "EntityTooLarge"};
    case ErrorCode::kUnsupported: return {"unsupported", 501, "NotImplemented"};
    case ErrorCode::kAccessDenied: return {"access-denied", 403, "AccessDenied"};
    case ErrorCode::kNotPermitted: return {"not-permitted", 403, "AccessDenied"};
    case ErrorCode::kPreconditionFailed: return {"precondition-failed", 412, "PreconditionFailed"};
    case ErrorCode::kReadOnly: return {"read-only", 403, "AccessDenied"};
    case ErrorCode::kNoSpace: return {"no-space", 507, "XMinioStorageFull"};
    case ErrorCode::kNoQuorum: return {"no-quorum", 503, "ServiceUnavailable"};
    case ErrorCode::kCorrupt: return {"corrupt", 500, "InternalError"};
    case ErrorCode::kIo: return {"io", 500, "InternalError"};
    case ErrorCode::kBusy: return {"busy", 503, "SlowDown"};
    case ErrorCode::kTimedOut: return {"timed-out", 503, "RequestTimeout"};
    case ErrorCode::kUnavailable: return {"unavailable", 503, "ServiceUnavailable"};
    case ErrorCode::kStale: return {"stale", 409, "OperationAborted"};
    case ErrorCode::kNotDirectory: return {"not-directory", 400, "InvalidRequest"};
    case ErrorCode::kIsDirectory: return {"is-directory", 400, "InvalidRequest"};
    case ErrorCode::kCrossDevice: return {"cross-device", 400, "InvalidRequest"};
    case ErrorCode::kTooManyLinks: return {"too-many-links", 400, "InvalidRequest"};
    case ErrorCode::kNoAttribute: return {"no-attribute", 400, "InvalidRequest"};
    case ErrorCode::kOutOfRange: return {"out-of-range", 416, "InvalidRange"};
    case ErrorCode::kNoSuchOffset: return {"no-such-offset", 416, "InvalidRange"};
    case ErrorCode::kOverQuota: return {"over-quota", 400, "XMinioAdminBucketQuotaExceeded"};
    case ErrorCode::kLocked: return {"locked", 400, "InvalidRequest"};
    case ErrorCode::kNotConfirmed: return {"not-confirmed", 503, "ServiceUnavailable"};
    case ErrorCode::kInterrupted: return {"interrupted", 503, "ServiceUnavailable"};
  }
  // clang-format on
  return {};
}

// The first ErrorCode whose translation has `name` in `field`.
std::optional<ErrorCode> code_with(std::string_view Translation::*field, std::string_view name) {
  for (int i = 0; !translation(static_cast<ErrorCode>(i)).cause.empty(); ++i) {
    if (translation(static_cast<ErrorCode>(i)).*field == name) return static_cast<ErrorCode>(i);
  }
  return std::nullopt;
}

ErrorCode code_of_status(int status) {
  if (status == 401 || status == 403) return ErrorCode::kAccessDenied;
  if (status == 404) return ErrorCode::kNotFound;
  if (status == 412) return ErrorCode::kPreconditionFailed;
  if (status == 502 || status == 503 || status == 504) return ErrorCode::kUnavailable;
  return status >= 500 ? ErrorCode::kIo : ErrorCode::kInvalidArgument;
}

}  // namespace

const ApiCode ApiCode::kAccessDenied{"AccessDenied", 403, ErrorCode::kAccessDenied};
const ApiCode ApiCode::kBadDigest{"BadDigest", 400};
const ApiCode ApiCode::kIncompleteBody{"IncompleteBody", 400};
const ApiCode ApiCode::kInvalidBucketName{"InvalidBucketName", 400, ErrorCode::kInvalidName};
const ApiCode ApiCode::kInvalidBucketState{"InvalidBucketState", 409};
const ApiCode ApiCode::kInvalidPartNumber{"InvalidPartNumber", 416};
const ApiCode ApiCode::kInvalidRequest{"InvalidRequest", 400};
const ApiCode ApiCode::kMalformedXml{"MalformedXML", 400};
const ApiCode ApiCode::kMethodNotAllowed{"MethodNotAllowed", 405};
const ApiCode ApiCode::kMissingContentLength{"MissingContentLength", 411};
const ApiCode ApiCode::kSignatureDoesNotMatch{"SignatureDoesNotMatch", 403,
                                              ErrorCode::kAccessDenied};

ErrorDescription describe(const Error& error) {
  const std::string_view text = error.message;
  const auto name_end =
      std::ranges::find_if_not(text, [](unsigned char c) { return std::isalnum(c) != 0; });
  const std::string_view rest(name_end, text.end());
  if (name_end != text.begin() && rest.starts_with(" (") && rest.find("): ") == 5) {
    const int status = parse_integer<int>(rest.substr(2, 3)).value_or(0);
    if (status >= 400 && status < 600) {
      return {status, {text.begin(), name_end}, std::string(rest.substr(8))};
    }
  }
  const Translation plain = translation(error.code);
  return {plain.status, std::string(plain.code), error.message};
}

http::Response json_response(std::string body) {
  http::Response response{.body = std::move(body)};
  response.headers.add("Content-Type", "application/json");
  return response;
}

http::Response error_response(const Error& error, ErrorFormat format, std::string_view resource) {
  const ErrorDescription shown = describe(error);
  http::Response response;
  if (format == ErrorFormat::kJson) {
    response = json_response(
        dump_json({{"Code", shown.code}, {"Message", shown.message}, {"Resource", resource}}));
  } else {
    XmlWriter xml("Error", XmlWriter::Namespace::kNone);
    xml.add("Code", shown.code).add("Message", printable(shown.message));
    response = xml.add("Resource", printable(resource)).response();
  }
  response.status = shown.status;
  response.headers.add(kCodeHeader, shown.code);
  response.headers.add(kCauseHeader, translation(error.code).cause);
  return response;
}

void add_request_id(std::string_view id, http::Response& response) {
  response.headers.add("X-Amz-Request-Id", id);
  if (!response.headers.has(kCauseHeader)) return;
  std::string& body = response.body;
  if (const size_t end = body.rfind("</Error>"); body.starts_with('<') && end != body.npos) {
    body.insert(end, concat("<RequestId>", id, "</RequestId>"));
  } else if (body.starts_with("{\"Code\":")) {
    body.insert(body.size() - 1, concat(",\"RequestId\":\"", id, '"'));
  }
}

Error error_from_reply(const http::ClientResponse& reply) {
  std::string code(reply.headers.get(kCodeHeader));
  std::string message;
  if (const auto json = parse_json(reply.body)) {
    code = text_at(*json, "Code");
    message = text_at(*json, "Message");
  } else if (const auto xml = parse_xml(reply.body, "Error")) {
    code = xml->text_of("Code");
    message = xml->text_of("Message");
  }
  message = printable(std::string_view(message).substr(0, kMaxQuotedBytes));
  const auto exact = code_with(&Translation::cause, reply.headers.get(kCauseHeader));
  if (exact && !message.empty()) return {*exact, message};
  // Many causes share this one code.
  const auto named = code == "InvalidRequest" ? std::nullopt : code_with(&Translation::code, code);
  return {exact.value_or(named.value_or(code_of_status(reply.status))),
          concat("HTTP ", reply.status, code.empty() ? "" : " ", printable(code),
                 message.empty() ? "" : ": ", message)};
}

}  // namespace xlfs
