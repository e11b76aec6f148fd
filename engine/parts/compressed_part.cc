#include "engine/parts/compressed_part.h"

#include "engine/parts/encrypted_part.h"

namespace xlfs {
namespace {

// Whoever holds too many parts in memory writes their plain bytes to the drives. That does not pay
// for a small stream that stands for more than this.
constexpr uint64_t kMaxPlainBytesInMemory = 16 * kMiB;

Error damaged_stream() {
  return Error(ErrorCode::kCorrupt,
               "compressed bytes are damaged; restore the file from a peer or a backup");
}

}  // namespace

CompressedPart::CompressedPart(const PartInfo& plain, Stream stream, DecompressionCache& cache,
                               std::shared_ptr<const StoredVersion> entry)
    : BoundedPart(plain.size_bytes, plain.id),
      stream_(std::move(stream)),
      cache_(cache),
      entry_(std::move(entry)) {}

bool CompressedPart::is_in_memory() const {
  return stream_.bytes->is_in_memory() && size_bytes() <= kMaxPlainBytesInMemory;
}

SeekTable& CompressedPart::table() const {
  std::call_once(has_table_, [this] {
    table_ = cache_.table_of(stream_.name, [this] {
      const s2::Position end{size_bytes(), stream_.bytes->size_bytes()};
      return std::make_shared<SeekTable>(
          end.plain, s2::parse_index(stream_.index ? stream_.index() : "", end));
    });
  });
  return *table_;
}

Result<s2::ChunkSize> CompressedPart::measure(s2::Position at) const {
  const uint64_t stored_left = stream_.bytes->size_bytes() - at.stored;
  std::string head(std::min<uint64_t>(s2::kChunkHeadBytes, stored_left), '\0');
  XLFS_TRY(stream_.bytes->read(at.stored, head));
  const std::optional<s2::ChunkSize> chunk = s2::measure_chunk(head);
  if (!chunk || chunk->stored_bytes > stored_left || chunk->plain_bytes > size_bytes() - at.plain)
    return damaged_stream();
  return *chunk;
}

Result<void> CompressedPart::check_ends(s2::Position at) const {
  while (at.stored < stream_.bytes->size_bytes()) at.stored += XLFS_TRY(measure(at)).stored_bytes;
  return {};
}

Result<void> CompressedPart::decode(s2::Position at, s2::ChunkSize chunk,
                                    std::span<char> out) const {
  std::string stored(chunk.stored_bytes, '\0');
  XLFS_TRY(stream_.bytes->read(at.stored, stored));
  if (!s2::decode_chunk(stored, out)) return damaged_stream();
  if (at.plain + chunk.plain_bytes < size_bytes()) return {};
  return check_ends({size_bytes(), at.stored + chunk.stored_bytes});
}

Result<void> CompressedPart::read_within(uint64_t offset, std::span<char> out) const {
  SeekTable& known = table();
  for (s2::Position at = known.find(offset); !out.empty();) {
    DecompressionCache::BlockPtr block = cache_.find_block(stream_.name, at.stored);
    const s2::ChunkSize chunk =
        block ? s2::ChunkSize{block->plain.size(), block->stored_bytes} : XLFS_TRY(measure(at));
    const s2::Position end{at.plain + chunk.plain_bytes, at.stored + chunk.stored_bytes};
    if (!known.note_chunk(at, end)) return damaged_stream();

    const size_t count = end.plain > offset ? std::min(out.size(), end.plain - offset) : 0;
    if (count > 0 && !block && count == chunk.plain_bytes) {
      // A reader that takes a whole block will not come back for it.
      XLFS_TRY(decode(at, chunk, out.first(count)));
    } else if (count > 0) {
      if (!block) {
        std::string plain(chunk.plain_bytes, '\0');
        XLFS_TRY(decode(at, chunk, plain));
        block = std::make_shared<const DecompressionCache::Block>(
            DecompressionCache::Block{std::move(plain), chunk.stored_bytes});
        cache_.keep_block(stream_.name, at.stored, block);
      }
      block->plain.copy(out.data(), count, offset - at.plain);
    }
    offset += count;
    out = out.subspan(count);
    at = end;
  }
  return {};
}

bool is_stored_encrypted(const PartPtr& part) {
  const auto* const compressed = dynamic_cast<const CompressedPart*>(part.get());
  const Part* const inner = compressed != nullptr ? compressed->compressed().get() : part.get();
  return dynamic_cast<const EncryptedPart*>(inner) != nullptr;
}

}  // namespace xlfs
