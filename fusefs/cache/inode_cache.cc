#include "fusefs/cache/inode_cache.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <limits>

#include "engine/api/metadata_keys.h"
#include "engine/meta/replication_marks.h"
#include "fusefs/mapping/inode_number.h"

namespace xlfs {
namespace {

constexpr int64_t kFormatVersion = 1;
constexpr size_t kBatchSize = 4096;
// When the queue is this long, new sightings are dropped and left to the next scan.
constexpr size_t kMaxQueued = 16 * kBatchSize;
constexpr auto kWriteDelay = 1s;
// Old rows are swept in 256 slices of the inode numbers, so that lookups get in between.
constexpr int kSliceBits = 55;

constexpr const char* kTables = R"(
  CREATE TABLE place (inode INTEGER PRIMARY KEY, path BLOB, stamp INTEGER, cycle INTEGER);
  CREATE TABLE small (inode INTEGER PRIMARY KEY, number INTEGER UNIQUE);
  CREATE TABLE scan (cycle INTEGER);
  INSERT INTO scan VALUES (0);
)";

int64_t column(InodeNumber inode) {
  return static_cast<int64_t>(inode);
}

uint32_t fold(InodeNumber inode) {
  const auto bits = static_cast<uint64_t>(inode);
  return std::max(static_cast<uint32_t>(bits ^ bits >> 32), uint32_t{2});
}

// Gives "" for a record of the file system, which has no place in the tree.
std::string path_of(std::string_view bucket, std::string_view key) {
  if (bucket == keys::kSystemBucket) return {};
  if (key == keys::kBucketMarker) return concat(bucket, '/');
  return key.starts_with(keys::kRecordPrefix) ? std::string() : concat(bucket, '/', key);
}

// The file names every path in the store, so only its owner may read it. SQLite gives its side
// files the same mode.
Result<void> create_private(const std::string& path) {
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  const int descriptor = ::open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
  if (descriptor < 0) return system_error(errno, "cannot open it");
  ::close(descriptor);
  return {};
}

}  // namespace

InodeCache::InodeCache(std::string path, const Logger& logger)
    : path_(std::move(path)), logger_(logger) {
  if (const Result<void> opened = open(path_); !opened) start_afresh(opened.error());
  writer_ = std::jthread([this](const std::stop_token& stop) { write_in_background(stop); });
}

InodeCache::~InodeCache() {
  writer_ = {};
  save();
}

void InodeCache::save() {
  const std::lock_guard lock(database_mutex_);
  write_queue();
}

// An empty path is a temporary database.
Result<void> InodeCache::open(const std::string& path) {
  database_.reset();
  if (!path.empty()) XLFS_TRY(create_private(path));
  database_ = XLFS_TRY(SqliteDatabase::open(path));
  XLFS_TRY(database_->script(
      "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
      "PRAGMA cache_size = -4096; PRAGMA wal_autocheckpoint = 8192;"));
  const int64_t version = XLFS_TRY(database_->number("PRAGMA user_version")).value_or(0);
  if (version == 0) {
    XLFS_TRY(database_->script(
        concat("BEGIN;", kTables, "PRAGMA user_version = ", kFormatVersion, "; COMMIT;")));
  } else if (version != kFormatVersion) {
    return Error(ErrorCode::kCorrupt, "it has format ", version);
  }
  cycle_ = XLFS_TRY(database_->number("SELECT cycle FROM scan")).value_or(0);
  return {};
}

void InodeCache::start_afresh(const Error& cause) {
  database_.reset();
  Result<void> opened = cause;
  if (cause.code == ErrorCode::kCorrupt) {
    logger_.warn("rebuilding the inode cache ", path_, ": ", cause.message);
    for (const char* suffix : {"-wal", "-shm", "-journal", ""}) ::unlink((path_ + suffix).c_str());
    opened = open(path_);
  }
  if (!opened) {
    logger_.warn("the inode cache ", path_, " is unusable (", opened.error().message,
                 "), so each start rebuilds a temporary one; set cache_dir");
    if (!open("")) database_.reset();
  }
  saw_whole_cycle_ = false;
  if (start_scan_) start_scan_();
}

template <typename T>
bool InodeCache::succeeded(const Result<T>& result) {
  if (result.is(ErrorCode::kCorrupt)) {
    start_afresh(result.error());
  } else if (!result && !failing_) {
    logger_.warn("cannot use the inode cache ", path_, ": ", result.error().message);
  }
  failing_ = !result;
  return result.ok();
}

void InodeCache::on_incomplete(std::function<void()> start_scan) {
  const std::lock_guard lock(database_mutex_);
  start_scan_ = std::move(start_scan);
  if (start_scan_ && cycle_ == 0) start_scan_();
}

size_t InodeCache::enqueue(Sighting sighting) {
  const std::lock_guard lock(queue_mutex_);
  if (queue_.size() < kMaxQueued) queue_.push_back(std::move(sighting));
  if (queue_.size() == 1 || queue_.size() == kBatchSize) queue_grew_.notify_one();
  return queue_.size();
}

void InodeCache::write_in_background(const std::stop_token& stop) {
  for (;;) {
    {
      std::unique_lock lock(queue_mutex_);
      queue_grew_.wait(lock, stop, [this] { return !queue_.empty(); });
      queue_grew_.wait_for(lock, stop, kWriteDelay, [this] { return queue_.size() >= kBatchSize; });
    }
    if (stop.stop_requested()) return;
    const std::lock_guard lock(database_mutex_);
    write_queue();
  }
}

