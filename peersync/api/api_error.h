#pragma once

#include "peersync/http/client.h"

namespace xlfs {

// The errors of S3 that say more than an ErrorCode can.
enum class ApiCode {
  kAccessDenied,
  kAuthorizationHeaderMalformed,
  kBadDigest,
  kContentSha256Mismatch,
  kEntityTooSmall,
  kIncompleteBody,
  kInvalidAccessKeyId,
  kInvalidBucketName,
  kInvalidBucketState,
  kInvalidDigest,
  kInvalidPart,
  kInvalidPartNumber,
  kInvalidPartOrder,
  kInvalidRequest,
  kMalformedXml,
  kMetadataTooLarge,
  kMethodNotAllowed,
  kMissingContentLength,
  kNoObjectLockConfiguration,
  kNoSuchUpload,
  kRequestTimeTooSkewed,
  kSignatureDoesNotMatch,
};

constexpr ApiCode kLastApiCode = ApiCode::kSignatureDoesNotMatch;

// An Error that reaches the client under this code. The code's name starts its message.
Error api_error(ApiCode code, std::string_view message);
Error not_implemented(std::string_view what);

// An error as a client sees it.
struct ErrorDescription {
  int status = 500;
  std::string_view code;
  std::string message;
};
ErrorDescription describe(const Error& error);

http::Response json_response(std::string body);

enum class ErrorFormat { kXml, kJson };
http::Response error_response(const Error& error, ErrorFormat format, std::string_view resource);

}  // namespace xlfs
