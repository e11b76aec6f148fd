#pragma once

#include "peersync/http/message.h"

// AWS Signature Version 2, with which boto3 presigns URLs and forms unless it is told otherwise.
namespace xlfs::sigv2 {

constexpr std::string_view kAccessKeyParameter = "AWSAccessKeyId";
constexpr std::string_view kExpiresParameter = "Expires";
constexpr std::string_view kSignatureParameter = "Signature";

// Such a URL has the request's signed headers in its query. This makes headers of them again.
void move_fields_to_headers(http::Request& request);

// The text that the URL must have signed, if it named its bucket and key by `path`. It covers every
// parameter but those that page through a listing, so that none can turn the call into another.
std::string string_to_sign(const http::Request& request, std::string_view path);
// In base64.
std::string sign(std::string_view secret, std::string_view text);

}  // namespace xlfs::sigv2
