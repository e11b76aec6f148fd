#pragma once

#include "engine/base/clock.h"
#include "peersync/http/syntax.h"

// The arithmetic of AWS Signature Version 4, for both ends.
namespace xlfs::sigv4 {

constexpr std::string_view kAlgorithm = "AWS4-HMAC-SHA256";
constexpr std::string_view kPayloadHeader = "x-amz-content-sha256";
constexpr std::string_view kDecodedLengthHeader = "x-amz-decoded-content-length";

// Values of kPayloadHeader.
constexpr std::string_view kEmptyPayload =
    "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
constexpr std::string_view kUnsignedPayload = "UNSIGNED-PAYLOAD";
constexpr std::string_view kSignedChunks = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD";
constexpr std::string_view kSignedChunksWithTrailer = "STREAMING-AWS4-HMAC-SHA256-PAYLOAD-TRAILER";
constexpr std::string_view kUnsignedChunksWithTrailer = "STREAMING-UNSIGNED-PAYLOAD-TRAILER";

// "20260301T180000Z".
std::string format_time(Timestamp time);
std::optional<Timestamp> parse_time(std::string_view text);

// What a signature covers.
struct Message {
  std::string_view method;
  // The path is not percent-encoded.
  std::string_view path;
  const http::Parameters& parameters;
  const http::Headers& headers;
  // In lower case, joined by ';'.
  std::string_view signed_headers;
  std::string_view payload;
  // If this is not empty, it is signed unchanged in place of `path`.
  std::string_view encoded_path;
  // SigV4 sorts the values of a repeated parameter, but mc signs them as it sends them.
  bool keeps_repeats_in_order = false;
};

// Signs one request and then its chunks, each signature building on the last.
class Signer {
 public:
  Signer(std::string_view secret, std::string_view time, std::string_view region,
         std::string_view service = "s3");

  // "DATE/REGION/SERVICE/aws4_request".
  const std::string& scope() const { return scope_; }
  // All four give the signature in hex.
  std::string sign_form_policy(std::string_view policy) const;
  std::string sign_request(const Message& message);
  std::string sign_chunk(std::string_view chunk_sha256);
  std::string sign_trailer(std::string_view trailer);

 private:
  std::string sign(std::string_view kind, std::string_view content);

  std::string time_;
  std::string scope_;
  std::string key_;
  std::string previous_;
};

}  // namespace xlfs::sigv4
