#include "fusefs/journal/stream.h"

#include <algorithm>

#include "fusefs/journal/file_parts.h"

namespace xlfs {
namespace {

Result<PartPtr> feed(StoreWriter& store, Stream& stream, const std::vector<Extent>& extents,
                     const StageOptions& options, bool ends_part) {
  if (!stream.writer) stream.writer = XLFS_TRY(store.stage(options));
  XLFS_TRY(append_extents(extents, *stream.writer));
  if (!ends_part) return stream.writer->written();
  return std::exchange(stream.writer, nullptr)->finish();
}

}  // namespace

bool extend_stream(FileState& file, uint64_t first, uint64_t last) {
  if (!file.stream || file.stream->last != first) {
    file.stream = std::make_shared<Stream>();
    file.stream->first = first;
  }
  Stream& stream = *file.stream;
  stream.last = last;
  if (!stream.is_long) {
    const ByteRange cell = grid_cell(stream.first);
    stream.part_first = stream.fed = cell.first == stream.first ? cell.first : cell.last;
    stream.is_long = last > stream.part_first + kSmallFileBytes;
  }
  return stream.is_long;
}

void end_slow_stream(FileState& file) {
  Stream* const stream = file.stream.get();
  if (stream == nullptr || stream->is_busy) return;
  const ByteRange cell = grid_cell(stream->last);
  const uint64_t since = std::exchange(stream->settled_at, stream->last).value_or(stream->first);
  if (stream->last - since < cell.last - cell.first) file.stream.reset();
}

bool has_block_to_feed(const Node& node) {
  const Stream* const stream = node.file ? node.file->stream.get() : nullptr;
  return stream != nullptr && stream->is_long && !stream->is_busy &&
         stream->last >= stream->fed + kBlockBytes;
}

Result<void> feed_stream(TreeLock& lock, const Backing& backing, Node& node,
                         const std::function<Tick()>& next_tick, bool to_end) {
  const std::shared_ptr<Stream> stream = node.file->stream;
  while (stream && stream->is_long && !stream->is_busy) {
    Content& content = node.file->content;
    const uint64_t part_last = grid_cell(stream->part_first).last;
    const uint64_t available = to_end ? stream->last : stream->last / kBlockBytes * kBlockBytes;
    const uint64_t last = std::min(part_last, available);
    const bool ends_part = last == part_last || to_end;
    if (last <= stream->part_first || (last <= stream->fed && !ends_part)) break;

    const std::vector<Extent> extents = content.slice(stream->fed, last);
    StageOptions options = stream->writer ? StageOptions() : staging_for(backing, node);
    options.part_number = grid_number(stream->part_first);
    stream->is_busy = true;
    auto part =
        lock.unlocked([&] { return feed(backing.store(), *stream, extents, options, ends_part); });
    stream->is_busy = false;
    stream->progressed.notify_all();
    if (!node.file || node.file->stream != stream) break;
    if (!part || (ends_part && last != part_last)) node.file->stream.reset();

    // An encrypted part lags behind what it was fed. The bytes that it lacks stay in their buffers.
    const PartPtr staged = XLFS_TRY(part);
    node.file->content.put({.offset = stream->part_first,
                            .length = staged->size_bytes(),
                            .tick = next_tick(),
                            .part = staged});
    if (!node.file->stream) break;
    stream->fed = last;
    if (ends_part) stream->part_first = last;
  }
  return {};
}

void wait_for_stream(TreeLock& lock, const Node& node, uint64_t backlog_bytes) {
  const std::shared_ptr<Stream> stream = node.file ? node.file->stream : nullptr;
  while (stream && stream->is_busy && stream->last - stream->fed >= backlog_bytes) {
    lock.wait(stream->progressed);
  }
}

}  // namespace xlfs
