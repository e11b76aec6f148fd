#pragma once

#include "engine/api/object_store.h"
#include "engine/base/memory_budget.h"
#include "engine/crypto/dare.h"
#include "peersync/http/syntax.h"

// Streams bytes between HTTP bodies and parts in the store.
namespace xlfs {

// A transfer that finds no room for a whole block in the memory budget moves this much at a time.
// It does not wait for room, since the transfers that hold the room may be waiting for clients.
constexpr uint64_t kSlowPieceBytes = 64 * kKiB;

// Reads a range of some parts laid end to end, a verified block at a time.
class PartsReader : public http::BodyReader {
 public:
  // The range must lie within the parts.
  PartsReader(std::vector<PartPtr> parts, http::ByteRange range);

  // The next bytes, valid until the next call. Empty at the end.
  Result<std::string_view> next_block();
  Result<size_t> read(std::span<char> out) override;

 private:
  std::vector<PartPtr> parts_;
  size_t index_ = 0;
  // The offset from the start of parts_[index_]. It may lie in a later part.
  uint64_t offset_;
  uint64_t remaining_bytes_;
  std::optional<MemoryLease> lease_;
  std::string block_;
  std::string_view unread_;
};

// The ciphertext of a body, as one encrypted stream with this key.
class SealingReader : public http::BodyReader {
 public:
  // The body must outlive the reader.
  SealingReader(http::BodyReader& plain, std::string stream_key)
      : plain_(plain), sealer_(std::move(stream_key)) {}

  Result<size_t> read(std::span<char> out) override;

 private:
  http::BodyReader& plain_;
  const dare::Sealer sealer_;
  uint64_t packages_ = 0;
  // The byte after the last package, which was read to learn that more follow.
  std::string ahead_;
  bool has_ended_ = false;
  std::string sealed_;
  std::string_view unread_;
};

// Stages the next `most_bytes` of `body`, or all that is left of it if that is less, as one part.
Result<PartPtr> stage_part_up_to(StoreWriter& store, http::BodyReader& body, uint64_t most_bytes,
                                 const StageOptions& options);
// Stages the next `size_bytes` of `body` as one part.
Result<PartPtr> stage_part(StoreWriter& store, http::BodyReader& body, uint64_t size_bytes,
                           const StageOptions& options);
// The error for a body that is longer or shorter than its request states.
Error wrong_length();
// Reads the end of `body`, which is when its digests are checked.
Result<void> expect_end(http::BodyReader& body);

}  // namespace xlfs
