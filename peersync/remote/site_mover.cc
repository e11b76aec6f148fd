#include "peersync/remote/site_mover.h"

#include "engine/drive/checked_file.h"
#include "peersync/remote/state_reserve.h"

namespace xlfs::remote {
namespace {

constexpr const char* kMoveFile = "move";
constexpr std::string_view kMoveFileKind = "XMOV";

}  // namespace

Result<std::optional<DirectoryMove>> SiteMover::read_open_move(Drive& state) {
  auto bytes = read_file(state, kMoveFile);
  if (!bytes && is_absent(bytes.error())) return std::optional<DirectoryMove>();
  const std::string whole = XLFS_TRY(bytes);
  // The file is flushed before its move is sent, so a torn one tells of a move that was never made.
  const auto record = unwrap_checked(kMoveFileKind, whole);
  if (!record) return std::optional<DirectoryMove>();
  return std::optional(XLFS_TRY(site_wire::decode_move(*record)));
}

Result<void> SiteMover::begin(const DirectoryMove& move) {
  const std::string bytes = wrap_checked(kMoveFileKind, site_wire::encode(move));
  Result<void> saved = write_despite_full_disk(state_, kMoveFile, bytes, Flush::kYes);
  if (saved) saved = state_.sync("");
  if (!saved) {
    std::ignore = state_.remove_file(kMoveFile);
    return saved;
  }
  const std::lock_guard lock(mutex_);
  move_ = move;
  ++moves_begun_;
  return {};
}

std::optional<DirectoryMove> SiteMover::open_move() {
  const std::lock_guard lock(mutex_);
  return move_;
}

// The site answers a move that it has already made as it did the first time.
Result<DirectoryMover::Verdict> SiteMover::decide() {
  std::unique_lock lock(mutex_);
  XLFS_TRY(wait_for(decided_, lock, [this] { return !is_deciding_; }));
  if (verdict_) return *verdict_;
  if (!move_) return Verdict{Outcome::kDeclined};
  const DirectoryMove move = *move_;
  is_deciding_ = true;
  lock.unlock();
  const auto reply = client_.call({.method = "POST",
                                   .bucket = move.bucket,
                                   .query = {{site_wire::kMove, ""}},
                                   .body = site_wire::encode(move),
                                   .is_slow = true});
  Result<Verdict> verdict = reply ? site_wire::decode_verdict(reply->body) : reply.error();
  if (verdict && verdict->outcome == Outcome::kMade) {
    names_.doubt_all(move.bucket, move.from);
    names_.doubt_all(move.bucket, move.to);
    objects_.note_moved(move.bucket, move.from, move.to);
  }
  lock.lock();
  if (verdict) verdict_ = *verdict;
  is_deciding_ = false;
  decided_.notify_all();
  return verdict;
}

// The removal is flushed, since a later directory may take the old name.
Result<void> SiteMover::forget() {
  XLFS_TRY(allow_absent(state_.remove_file(kMoveFile)));
  XLFS_TRY(state_.sync(""));
  const std::lock_guard lock(mutex_);
  move_.reset();
  verdict_.reset();
  return {};
}

Result<std::string> SiteMover::locate(std::string_view bucket, std::string_view key) {
  const std::optional<DirectoryMove> move = open_move();
  const bool is_covered = move && move->bucket == bucket && key.starts_with(move->from);
  if (!is_covered || XLFS_TRY(decide()).outcome != Outcome::kMade) return std::string(key);
  return concat(move->to, key.substr(move->from.size()));
}

}  // namespace xlfs::remote
