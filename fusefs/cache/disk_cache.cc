#include "fusefs/cache/disk_cache.h"

#include "engine/api/object.h"
#include "engine/drive/checked_file.h"
#include "engine/drive/posix_drive.h"

namespace xlfs {
namespace {

// The name holds the version of the format.
constexpr const char* kCacheFile = "remote-2.sqlite";
// Format 1 may hold the plain bytes of encrypted objects.
constexpr const char* kCacheFileOfFormat1 = "remote-1.sqlite";
constexpr std::string_view kCacheItemKind = "XCCH";
constexpr uint64_t kCachePageBytes = 8192;
// What splitting pages may add to one insertion.
constexpr uint64_t kInsertionSlackBytes = 8 * kCachePageBytes;
constexpr uint64_t kItemOverheadBytes = 256;
constexpr uint64_t kMaxQueuedBytes = 32 * kMiB;
constexpr uint64_t kTransactionBytes = 2 * kMiB;
constexpr uint64_t kMaxSparedBytes = 2 * kGiB;
constexpr auto kGatherTime = 100ms;

// Values have a table of their own, so that marking one as used does not rewrite it. Each value is
// stored with its key and a checksum, since SQLite has no checksums and a crash may tear the file.
constexpr const char* kCacheSchema = R"(
  PRAGMA page_size = 8192;
  PRAGMA locking_mode = EXCLUSIVE;
  PRAGMA journal_mode = MEMORY;
  PRAGMA synchronous = OFF;
  PRAGMA secure_delete = OFF;
  CREATE TABLE IF NOT EXISTS items (id INTEGER PRIMARY KEY, key BLOB UNIQUE, used INTEGER);
  CREATE INDEX IF NOT EXISTS items_by_use ON items (used);
  CREATE TABLE IF NOT EXISTS contents (id INTEGER PRIMARY KEY, sealed BLOB);
)";

}  // namespace

DiskCache::DiskCache(const std::string& parent, uint64_t limit_bytes, const Logger& logger)
    : limit_bytes_(limit_bytes), logger_(logger) {
  Result<void> held = Error(ErrorCode::kBusy, "");
  for (int number = 1; held.is(ErrorCode::kBusy); ++number) {
    disk_ = make_posix_drive(concat(parent, "/remote-", number));
    const Result<std::string> attached = disk_->attach(true);
    held = attached ? disk_->lock({}) : attached.error();
  }
  if (!held) {
    logger_.warn("running without a cache on disk: ", held.error().message);
    return;
  }
  directory_ = disk_->name();
  for (const char* suffix : {"", "-wal", "-shm", "-journal"}) {
    std::ignore = disk_->remove_file(concat(kCacheFileOfFormat1, suffix));
  }
  if (size_bytes() > limit_bytes_) std::ignore = disk_->remove_file(kCacheFile);
  if (limit_bytes_ == 0) return;
  if (const Result<void> opened = open(); !opened) give_up(opened.error());
  writer_ = std::jthread([this](const std::stop_token& stop) {
    std::unique_lock lock(queue_mutex_);
    while (queue_grew_.wait(lock, stop, [this] { return !queue_.empty(); })) {
      queue_grew_.wait_for(lock, stop, kGatherTime,
                           [this] { return queued_bytes_ >= kTransactionBytes; });
      lock.unlock();
      write_some();
      lock.lock();
    }
  });
}

std::optional<std::string> DiskCache::get(std::string_view key) {
  std::unique_lock lock(database_mutex_);
  if (!database_) return std::nullopt;
  const auto found =
      database_->bytes("SELECT sealed FROM contents JOIN items USING (id) WHERE key = ?", {key});
  if (!found) give_up(found.error());
  lock.unlock();
  if (!found || !*found) return std::nullopt;
  const auto payload = unwrap_checked(kCacheItemKind, **found);
  const std::string label = concat(key.size(), ' ', key);
  if (!payload || !payload->starts_with(label)) return std::nullopt;
  enqueue({std::string(key), nullptr});
  return std::string(payload->substr(label.size()));
}

void DiskCache::put(std::string key, std::shared_ptr<const std::string> value) {
  if (writer_.joinable() && value->size() <= limit_bytes_ / 2) {
    enqueue({std::move(key), std::move(value)});
  }
}

uint64_t DiskCache::size_bytes() {
  const std::lock_guard lock(database_mutex_);
  const auto file = disk_->stat(kCacheFile, Drive::Wait::kAllowed);
  return file ? file->size_bytes : 0;
}

// If the disk cannot keep up, items are dropped, so that reads are not slowed.
void DiskCache::enqueue(Item item) {
  const std::lock_guard lock(queue_mutex_);
  if (queued_bytes_ >= kMaxQueuedBytes) return;
  queued_bytes_ += kItemOverheadBytes + (item.value ? item.value->size() : 0);
  queue_.push_back(std::move(item));
  if (queue_.size() == 1 || queued_bytes_ >= kTransactionBytes) queue_grew_.notify_one();
}

