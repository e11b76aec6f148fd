#include "peersync/auth/payload.h"

#include "peersync/protocol/api_error.h"
#include "peersync/protocol/crypto.h"
#include "peersync/protocol/part_streams.h"

namespace xlfs {
namespace {

constexpr ApiCode kContentSha256Mismatch{"XAmzContentSHA256Mismatch", 400};
constexpr ApiCode kInvalidDigest{"InvalidDigest", 400};

}  // namespace

Result<std::unique_ptr<Payload>> Payload::open(const http::Request& request,
                                               const PayloadClaim& claim, bool check_checksum) {
  auto payload = std::make_unique<Payload>();
  XLFS_TRY(payload->expect_framing(request, claim));
  if (check_checksum) XLFS_TRY(payload->expect_checksum(request.headers));
  if (request.headers.has("content-md5")) {
    payload->stated_md5_ = from_base64(request.headers.get("content-md5")).value_or("");
    if (payload->stated_md5_.size() != 16) {
      return api_error(kInvalidDigest, "Content-MD5 must be 16 bytes in base64");
    }
    payload->keep_md5();
  }
  return payload;
}

Result<void> Payload::expect_framing(const http::Request& request, const PayloadClaim& claim) {
  const bool signed_chunks =
      claim.form == sigv4::kSignedChunks || claim.form == sigv4::kSignedChunksWithTrailer;
  if (signed_chunks || claim.form == sigv4::kUnsignedChunksWithTrailer) {
    input_ = &chunks_.emplace(*request.body, signed_chunks ? claim.signer : std::nullopt);
    size_bytes_ = parse_integer<uint64_t>(request.headers.get(sigv4::kDecodedLengthHeader));
    if (size_bytes_) return {};
    return api_error(ApiCode::kMissingContentLength, "an aws-chunked body needs ",
                     sigv4::kDecodedLengthHeader);
  }
  // Storing such a body as it is would put the framing into the object.
  if (request.headers.get("content-encoding").find("aws-chunked") != std::string_view::npos ||
      request.headers.get(sigv4::kPayloadHeader).starts_with("STREAMING-")) {
    return not_implemented("this form of aws-chunked body");
  }
  input_ = request.body;
  size_bytes_ = request.body_bytes;
  if (claim.form == sigv4::kUnsignedPayload) return {};
  stated_sha256_ = from_hex(claim.form).value_or("");
  sha256_digest_.emplace(Digest::Kind::kSha256);
  if (stated_sha256_.size() == 32) return {};
  return api_error(kContentSha256Mismatch, sigv4::kPayloadHeader,
                   " must be a SHA-256 in hex or UNSIGNED-PAYLOAD");
}

Result<void> Payload::expect_checksum(const http::Headers& headers) {
  for (const auto& [name, value] : headers) {
    const bool trailing = to_lower(name) == "x-amz-trailer";
    const auto kind = Checksum::kind_of_header(trailing ? value : name);
    if (trailing && (!kind || !chunks_)) return not_implemented("the trailer ", value);
    if (!kind) continue;
    if (checksum_ && checksum_->kind != *kind) {
      return api_error(ApiCode::kInvalidRequest, "send only one x-amz-checksum");
    }
    checksum_ = {*kind};
    running_checksum_.emplace(*kind);
    if (!trailing) stated_checksum_ = value;
  }
  return {};
}

void Payload::keep_md5() {
  md5_digest_.emplace(Digest::Kind::kMd5);
}

Result<void> Payload::verify() {
  if (size_bytes_ && read_bytes_ != *size_bytes_) return wrong_length();
  if (sha256_digest_ && sha256_digest_->finish() != stated_sha256_) {
    return api_error(kContentSha256Mismatch, "the body does not match ", sigv4::kPayloadHeader);
  }
  if (md5_digest_) md5_ = md5_digest_->finish();
  if (!stated_md5_.empty() && md5_ != stated_md5_) {
    return api_error(ApiCode::kBadDigest, "the body does not match Content-MD5");
  }
  if (checksum_) {
    const std::string header = Checksum::header_of(checksum_->kind);
    checksum_->bytes = running_checksum_->finish();
    const std::string_view stated =
        stated_checksum_ ? *stated_checksum_ : chunks_->trailer().get(header);
    if (to_base64(checksum_->bytes) != stated) {
      return api_error(ApiCode::kBadDigest, "the body does not match ", header);
    }
  }
  return {};
}

Result<size_t> Payload::read(std::span<char> out) {
  if (verified_) return 0;
  const auto count = input_->read(out);
  if (count.is(ErrorCode::kUnavailable)) return wrong_length();
  if (!count) return count.error();
  if (*count == 0) {
    XLFS_TRY(verify());
    verified_ = true;
    return 0;
  }
  read_bytes_ += *count;
  if (size_bytes_ && read_bytes_ > *size_bytes_) return wrong_length();
  const std::string_view bytes(out.data(), *count);
  if (sha256_digest_) sha256_digest_->update(bytes);
  if (md5_digest_) md5_digest_->update(bytes);
  if (running_checksum_) running_checksum_->update(bytes);
  return *count;
}

}  // namespace xlfs
