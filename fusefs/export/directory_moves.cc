#include "fusefs/export/directory_moves.h"

#include "fusefs/export/batch_intake.h"
#include "fusefs/export/pages.h"
#include "peersync/replication/replicator.h"

namespace xlfs {
namespace {

Result<void> authorize_move_of(const Call& call, const DirectoryMove& move, std::string_view key) {
  XLFS_TRY(call.authorize("s3:GetObject", call.bucket, key));
  XLFS_TRY(call.authorize("s3:DeleteObject", call.bucket, key));
  return call.authorize("s3:PutObject", call.bucket, concat(move.to, key.substr(move.from.size())));
}

Result<void> authorize_all(LocalStore& store, const Call& call, const DirectoryMove& move) {
  for (ListQuery query{.bucket = call.bucket, .prefix = move.from};;) {
    const ListPage page = XLFS_TRY(store.list(query));
    for (const ListEntry& entry : page.entries) XLFS_TRY(authorize_move_of(call, move, entry.key));
    if (!page.truncated || page.entries.empty()) return {};
    query.after_key = page.entries.back().key;
  }
}

}  // namespace

Result<DirectoryMover::Verdict> move_directory(const ExportParts& parts, const Call& call) {
  using Outcome = DirectoryMover::Outcome;
  const DirectoryMove move = XLFS_TRY(site_wire::decode_move(call.body));
  for (const std::string& prefix : {move.from, move.to}) {
    XLFS_TRY(check_exported_key(prefix));
    const std::vector<std::string_view> segments =
        split(std::string_view(prefix).substr(0, prefix.size() - 1), '/');
    if (move.bucket != call.bucket || !prefix.ends_with('/') ||
        prefix.starts_with(keys::kRecordPrefix) || !std::ranges::all_of(segments, can_be_a_name) ||
        !can_be_a_name(move.name) || move.name.find('/') != move.name.npos)
      return invalid("a move needs two directories of its bucket");
  }
  std::function<Result<void>()> check_keys;
  if (call.caller.kind != Caller::Kind::kRoot)
    check_keys = [&] { return authorize_all(parts.store, call, move); };
  Result<void> moved = authorize_move_of(call, move, move.from);
  if (moved) moved = parts.store.check_write({Writer::kClient, call.bucket, move.to});
  if (moved) moved = parts.volume.move_directory(move, check_keys);

  // These errors come before the rename. After any other, it may have been made.
  if (moved.is(ErrorCode::kPreconditionFailed, ErrorCode::kExists, ErrorCode::kNotFound,
               ErrorCode::kCrossDevice, ErrorCode::kInvalidArgument, ErrorCode::kOverQuota))
    return DirectoryMover::Verdict{Outcome::kDeclined, moved.error().message};
  if (moved.is(ErrorCode::kAccessDenied, ErrorCode::kReadOnly, ErrorCode::kNotPermitted)) {
    report_change(parts, call, "RENAME", move.from, move.to, moved.error().message);
    return DirectoryMover::Verdict{
        Outcome::kRefused, concat(call.bucket, '/', move.from, ": ", moved.error().message)};
  }
  XLFS_TRY(moved);
  report_change(parts, call, "RENAME", move.from, move.to);
  for (const std::string& prefix : {move.to, move.from})
    XLFS_TRY(parts.volume.fence().settle({call.bucket, prefix, true}));
  XLFS_TRY(parts.service.replicator().confirm_write(parts.store.last_batch(), call.bucket, "",
                                                    call.request.abandoned));
  return DirectoryMover::Verdict();
}

}  // namespace xlfs
