#include "peersync/protocol/part_streams.h"

#include "peersync/protocol/api_error.h"

namespace xlfs {
namespace {

Result<PartPtr> stage_in_blocks(StoreWriter& store, http::BodyReader& body, uint64_t most_bytes,
                                const StageOptions& options) {
  const auto writer = XLFS_TRY(store.stage(options));
  std::string block;
  for (uint64_t left = most_bytes; left > 0; left -= block.size()) {
    block.resize(std::min(left, options.block_bytes));
    const size_t count = XLFS_TRY(body.read_fully(block));
    if (count > 0) XLFS_TRY(writer->append(std::string_view(block).substr(0, count)));
    if (count < block.size()) break;
  }
  return writer->finish();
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
    return Error(ErrorCode::kCorrupt, "a version's parts are shorter than its size");
  }
  const Part& part = *parts_[index_];
  const bool is_long = remaining_bytes_ > kSlowPieceBytes;
  if (!lease_ && is_long) {
    lease_ =
        MemoryLease::try_take(MemoryUse::kSlowTransfers, std::min(remaining_bytes_, kBlockBytes));
  }
  const uint64_t step = lease_ ? kBlockBytes : kSlowPieceBytes;
  block_.resize(std::min({remaining_bytes_, part.size_bytes() - offset_, step - offset_ % step}));
  // Even a small read verifies whole shards, so it needs a block's memory for a moment.
  const auto shards =
      MemoryLease::await(MemoryUse::kQuickTransfers, lease_ || !is_long ? 0 : kBlockBytes);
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

Result<size_t> SealingReader::read(std::span<char> out) {
  if (unread_.empty() && !has_ended_) {
    std::string plain = std::exchange(ahead_, {});
    const size_t known = plain.size();
    plain.resize(dare::kPlainBytes + 1);
    plain.resize(known + XLFS_TRY(plain_.read_fully(std::span(plain).subspan(known))));
    has_ended_ = plain.size() <= dare::kPlainBytes;
    if (!has_ended_) ahead_ = plain.back();
    sealed_.clear();
    sealer_.seal(packages_++, std::string_view(plain).substr(0, dare::kPlainBytes), has_ended_,
                 sealed_);
    unread_ = sealed_;
  }
  const size_t count = unread_.copy(out.data(), out.size());
  unread_.remove_prefix(count);
  return count;
}

Result<PartPtr> stage_part_up_to(StoreWriter& store, http::BodyReader& body, uint64_t most_bytes,
                                 const StageOptions& options) {
  if (const auto lease =
          MemoryLease::try_take(MemoryUse::kSlowTransfers, std::min(most_bytes, kBlockBytes))) {
    return stage_in_blocks(store, body, most_bytes, options);
  }
  // Memory is short, so stage the body in small pieces first, and then copy it in whole blocks.
  const PartPtr gathered = XLFS_TRY(stage_in_blocks(
      store, body, most_bytes, {.encrypt = options.encrypt, .block_bytes = kSlowPieceBytes}));
  const uint64_t size_bytes = gathered->size_bytes();
  const auto writer = XLFS_TRY(store.stage(options));
  for (uint64_t at = 0; at < size_bytes; at += kBlockBytes) {
    const auto lease = MemoryLease::await(MemoryUse::kQuickTransfers, kBlockBytes);
    std::string block(std::min(size_bytes - at, kBlockBytes), '\0');
    XLFS_TRY(gathered->read(at, block));
    XLFS_TRY(writer->append(block));
    // Finishing encodes the last block, so it is done within the lease.
    if (at + block.size() == size_bytes) return writer->finish();
  }
  return writer->finish();
}

Result<PartPtr> stage_part(StoreWriter& store, http::BodyReader& body, uint64_t size_bytes,
                           const StageOptions& options) {
  PartPtr part = XLFS_TRY(stage_part_up_to(store, body, size_bytes, options));
  if (part->size_bytes() != size_bytes) return wrong_length();
  return part;
}

Error wrong_length() {
  return api_error(ApiCode::kIncompleteBody, "the body differs from its stated length");
}

Result<void> expect_end(http::BodyReader& body) {
  char extra = 0;
  if (XLFS_TRY(body.read({&extra, 1})) != 0) return wrong_length();
  return {};
}

}  // namespace xlfs
