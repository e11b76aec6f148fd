#include "peersync/s3/part_streams.h"

#include "peersync/api/api_error.h"

namespace xlfs {
namespace {

Error wrong_length() {
  return api_error(ApiCode::kIncompleteBody, "the body differs from its stated length");
}

}  // namespace

PartsReader::PartsReader(std::vector<PartPtr> parts, http::ByteRange range)
    : parts_(std::move(parts)), offset_(range.offset), remaining_bytes_(range.size_bytes) {}

Result<std::string_view> PartsReader::next_block() {
  if (remaining_bytes_ == 0) return std::string_view();
  while (index_ < parts_.size() && offset_ >= parts_[index_]->size_bytes()) {
    offset_ -= parts_[index_++]->size_bytes();
  }
  if (index_ == parts_.size()) {
    return Error{ErrorCode::kCorrupt, "a version's parts are shorter than its size"};
  }
  const Part& part = *parts_[index_];
  block_.resize(std::min(
      {remaining_bytes_, part.size_bytes() - offset_, kBlockBytes - offset_ % kBlockBytes}));
  XLFS_TRY(part.read(offset_, block_));
  offset_ += block_.size();
  remaining_bytes_ -= block_.size();
  return std::string_view(block_);
}

Result<size_t> PartsReader::read(std::span<char> out) {
  if (unread_.empty()) unread_ = XLFS_TRY(next_block());
  const size_t count = unread_.copy(out.data(), out.size());
  unread_.remove_prefix(count);
  return count;
}

Result<PartPtr> stage_part(ObjectStore& store, http::BodyReader& body, uint64_t size_bytes,
                           const StageOptions& options) {
  const auto writer = XLFS_TRY(store.stage(options));
  std::string block;
  for (uint64_t left = size_bytes; left > 0; left -= block.size()) {
    block.resize(std::min(left, kBlockBytes));
    if (XLFS_TRY(body.read_fully(block)) != block.size()) return wrong_length();
    XLFS_TRY(writer->append(block));
  }
  return writer->finish();
}

Result<void> expect_end(http::BodyReader& body) {
  char extra = 0;
  if (XLFS_TRY(body.read({&extra, 1})) != 0) return wrong_length();
  return {};
}

}  // namespace xlfs
