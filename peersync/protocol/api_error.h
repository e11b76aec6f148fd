#pragma once

#include "peersync/http/client.h"

// How errors cross the wire. Handlers return plain Errors, and error_response() picks the S3 code
// and HTTP status for the ErrorCode. Where S3 needs a more exact code, api_error() starts the
// message with "Name (status): ", and describe() takes that off again. An error reply also names
// the ErrorCode in a header, so error_from_reply() gives an xlfs client the same code back.
namespace xlfs {

// An error of the API that says more than an ErrorCode can. Any file may declare its own:
//   constexpr ApiCode kNoSuchTagSet{"NoSuchTagSet", 404, ErrorCode::kNotFound};
struct ApiCode {
  // Only letters and digits, or describe() will not recognise the name.
  std::string_view name;
  // The HTTP status, from 400 to 599.
  int status = 400;
  ErrorCode cause = ErrorCode::kInvalidArgument;

  static const ApiCode kAccessDenied;
  static const ApiCode kBadDigest;
  static const ApiCode kIncompleteBody;
  static const ApiCode kInvalidBucketName;
  static const ApiCode kInvalidBucketState;
  static const ApiCode kInvalidPartNumber;
  static const ApiCode kInvalidRequest;
  static const ApiCode kMalformedXml;
  static const ApiCode kMethodNotAllowed;
  static const ApiCode kMissingContentLength;
  static const ApiCode kSignatureDoesNotMatch;
};

// An Error that reaches the client under `code`. Its message is the pieces, joined by concat().
Error api_error(const ApiCode& code, const auto&... pieces) {
  return {code.cause, code.name, " (", code.status, "): ", pieces...};
}
Error not_implemented(const auto&... what) {
  return Error(ErrorCode::kUnsupported, "xlfs does not implement ", printable(concat(what...)));
}

// An error as a client sees it.
struct ErrorDescription {
  int status = 500;
  std::string code;
  std::string message;
};
ErrorDescription describe(const Error& error);

http::Response json_response(std::string body);

enum class ErrorFormat { kXml, kJson };
http::Response error_response(const Error& error, ErrorFormat format, std::string_view resource);

// Adds the id to any reply's headers, and to the document of one that error_response() has made.
void add_request_id(std::string_view id, http::Response& response);

// Every reply of an xlfs site has this header. Unlike Server, it passes through a reverse proxy.
constexpr std::string_view kSiteHeader = "X-Xlfs-Site";

// The code and message of an S3 or admin error reply, as an Error.
Error error_from_reply(const http::ClientResponse& reply);

}  // namespace xlfs
