#pragma once

#include "engine/base/digest.h"
#include "peersync/auth/sigv4.h"

namespace xlfs {

// Takes the aws-chunked framing off a body, in constant memory whatever the chunks' sizes.
class ChunkDecoder : public http::BodyReader {
 public:
  // Given the request's signer, it checks the signatures of every chunk and of the trailer.
  ChunkDecoder(http::BodyReader& input, std::optional<sigv4::Signer> signer)
      : input_(input), signer_(std::move(signer)) {}

  Result<size_t> read(std::span<char> out) override;
  // The trailer is complete once the body has ended.
  const http::Headers& trailer() const { return trailer_; }

 private:
  // Empty at the end of the input.
  Result<std::optional<std::string>> next_line();
  Result<void> begin_chunk();
  Result<void> check_chunk();
  Result<void> read_trailer();

  http::BodyReader& input_;
  std::optional<sigv4::Signer> signer_;
  // Read from the input while looking for the end of a line, and not yet used.
  std::string ahead_;
  uint64_t chunk_remaining_ = 0;
  std::string chunk_signature_;
  std::optional<Digest> chunk_digest_;
  http::Headers trailer_;
  bool ended_ = false;
};

// Frames `size_bytes` bytes of `input` as signed chunks.
class ChunkEncoder : public http::BodyReader {
 public:
  ChunkEncoder(http::BodyReader& input, uint64_t size_bytes, sigv4::Signer signer)
      : input_(input), remaining_bytes_(size_bytes), signer_(std::move(signer)) {}

  static uint64_t encoded_size(uint64_t size_bytes);
  Result<size_t> read(std::span<char> out) override;

 private:
  http::BodyReader& input_;
  uint64_t remaining_bytes_;
  sigv4::Signer signer_;
  std::string frame_;
  size_t frame_sent_ = 0;
  bool ended_ = false;
};

}  // namespace xlfs
