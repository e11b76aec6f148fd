#include "peersync/remote/upload_body.h"

#include "engine/base/digest.h"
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

Result<std::string> crc_of(const std::vector<PartPtr>& parts) {
  if (auto known = StagedParts::checksum_of(*parts.front()); known && parts.size() == 1) {
    return std::move(*known);
  }
  Checksum crc(Checksum::Kind::kCrc32c);
  PartsBody body(parts);
  std::string block(kBlockBytes, '\0');
  while (const size_t count = XLFS_TRY(body.read(block))) crc.update({block.data(), count});
  return crc.finish();
}

}  // namespace

Result<void> set_body(S3Request& request, const std::vector<PartPtr>& parts) {
  const uint64_t size_bytes = total_bytes(parts);
  const auto body = std::make_shared<PartsBody>(parts);
  if (size_bytes <= kBlockBytes) {
    request.body.resize(size_bytes);
    XLFS_TRY(body->read_fully(request.body));
    request.headers.set("Content-MD5", to_base64(md5(request.body)));
    return {};
  }
  request.headers.set("x-amz-checksum-crc32c", to_base64(XLFS_TRY(crc_of(parts))));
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