void DiskCache::write_some() {
  const std::lock_guard database_lock(database_mutex_);
  std::vector<Item> items;
  {
    const std::lock_guard lock(queue_mutex_);
    for (const uint64_t before = queued_bytes_;
         !queue_.empty() && before - queued_bytes_ < kTransactionBytes; queue_.pop_front()) {
      const Item& item = items.emplace_back(std::move(queue_.front()));
      queued_bytes_ -= kItemOverheadBytes + (item.value ? item.value->size() : 0);
    }
  }
  const auto file = disk_->stat(kCacheFile, Drive::Wait::kAllowed);
  Result<void> written = database_ && file && file->inode == file_inode_ ? Result<void>() : open();
  if (written) written = write(items);
  if (!written) give_up(written.error());
}

Result<void> DiskCache::open() {
  database_.reset();
  XLFS_TRY(disk_->attach(true));
  XLFS_TRY(disk_->lock({}));
  // The file is made here rather than by SQLite, so that only this user may read it.
  if (!disk_->stat(kCacheFile, Drive::Wait::kAllowed)) {
    XLFS_TRY(disk_->open(kCacheFile, Drive::Open::kCreate));
  }
  file_inode_ = XLFS_TRY(disk_->stat(kCacheFile, Drive::Wait::kAllowed)).inode;
  auto database = XLFS_TRY(SqliteDatabase::open(concat(directory_, '/', kCacheFile)));
  XLFS_TRY(database->script(kCacheSchema));
  last_use_ = XLFS_TRY(database->number("SELECT max(used) FROM items")).value_or(0);
  last_use_ = std::min<int64_t>(last_use_, INT64_MAX / 2);
  database_ = std::move(database);
  return {};
}

// Closes and removes the file, unless another mount holds it. The next write starts a new one.
void DiskCache::give_up(const Error& cause) {
  database_.reset();
  if (!std::exchange(has_warned_, true)) {
    logger_.warn("starting the cache in ", directory_, " afresh: ", cause.message);
  }
  if (cause.code != ErrorCode::kBusy) std::ignore = disk_->remove_file(kCacheFile);
}

Result<void> DiskCache::write(const std::vector<Item>& items) {
  const uint64_t limit_bytes = XLFS_TRY(room());
  XLFS_TRY(database_->script("BEGIN"));
  for (const auto& [key, value] : items) {
    if (!value) {
      XLFS_TRY(database_->number("UPDATE items SET used = ? WHERE key = ?", {++last_use_, key}));
      continue;
    }
    if (const auto old = XLFS_TRY(database_->number("SELECT id FROM items WHERE key = ?", {key}))) {
      XLFS_TRY(erase(*old));
    }
    const std::string checked = wrap_checked(kCacheItemKind, concat(key.size(), ' ', key, *value));
    if (!XLFS_TRY(make_room(checked.size() + checked.size() / 256, limit_bytes))) continue;
    XLFS_TRY(database_->number("INSERT INTO items (key, used) VALUES (?, ?)", {key, ++last_use_}));
    XLFS_TRY(database_->number("INSERT INTO contents VALUES (last_insert_rowid(), ?)", {checked}));
  }
  return database_->script("COMMIT");
}

// The size that the file may have. It leaves the last of the disk free, as the journal may need it.
Result<uint64_t> DiskCache::room() {
  const DriveSpace space = XLFS_TRY(disk_->space());
  const uint64_t spared = std::min(kMaxSparedBytes, space.total_bytes / 2);
  const uint64_t size_bytes = XLFS_TRY(disk_->stat(kCacheFile, Drive::Wait::kAllowed)).size_bytes;
  return std::min(limit_bytes_, size_bytes + space.free_bytes - std::min(space.free_bytes, spared));
}

// Evicts items until `bytes` more fit. Gives false if they would not fit even in an empty file.
Result<bool> DiskCache::make_room(uint64_t bytes, uint64_t limit_bytes) {
  if (bytes + 2 * kInsertionSlackBytes > limit_bytes) return false;
  for (;;) {
    const int64_t pages = XLFS_TRY(database_->number("PRAGMA page_count")).value_or(0) -
                          XLFS_TRY(database_->number("PRAGMA freelist_count")).value_or(0);
    if (static_cast<uint64_t>(pages) * kCachePageBytes + bytes + kInsertionSlackBytes <=
        limit_bytes) {
      return true;
    }
    const auto oldest = XLFS_TRY(database_->number("SELECT id FROM items ORDER BY used LIMIT 1"));
    if (!oldest) return false;
    XLFS_TRY(erase(*oldest));
  }
}

Result<void> DiskCache::erase(int64_t id) {
  XLFS_TRY(database_->number("DELETE FROM contents WHERE id = ?", {id}));
  if (!XLFS_TRY(database_->number("DELETE FROM items WHERE id = ? RETURNING id", {id}))) {
    return Error(ErrorCode::kCorrupt, "its index names an item that it lacks");
  }
  return {};
}

}  // namespace xlfs
