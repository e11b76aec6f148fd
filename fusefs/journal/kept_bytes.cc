#include "fusefs/journal/kept_bytes.h"

#include <algorithm>

namespace xlfs {
namespace {

enum BytesWord : size_t { kFileWord, kOffsetWord, kSizeWord, kTimeWord };
// In the place of an offset.
constexpr uint64_t kLayout = UINT64_MAX;
constexpr int64_t kLeastBytesBetweenLayouts = 2 * kMiB;
constexpr int64_t kBookkeepingBytes = 256;

std::array<uint64_t, 4> words_for(const Node& node, uint64_t offset) {
  const FileTime& time = node.attributes.ctime;
  return {static_cast<uint64_t>(node.id), offset, node.size_bytes,
          static_cast<uint64_t>(time.seconds) * 1'000'000'000 + time.nanoseconds};
}

}  // namespace

void KeptBytes::add_write(const Node& node, File& file, const Extent& extent) {
  std::shared_ptr<KeptBlock> block = extent.buffer->block();
  if (!block || block->is_published() || extent.length != block->bytes().size()) {
    block = std::make_shared<KeptBlock>(memory_.reserve(extent.length));
    extent.buffered().copy(block->room().data(), extent.length);
  }
  const auto words = words_for(node, extent.offset);
  for (size_t i = 0; i < words.size(); ++i)
    block->word(i).store(words[i], std::memory_order_relaxed);
  block->publish(kind_);
  file.writes.push_back({extent.buffer, std::move(block)});
  file.bytes_until_layout -= static_cast<int64_t>(extent.length) + kBookkeepingBytes;
}

void KeptBytes::add_layout(const Node& node, File& file) {
  using Source = ExtentEntry::Source;
  const FileState& state = *node.file;
  const bool is_orphan = kind_ == Kept::kOrphanBytes;
  const std::vector<Extent> extents =
      is_orphan ? state.content.slice() : state.content.slice(file.range.first, file.range.last);
  Encoder record;
  std::vector<PartPtr> parts;
  for (const Extent& extent : extents) {
    if (extent.buffer || (!is_orphan && extent.tick == kStoredTick)) continue;
    const std::string reference = extent.is_hole() ? "" : extent.part->reference();
    const Source source = extent.is_hole()    ? Source::kZeros
                          : reference.empty() ? Source::kStoredVersion
                                              : Source::kStagedPart;
    append_entry(record, ExtentEntry{node.id, extent.offset, extent.length, source, reference,
                                     extent.source_offset});
    if (source == Source::kStagedPart) parts.push_back(extent.part);
  }
  Encoder out;
  out.flag((state.orphan && state.orphan->is_linkable) || (state.displacement && state.writers > 0))
      .bytes(record.str());
  file.layout = memory_.keep(kind_, out.str(), words_for(node, kLayout));
  file.parts = std::move(parts);
  // The oldest go first, or a crash could uncover bytes that were overwritten.
  for (Write& write : file.writes) {
    if (write.buffer.expired()) write.block.reset();
  }
  std::erase_if(file.writes, [](const Write& write) { return !write.block; });
  file.bytes_until_layout =
      kLeastBytesBetweenLayouts +
      static_cast<int64_t>(state.content.buffered_bytes() + extents.size() * kBookkeepingBytes);
}

void KeptBytes::add(const Node& node, ByteRange range) {
  const auto [found, is_new] = files_.try_emplace(node.id);
  File& file = found->second;
  if (is_new) file.bytes_until_layout = kLeastBytesBetweenLayouts;
  file.range = is_new ? range
                      : ByteRange{std::min(file.range.first, range.first),
                                  std::max(file.range.last, range.last)};
  const size_t before = file.writes.size();
  for (const Extent& extent : node.file->content.slice(range.first, range.last)) {
    if (extent.buffer) add_write(node, file, extent);
  }
  if (file.writes.size() == before || file.bytes_until_layout < 0) add_layout(node, file);
}

void KeptBytes::restate(const Node& node) {
  if (const auto found = files_.find(node.id); found != files_.end() && node.file)
    add_layout(node, found->second);
}

void KeptBytes::add_whole(const Node& node) {
  drop(node.id);
  File& file = files_[node.id];
  for (const Extent& extent : node.file->content.slice()) {
    if (extent.buffer) add_write(node, file, extent);
  }
  add_layout(node, file);
}

void KeptBytes::drop(NodeId id) {
  const auto found = files_.find(id);
  if (found == files_.end()) return;
  // A buffer may go on using its block.
  for (const Write& write : found->second.writes) {
    if (write.block.use_count() > 1) write.block->publish(Kept::kNothing);
  }
  files_.erase(found);
}

void KeptBytes::drop_all() {
  while (!files_.empty()) drop(files_.begin()->first);
}

std::vector<NodeId> KeptBytes::files() const {
  std::vector<NodeId> ids;
  ids.reserve(files_.size());
  for (const auto& [id, file] : files_) ids.push_back(id);
  return ids;
}

Result<KeptBytes::Piece> KeptBytes::read(const KeptBlock& block) {
  Piece piece{NodeId{block.word(kFileWord).load()}};
  piece.entries.emplace_back(WriteEntry{piece.id, block.word(kSizeWord),
                                        from_unix_ns(static_cast<int64_t>(block.word(kTimeWord)))});
  if (const uint64_t offset = block.word(kOffsetWord); offset != kLayout) {
    piece.entries.emplace_back(ExtentEntry{piece.id, offset, block.bytes().size(),
                                           ExtentEntry::Source::kBytes, block.bytes()});
    return piece;
  }
  Decoder in(block.bytes());
  piece.may_be_named = in.flag();
  if (const std::string_view record = in.bytes(); !record.empty()) {
    for (JournalEntry& entry : XLFS_TRY(parse_record(record)))
      piece.entries.push_back(std::move(entry));
  }
  return piece;
}

}  // namespace xlfs
