#pragma once

#include <memory>

#include "peersync/auth/aws_chunks.h"
#include "peersync/protocol/checksum.h"

namespace xlfs {

// What a request's signature says about its body.
struct PayloadClaim {
  std::string form{sigv4::kUnsignedPayload};
  std::optional<sigv4::Signer> signer;
};

// A request's body, decoded. It reports its end only if the length and every signature, digest and
// checksum that the client gave are right.
class Payload : public http::BodyReader {
 public:
  // The request must outlive the payload.
  static Result<std::unique_ptr<Payload>> open(const http::Request& request,
                                               const PayloadClaim& claim, bool check_checksum);

  Result<size_t> read(std::span<char> out) override;

  // Absent if the client did not state the length.
  std::optional<uint64_t> size_bytes() const { return size_bytes_; }
  // Makes md5() available. Call it before the first read.
  void keep_md5();
  // Both are known once the body has ended.
  const std::string& md5() const { return md5_; }
  const std::optional<ChecksumValue>& checksum() const { return checksum_; }

 private:
  Result<void> expect_framing(const http::Request& request, const PayloadClaim& claim);
  Result<void> expect_checksum(const http::Headers& headers);
  Result<void> verify();

  http::BodyReader* input_ = nullptr;
  std::optional<ChunkDecoder> chunks_;
  std::optional<uint64_t> size_bytes_;
  uint64_t read_bytes_ = 0;
  bool verified_ = false;

  std::optional<Digest> sha256_digest_;
  std::string stated_sha256_;
  std::optional<Digest> md5_digest_;
  std::string stated_md5_;
  std::string md5_;
  std::optional<Checksum> running_checksum_;
  // In base64. Absent if it comes in the trailer.
  std::optional<std::string> stated_checksum_;
  std::optional<ChecksumValue> checksum_;
};

}  // namespace xlfs
