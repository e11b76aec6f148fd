#include "peersync/remote/block_reader.h"

#include "engine/api/shared_store.h"
#include "engine/base/interruption.h"
#include "engine/base/memory_budget.h"

namespace xlfs::remote {
namespace {

constexpr uint64_t kMaxMemoryBytes = share_of_memory(MemoryUse::kRemoteCache);
constexpr uint64_t kSlotOverheadBytes = 512;

constexpr uint64_t kMaxWindowBlocks = 48;
constexpr uint64_t kMaxFetchBlocks = 8;
// The kernel's own read-ahead arrives a little out of order.
constexpr uint64_t kSlackBlocks = 3;
// The blocks of a longer sequential read would only push others out of the caches.
constexpr uint64_t kLongRunBlocks = 16;

std::string block_name(const Location& of, uint64_t number) {
  return concat("block ", number, ' ', of.object->size_bytes, ' ', of.object->etag, ' ', of.bucket,
                '/', of.key);
}

uint64_t block_count(const Location& of) {
  return (of.object->size_bytes + kBlockBytes - 1) / kBlockBytes;
}

uint64_t block_size(const Location& of, uint64_t number) {
  return std::min(kBlockBytes, of.object->size_bytes - number * kBlockBytes);
}

// The body of a reply, in blocks.
class BlockSink {
 public:
  explicit BlockSink(uint64_t limit_bytes) : limit_bytes_(limit_bytes) {}

  void attach(http::ClientRequest& request) {
    blocks.clear();
    size_bytes = 0;
    request.sink = [this](std::string_view bytes) { return take(bytes); };
  }

  std::vector<std::string> blocks;
  uint64_t size_bytes = 0;

 private:
  Result<void> take(std::string_view bytes) {
    if (size_bytes + bytes.size() > limit_bytes_) {
      return Error(ErrorCode::kIo, "the store ignores the Range header");
    }
    while (!bytes.empty()) {
      if (size_bytes % kBlockBytes == 0) {
        blocks.emplace_back().reserve(std::min(kBlockBytes, limit_bytes_ - size_bytes));
      }
      const std::string_view piece = bytes.substr(0, kBlockBytes - blocks.back().size());
      blocks.back() += piece;
      size_bytes += piece.size();
      bytes.remove_prefix(piece.size());
    }
    return {};
  }

