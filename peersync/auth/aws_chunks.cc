#include "peersync/auth/aws_chunks.h"

#include "peersync/protocol/api_error.h"
#include "peersync/protocol/crypto.h"

namespace xlfs {
namespace {

constexpr std::string_view kSignatureField = ";chunk-signature=";
constexpr std::string_view kTrailerSignature = "x-amz-trailer-signature";
constexpr size_t kSignatureBytes = 64;
constexpr size_t kMaxLineBytes = 1024;
constexpr int kMaxTrailerLines = 16;
constexpr uint64_t kChunkBytes = 256 * 1024;

Error bad_framing() {
  return api_error(ApiCode::kIncompleteBody, "the aws-chunked body is malformed or cut short");
}

Error bad_signature() {
  return api_error(ApiCode::kSignatureDoesNotMatch, "a chunk of the body fails its signature");
}

uint64_t head_size(uint64_t size) {
  return http::format_chunk_size(size).size() + kSignatureField.size() + kSignatureBytes + 2;
}

uint64_t frame_size(uint64_t size) {
  return head_size(size) + size + 2;
}

}  // namespace

Result<std::optional<std::string>> ChunkDecoder::next_line() {
  size_t end = 0;
  while ((end = ahead_.find('\n')) == std::string::npos) {
    if (ahead_.size() > kMaxLineBytes) return bad_framing();
    std::array<char, 256> more{};
    const size_t count = XLFS_TRY(input_.read(more));
    if (count == 0 && !ahead_.empty()) return bad_framing();
    if (count == 0) return std::optional<std::string>();
    ahead_.append(more.data(), count);
  }
  std::optional<std::string> line(trim(std::string_view(ahead_).substr(0, end)));
  ahead_.erase(0, end + 1);
  return line;
}

Result<void> ChunkDecoder::begin_chunk() {
  const std::string line = XLFS_TRY(next_line()).value_or("");
  const size_t field = signer_ ? line.find(kSignatureField) : line.size();
  const auto size = parse_integer<uint64_t>(std::string_view(line).substr(0, field), 16);
  if (field == std::string::npos || !size) return bad_framing();
  chunk_remaining_ = *size;
  if (signer_) {
    chunk_signature_ = line.substr(field + kSignatureField.size());
    chunk_digest_.emplace(Digest::Kind::kSha256);
  }
  return {};
}

Result<void> ChunkDecoder::check_chunk() {
  if (signer_ && !equal_secrets(signer_->sign_chunk(chunk_digest_->finish()), chunk_signature_)) {
    return bad_signature();
  }
  return {};
}

// Clients differ in the blank lines that they put between trailer fields.
Result<void> ChunkDecoder::read_trailer() {
  std::string covered;
  std::string signature;
  for (int count = 0; count < kMaxTrailerLines; ++count) {
    const auto line = XLFS_TRY(next_line());
    if (!line) {
      const bool forged =
          signer_ && !covered.empty() && !equal_secrets(signer_->sign_trailer(covered), signature);
      return forged ? bad_signature() : Result<void>();
    }
    if (line->empty()) continue;
    const size_t colon = line->find(':');
    if (colon == std::string::npos) break;
    const std::string name = to_lower(line->substr(0, colon));
    const std::string_view value = trim(std::string_view(*line).substr(colon + 1));
    if (name == kTrailerSignature) {
      signature = value;
    } else {
      covered += concat(name, ':', value, '\n');
      trailer_.add(name, value);
    }
  }
  return bad_framing();
}

Result<size_t> ChunkDecoder::read(std::span<char> out) {
  if (ended_) return 0;
  if (chunk_remaining_ == 0) XLFS_TRY(begin_chunk());
  if (chunk_remaining_ == 0) {
    XLFS_TRY(check_chunk());
    XLFS_TRY(read_trailer());
    ended_ = true;
    return 0;
  }
  out = out.first(std::min<uint64_t>(out.size(), chunk_remaining_));
  size_t count = ahead_.copy(out.data(), out.size());
  ahead_.erase(0, count);
  if (count == 0) count = XLFS_TRY(input_.read(out));
  if (count == 0) return bad_framing();
  if (signer_) chunk_digest_->update({out.data(), count});
  chunk_remaining_ -= count;
  if (chunk_remaining_ == 0) {
    XLFS_TRY(check_chunk());
    if (XLFS_TRY(next_line()) != "") return bad_framing();
  }
  return count;
}

uint64_t ChunkEncoder::encoded_size(uint64_t size_bytes) {
  const uint64_t rest = size_bytes % kChunkBytes;
  return size_bytes / kChunkBytes * frame_size(kChunkBytes) + (rest > 0 ? frame_size(rest) : 0) +
         frame_size(0);
}

Result<size_t> ChunkEncoder::read(std::span<char> out) {
  if (frame_sent_ == frame_.size() && !ended_) {
    const uint64_t size = std::min(remaining_bytes_, kChunkBytes);
    frame_.resize(frame_size(size));
    const std::span<char> data = std::span(frame_).subspan(head_size(size), size);
    if (XLFS_TRY(input_.read_fully(data)) != size) {
      return Error(ErrorCode::kIo, "a body ended before its stated length");
    }
    const std::string signature = signer_.sign_chunk(sha256({data.data(), data.size()}));
    frame_.replace(0, head_size(size),
                   concat(http::format_chunk_size(size), kSignatureField, signature, "\r\n"));
    frame_.replace(frame_.size() - 2, 2, "\r\n");
    frame_sent_ = 0;
    remaining_bytes_ -= size;
    ended_ = size == 0;
  }
  const size_t count = frame_.copy(out.data(), out.size(), frame_sent_);
  frame_sent_ += count;
  return count;
}

}  // namespace xlfs