void InodeCache::write_queue() {
  std::vector<Sighting> sightings;
  {
    const std::lock_guard lock(queue_mutex_);
    sightings.swap(queue_);
  }
  if (sightings.empty() || !database_) return;
  // Writing in the table's order visits each page only once.
  std::ranges::stable_sort(sightings, {}, &Sighting::inode);
  const Result<void> written = write(sightings);
  // The rollback fails if SQLite has already rolled back by itself, which does no harm.
  if (!written) static_cast<void>(database_->script("ROLLBACK"));
  succeeded(written);
}

Result<void> InodeCache::write(const std::vector<Sighting>& sightings) {
  XLFS_TRY(database_->script("BEGIN"));
  for (const Sighting& sighting : sightings) {
    XLFS_TRY(
        database_->number("INSERT INTO place VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE "
                          "SET path = ?2, stamp = iif(?3 = 0, stamp, ?3), cycle = ?4 "
                          "WHERE ?3 = 0 OR ?3 >= stamp OR ?4 > cycle",
                          {column(sighting.inode), sighting.path, sighting.stamp_ns, cycle_}));
  }
  return database_->script("COMMIT");
}

void InodeCache::note(InodeNumber inode, std::string path) {
  enqueue({inode, std::move(path)});
}

std::optional<std::string> InodeCache::find(InodeNumber inode) {
  const std::lock_guard lock(database_mutex_);
  write_queue();
  if (!database_) return std::nullopt;
  auto found = database_->bytes("SELECT path FROM place WHERE inode = ?", {column(inode)});
  return succeeded(found) ? found.take() : std::nullopt;
}

uint32_t InodeCache::small_number(InodeNumber inode) {
  const std::lock_guard lock(database_mutex_);
  if (!database_) return fold(inode);
  const Result<uint32_t> number = assign_small_number(inode);
  return succeeded(number) ? *number : fold(inode);
}

Result<uint32_t> InodeCache::assign_small_number(InodeNumber inode) {
  const auto known =
      XLFS_TRY(database_->number("SELECT number FROM small WHERE inode = ?", {column(inode)}));
  if (known) return static_cast<uint32_t>(*known);
  uint32_t number = fold(inode);
  while (XLFS_TRY(database_->number("SELECT 1 FROM small WHERE number = ?", {int64_t{number}}))) {
    number = number == std::numeric_limits<uint32_t>::max() ? 2 : number + 1;
  }
  XLFS_TRY(database_->number("INSERT INTO small VALUES (?, ?)", {column(inode), int64_t{number}}));
  return number;
}

void InodeCache::on_commit(const CommittedBatch& batch) {
  for (const Change& change : batch.changes) {
    if (change.kind != Change::Kind::kVersionAdded) continue;
    std::string path = path_of(change.bucket, change.key);
    if (path.empty()) continue;
    const ObjectVersion foreign{.stamp = change.stamp};
    const InodeNumber inode =
        change.inode == InodeNumber{} ? inode_of(path, &foreign) : change.inode;
    enqueue({inode, std::move(path), unix_ns(change.stamp)});
  }
}

void InodeCache::begin_cycle(bool resumed) {
  last_directory_.clear();
  const std::lock_guard lock(database_mutex_);
  saw_whole_cycle_ = !resumed;
}

void InodeCache::visit(std::string_view bucket, std::string_view key,
                       std::span<const ObjectVersion> versions) {
  std::string path = path_of(bucket, key);
  const auto current =
      std::ranges::find_if(versions, [](const auto& entry) { return !marks::is_hidden(entry); });
  if (path.empty() || current == versions.end() || current->delete_marker) return;

  // A directory without a marker has no key for the scanner to visit, so it is noted here.
  for (size_t end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1)) {
    const std::string_view directory = std::string_view(path).substr(0, end + 1);
    if (last_directory_.starts_with(directory)) continue;
    last_directory_ = directory;
    if (directory != path) enqueue({inode_of(directory, nullptr), last_directory_});
  }

  const InodeNumber inode = inode_of(path, &*current);
  if (enqueue({inode, std::move(path), unix_ns(current->stamp)}) >= 2 * kBatchSize) {
    // Unlike a commit, the scanner can wait, and nothing else would bring back what it dropped.
    const std::lock_guard lock(database_mutex_);
    write_queue();
  }
}

void InodeCache::end_cycle() {
  {
    const std::lock_guard lock(database_mutex_);
    if (cycle_ == 0 && !saw_whole_cycle_) {
      if (start_scan_) start_scan_();
      return;
    }
  }
  for (uint64_t slice = 0; slice < uint64_t{1} << (63 - kSliceBits); ++slice) {
    const auto first = static_cast<int64_t>(slice << kSliceBits);
    const auto last = static_cast<int64_t>(((slice + 1) << kSliceBits) - 1);
    const std::lock_guard lock(database_mutex_);
    write_queue();
    if (!database_ ||
        !succeeded(database_->number("DELETE FROM place WHERE inode BETWEEN ? AND ? AND cycle < ?",
                                     {first, last, cycle_ - 1})) ||
        !succeeded(database_->number("DELETE FROM small WHERE inode BETWEEN ? AND ? AND "
                                     "NOT EXISTS (SELECT 1 FROM place WHERE inode = small.inode)",
                                     {first, last}))) {
      return;
    }
  }
  const std::lock_guard lock(database_mutex_);
  if (!database_ || (cycle_ == 0 && !saw_whole_cycle_)) return;
  if (succeeded(database_->number("UPDATE scan SET cycle = ?", {cycle_ + 1}))) ++cycle_;
}

}  // namespace xlfs