  const uint64_t limit_bytes_;
};

Result<http::ClientResponse> get_range(S3Client& client, S3Request request, uint64_t offset,
                                       uint64_t size_bytes, BlockSink& sink) {
  request.headers.set("Range", concat("bytes=", offset, '-', offset + size_bytes - 1));
  request.prepare = [&sink](http::ClientRequest& wire) { sink.attach(wire); };
  return client.call(request);
}

}  // namespace

Result<void> BlockReader::read(const Location& from, uint64_t offset, std::span<char> out,
                               Progress* progress) {
  while (!out.empty()) {
    bool is_long_run = false;
    if (progress != nullptr) {
      const std::lock_guard lock(mutex_);
      plan_read_ahead(from, offset, *progress);
      is_long_run = progress->run > kLongRunBlocks;
    }
    const Bytes bytes = XLFS_TRY(block(from, offset / kBlockBytes, !is_long_run));
    const size_t count = bytes->copy(out.data(), out.size(), offset % kBlockBytes);
    invariant(count > 0, "a read went past the end of an object");
    offset += count;
    out = out.subspan(count);
  }
  return {};
}

bool BlockReader::has_first_block(const Location& of) {
  const std::string name = block_name(of, 0);
  std::unique_lock lock(mutex_);
  if (blocks_.contains(name) || fetching_.contains(name)) return true;
  lock.unlock();
  std::optional<std::string> cached = cache_.get(name);
  if (!cached || cached->size() != block_size(of, 0)) return false;
  lock.lock();
  remember(name, std::make_shared<const std::string>(std::move(*cached)));
  return true;
}

Result<ObjectPtr> BlockReader::fetch_current(std::string_view bucket, std::string_view key) {
  Location found{std::string(bucket), std::string(key)};
  BlockSink sink(kBlockBytes);
  found.object = XLFS_TRY(object_from_reply(XLFS_TRY(
      get_range(client_, {.bucket = found.bucket, .key = found.key}, 0, kBlockBytes, sink))));
  if (sink.size_bytes > 0 && sink.size_bytes == block_size(found, 0)) {
    sink.blocks[0].shrink_to_fit();
    const Bytes bytes = std::make_shared<const std::string>(std::move(sink.blocks[0]));
    if (!found.object->is_encrypted) cache_.put(block_name(found, 0), bytes);
    const std::lock_guard lock(mutex_);
    remember(block_name(found, 0), bytes);
  }
  return found.object;
}

Result<BlockReader::Bytes> BlockReader::block(const Location& from, uint64_t number,
                                              bool is_worth_keeping) {
  const std::string name = block_name(from, number);
  std::unique_lock lock(mutex_);
  XLFS_TRY(wait_for(filled_, lock, [&] { return !fetching_.contains(name); }));
  if (const Bytes* const held = blocks_.use(name)) return *held;
  fetching_.insert(name);
  lock.unlock();
  return fill({.from = from, .first = number, .count = 1, .is_worth_keeping = is_worth_keeping});
}

// Fetches the blocks and wakes their waiters, even after a failure. Gives the first block.
Result<BlockReader::Bytes> BlockReader::fill(const Fetch& fetch) {
  std::vector<Bytes> blocks;
  Fetch rest = fetch;
  for (; rest.count > 0; ++rest.first, --rest.count) {
    std::optional<std::string> cached = cache_.get(block_name(fetch.from, rest.first));
    if (!cached || cached->size() != block_size(fetch.from, rest.first)) break;
    blocks.push_back(std::make_shared<const std::string>(std::move(*cached)));
  }
  const auto downloaded = rest.count > 0 ? download(rest) : std::vector<Bytes>();
  if (downloaded) blocks.insert(blocks.end(), downloaded->begin(), downloaded->end());

  const std::lock_guard lock(mutex_);
  for (uint64_t i = 0; i < fetch.count; ++i) {
    const std::string name = block_name(fetch.from, fetch.first + i);
    fetching_.erase(name);
    if (i < blocks.size()) remember(name, blocks[i]);
  }
  filled_.notify_all();
  if (blocks.empty()) return downloaded.error();
  return blocks[0];
}

Result<std::vector<BlockReader::Bytes>> BlockReader::download(const Fetch& fetch) {
  const RemoteObject& object = *fetch.from.object;
  const uint64_t offset = fetch.first * kBlockBytes;
  const uint64_t size_bytes = std::min(fetch.count * kBlockBytes, object.size_bytes - offset);
  S3Request request{.bucket = fetch.from.bucket, .key = fetch.from.key, .waits = !fetch.is_ahead};
  request.headers.set("If-Match", in_quotes(object.etag));
  if (object.is_pinned) request.query["versionId"] = object.version_id;
  BlockSink sink(size_bytes);
  bool is_encrypted = true;
  const auto ask = [&]() -> Result<void> {
    auto reply = get_range(client_, request, offset, size_bytes, sink);
    const bool is_gone =
        reply.is(ErrorCode::kPreconditionFailed, ErrorCode::kNotFound, ErrorCode::kNoSuchVersion,
                 ErrorCode::kNoSuchBucket, ErrorCode::kOutOfRange);
    if (is_gone || XLFS_TRY(object_from_reply(XLFS_TRY(Result(reply))))->etag != object.etag) {
      return Error(ErrorCode::kStale, request.bucket, '/', request.key,
                   " was replaced by another host");
    }
    is_encrypted = reply->headers.has(kServerEncryption);
    if (sink.size_bytes == size_bytes && (reply->status == 206 || offset == 0)) return {};
    return Error(ErrorCode::kIo, "the store sent the wrong range of ", request.key);
  };
  Result<void> asked = ask();
  if (asked.is(ErrorCode::kStale) && !object.version_id.empty() && !object.is_pinned) {
    request.query["versionId"] = object.version_id;
    if (Result<void> again = ask(); again || is_outage(again.error())) asked = std::move(again);
  }
  XLFS_TRY(asked);

  std::vector<Bytes> blocks;
  for (std::string& bytes : sink.blocks) {
    const std::string name = block_name(fetch.from, fetch.first + blocks.size());
    blocks.push_back(std::make_shared<const std::string>(std::move(bytes)));
    if (fetch.is_worth_keeping && !is_encrypted) cache_.put(name, blocks.back());
  }
  return blocks;
}

// A failure is ignored. The reader fetches the block again if it comes that far.
void BlockReader::read_ahead(const Fetch& fetch) {
  --queued_fetches_;
  const Interruption interruption([this] { return stopping_.load(); });
  if (!stopping_) std::ignore = fill(fetch);
}

void BlockReader::plan_read_ahead(const Location& from, uint64_t offset, Progress& progress) {
  const uint64_t number = offset / kBlockBytes;
  if (number + kSlackBlocks < progress.block || number > progress.block + kSlackBlocks) {
    progress = {.block = number};
    return;
  }
  for (; progress.block < number; ++progress.block) {
    if (++progress.run > kLongRunBlocks)
      blocks_.erase(block_name(from, progress.block - kSlackBlocks));
  }
  // A program that only looks at the head of a file gets no more than the first block.
  const bool is_under_way = progress.run > 0 || (number == 0 && offset >= kBlockBytes / 4);
  if (!is_under_way) return;

  const uint64_t window = std::min(2 + 3 * progress.run, kMaxWindowBlocks);
  const uint64_t step = std::clamp<uint64_t>(window / 3, 1, kMaxFetchBlocks);
  const uint64_t end = block_count(from);
  progress.next_ahead = std::max(progress.next_ahead, progress.block + 1);
  while (progress.next_ahead < end && progress.next_ahead + step <= progress.block + 1 + window &&
         queued_fetches_ < kReadAheadThreads) {
    Fetch fetch{from, progress.next_ahead, 0, true,
                progress.run + progress.next_ahead - progress.block <= kLongRunBlocks};
    for (; fetch.count < step && progress.next_ahead < end; ++fetch.count) {
      const std::string name = block_name(from, progress.next_ahead++);
      if (blocks_.contains(name) || !fetching_.insert(name).second) break;
    }
    if (fetch.count == 0) continue;
    ++queued_fetches_;
    pool_.submit([this, fetch = std::move(fetch)] { read_ahead(fetch); });
  }
}

void BlockReader::remember(const std::string& name, const Bytes& bytes) {
  blocks_.put(name, bytes, bytes->size() + kSlotOverheadBytes);
  while (blocks_.cost() > kMaxMemoryBytes) blocks_.erase(blocks_.begin());
}

}  // namespace xlfs::remote
