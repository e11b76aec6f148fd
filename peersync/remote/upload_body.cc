#include "peersync/remote/upload_body.h"

#include "engine/base/digest.h"
#include "engine/parts/part_kinds.h"
#include "peersync/protocol/checksum.h"
#include "peersync/protocol/crypto.h"
#include "peersync/remote/staged_parts.h"

namespace xlfs::remote {
namespace {

// Reads straight into the caller's buffer.
class PartsBody final : public http::BodyReader {
 public:
  explicit PartsBody(std::vector<PartPtr> parts) : parts_(std::move(parts)) {}

  void rewind() { index_ = offset_ = 0; }

  Result<size_t> read(std::span<char> out) override {
    for (; index_ < parts_.size() && offset_ == parts_[index_]->size_bytes(); offset_ = 0) ++index_;
    if (index_ == parts_.size()) return 0;
    out = out.first(std::min<uint64_t>(out.size(), parts_[index_]->size_bytes() - offset_));
    XLFS_TRY(parts_[index_]->read(offset_, out));
    offset_ += out.size();
    return out.size();
  }

 private:
  const std::vector<PartPtr> parts_;
  size_t index_ = 0;
  uint64_t offset_ = 0;
};

template <typename Sum>
Result<std::string> sum_of(const std::vector<PartPtr>& parts, Sum sum) {
  PartsBody body(parts);
  std::string block(std::min(kBlockBytes, total_bytes(parts)), '\0');
  while (const size_t count = XLFS_TRY(body.read(block))) sum.update({block.data(), count});
  return sum.finish();
}

Result<void> add_checksum(S3Request& request, const std::vector<PartPtr>& parts, BodyCheck check) {
  if (check == BodyCheck::kMd5) {
    request.headers.set("Content-MD5",
                        to_base64(XLFS_TRY(sum_of(parts, Digest(Digest::Kind::kMd5)))));
    return {};
  }
  auto crc = parts.size() == 1 ? StagedParts::checksum_of(*parts.front()) : std::nullopt;
  if (!crc) crc = XLFS_TRY(sum_of(parts, Checksum(Checksum::Kind::kCrc32c)));
  request.headers.set(kCrcHeader, to_base64(*crc));
  return {};
}

}  // namespace

Result<void> set_body(S3Request& request, const std::vector<PartPtr>& parts, BodyCheck check) {
  const uint64_t size_bytes = total_bytes(parts);
  const auto body = std::make_shared<PartsBody>(parts);
  if (size_bytes <= kBlockBytes) {
    request.body.resize(size_bytes);
    XLFS_TRY(body->read_fully(request.body));
    const auto bytes = std::make_shared<const std::string>(request.body);
    return add_checksum(request, {std::make_shared<MemoryPart>(bytes, PartId())}, check);
  }
  XLFS_TRY(add_checksum(request, parts, check));
  request.prepare = [body, size_bytes](http::ClientRequest& wire) {
    body->rewind();
    wire.stream = body.get();
    wire.stream_bytes = size_bytes;
  };
  return {};
}

uint64_t total_bytes(const std::vector<PartPtr>& parts) {
  uint64_t size_bytes = 0;
  for (const PartPtr& part : parts) size_bytes += part->size_bytes();
  return size_bytes;
}

}  // namespace xlfs::remote
