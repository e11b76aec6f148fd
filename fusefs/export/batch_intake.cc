#include "fusefs/export/batch_intake.h"

#include "engine/meta/posix_metadata.h"
#include "engine/meta/sealed_version.h"
#include "fusefs/export/pages.h"
#include "fusefs/mapping/acl.h"
#include "peersync/bucket/features.h"
#include "peersync/protocol/object_headers.h"
#include "peersync/replication/replicator.h"
#include "peersync/s3/mount_attributes.h"

namespace xlfs {
namespace {

using site_wire::Write;

// S3's 2 KiB, and room for the attributes of a file that had all of that before it got any.
constexpr size_t kMaxUserMetadataBytes = 10 * kKiB;
constexpr size_t kMaxSystemMetadataBytes = 256 * kKiB;

size_t size_of(const Metadata& metadata) {
  size_t bytes = 0;
  for (const auto& [key, value] : metadata) bytes += key.size() + value.size();
  return bytes;
}

std::function<Result<void>(const ObjectVersion*)> condition_of(const std::string& bucket,
                                                               const Write& write) {
  const auto expected = write.system.find(kExpectedEtag);
  if (expected == write.system.end()) return nullptr;
  return [path = concat(bucket, '/', write.key), etag = expected->second,
          may_be_gone = write.is_removal](const ObjectVersion* now) -> Result<void> {
    const bool is_live = now != nullptr && !now->delete_marker;
    if (is_live ? value_of(now->user, keys::kEtag) == etag : etag.empty() || may_be_gone) return {};
    return Error(ErrorCode::kPreconditionFailed, path, " was changed by another host");
  };
}

// The extended attributes that only root can set on a mount.
Metadata guarded_xattrs(const Metadata& system) {
  Metadata xattrs = decode_xattrs(value_of(system, keys::kXattrs)).value_or(Metadata());
  std::erase_if(xattrs, [](const auto& field) {
    return field.first.starts_with("user.") || field.first == kAccessAcl ||
           field.first == kDefaultAcl;
  });
  return xattrs;
}

}  // namespace

void report_change(const ExportParts& parts, const Call& call, const char* operation,
                   std::string_view key, std::string_view new_key, std::string_view refusal) {
  if (!parts.activity.wants_changes_and_refusals() && !parts.activity.wants_all()) return;
  parts.activity.note({.door = Act::Door::kS3,
                       .operation = operation,
                       .path = concat(call.bucket, '/', key),
                       .new_path = new_key.empty() ? "" : concat(call.bucket, '/', new_key),
                       .account = call.caller.credentials.access_key,
                       .address = call.request.remote_address,
                       .is_change = true,
                       .refusal = std::string(refusal)});
}

Result<void> BatchIntake::check_metadata(const Write& write) const {
  if (size_of(write.user) > kMaxUserMetadataBytes ||
      size_of(write.system) > kMaxSystemMetadataBytes)
    return Error(ErrorCode::kTooLarge, write.key, " has too much metadata");
  const auto inode = parse_integer<int64_t>(value_of(write.system, keys::kInode));
  const bool is_directory = write.key.ends_with('/');
  const auto is_field = [](const auto& field) {
    return field.first == kServerEncryption || s3::is_client_field(field.first);
  };
  if (inode.value_or(0) < 2 || !std::ranges::all_of(write.user, is_field) ||
      !decode_xattrs(value_of(write.system, keys::kXattrs)) ||
      (is_directory && (!write.runs.empty() || !write.sources.empty())))
    return invalid("the metadata of ", write.key, " is not what a mount writes");
  return {};
}

Result<void> BatchIntake::authorize() {
  std::set<std::string> seen;
  std::vector<Write> allowed;
  for (Write& write : batch_.writes) {
    XLFS_TRY(check_exported_key(write.key));
    if (!seen.insert(write.key).second) return invalid(write.key, " is twice in one batch");
    Access access{write.is_removal ? "s3:DeleteObject" : "s3:PutObject", call_.bucket, write.key};
    if (write.user.contains(kServerEncryption))
      access.conditions[concat("s3:", kServerEncryption)] = {"AES256"};
    Result<void> may = call_.authorize(access);
    const std::string_view continued = value_of(write.system, kContinuedKey);
    if (may && !continued.empty() && continued != write.key)
      may = call_.authorize("s3:GetObject", call_.bucket, continued);
    if (!may && write.system.contains(kMayBeDropped)) continue;
    if (!may)
      report_change(parts_, call_, write.is_removal ? "DELETE" : "PUT", write.key, {},
                    may.error().message);
    XLFS_TRY(may);
    if (!write.is_removal) XLFS_TRY(check_metadata(write));
    allowed.push_back(std::move(write));
  }
  batch_.writes = std::move(allowed);
  return {};
}

const ObjectVersion* BatchIntake::current(std::string_view key) const {
  const auto found = current_.find(key);
  return found == current_.end() ? nullptr : &found->second;
}

// A key that is to be new is not read, since the commit checks that it is.
Result<void> BatchIntake::read_current() {
  std::set<std::string> wanted;
  for (const Write& write : batch_.writes) {
    const auto expected = write.system.find(kExpectedEtag);
    if (write.is_removal || expected == write.system.end() || !expected->second.empty())
      wanted.insert(write.key);
    wanted.emplace(value_of(write.system, kContinuedKey));
  }
  wanted.erase("");
  current_.clear();
  for (const std::string& key : wanted) {
    auto found = parts_.store.stat(call_.bucket, key);
    if (found.is(ErrorCode::kNotFound, ErrorCode::kCorrupt)) continue;
    if (ObjectVersion version = XLFS_TRY(found); !version.delete_marker)
      current_.emplace(key, std::move(version));
  }
  return {};
}

Result<LinkedFiles> BatchIntake::lease() {
  std::set<std::string> leased;
  for (const Write& write : batch_.writes) {
    leased.insert(write.key);
    leased.emplace(value_of(write.system, kContinuedKey));
    for (const site_wire::Source& source : write.sources) leased.insert(source.key);
  }
  leased.erase("");
  for (;;) {
    std::vector<KeyScope> scopes;
    for (const std::string& key : leased) scopes.push_back({call_.bucket, key});
    lease_ = XLFS_TRY(parts_.volume.fence().lease(std::move(scopes)));
    XLFS_TRY(read_current());
    LinkedFiles links =
        XLFS_TRY(LinkedFiles::find(parts_.store, call_.bucket, batch_.writes, current_));
    const size_t before = leased.size();
    leased.merge(links.other_names());
    leased.merge(links.record_keys());
    if (links.empty() || (leased.size() == before && links_lock_.owns_lock())) return links;
    lease_.reset();
    if (!links_lock_.owns_lock()) links_lock_.lock();
  }
}

Result<bool> BatchIntake::was_committed_before() {
  const auto put = std::ranges::find(batch_.writes, false, &Write::is_removal);
  if (put == batch_.writes.end() || value_of(put->system, keys::kBatch).empty()) return false;
  const auto found = parts_.store.stat(call_.bucket, put->key);
  return found && value_of(found->system, kWriterToken) == value_of(put->system, keys::kBatch);
}

Result<PutVersion> BatchIntake::put_for(const Write& write, WrittenBytes& bytes) const {
  PutVersion put{.bucket = call_.bucket,
                 .key = write.key,
                 .written_at = parts_.clock.now(),
                 .user = write.user};
  for (const std::string_view key :
       {keys::kInode, keys::kXattrs, keys::kDevice, keys::kName, keys::kMovedTo})
    copy_value(write.system, put.system, key);
  set_value(put.system, kWriterToken, value_of(write.system, keys::kBatch));
  put.precondition = condition_of(call_.bucket, write);
  const bool asks_encryption = put.user.erase(std::string(kServerEncryption)) > 0;

  const ObjectVersion* const old = current(write.key);
  const ObjectVersion* const base = current(value_of(write.system, kContinuedKey));
  const PosixFields stated = PosixFields::of(put.user);
  if (old != nullptr && (!stated.mode || !stated.uid || !stated.gid))
    inherit_access(*old, put.user, put.system);
  // The writer may not have looked up this name of a hard-linked file.
  if (old != nullptr && !put.system.contains(keys::kName))
    copy_value(old->system, put.system, keys::kName);
  if (base != nullptr) copy_value(base->user, put.user, keys::kTagging);
  // Many programs save a file by renaming a new one over it.
  put.encrypt =
      !write.key.ends_with('/') && (asks_encryption || (old != nullptr && is_encrypted(*old)) ||
                                    (base != nullptr && is_encrypted(*base)));
  // A copy takes its encryption along with its bytes.
  if (const ObjectVersion* const model = base != nullptr ? base : old;
      model != nullptr && !write.is_copy)
    sealed_version::keep_kms(model->system, put.system);

  Call for_key = call_;
  for_key.key = write.key;
  XLFS_TRY(s3::authorize_privileges(for_key, put.user, put.system));
  if (guarded_xattrs(put.system) != guarded_xattrs(base != nullptr ? base->system : Metadata()))
    XLFS_TRY(call_.authorize(actions::kAdminister));
  XLFS_TRY(bytes.fill(write, put));
  return put;
}

Result<LinkedFiles::Versions> BatchIntake::apply(const LinkedFiles& links) {
  // Whoever gives a file a name can read all that is later written through its other names.
  for (const std::string& key : links.other_names()) {
    XLFS_TRY(call_.authorize("s3:GetObject", call_.bucket, key));
    XLFS_TRY(call_.authorize("s3:PutObject", call_.bucket, key));
  }
  WrittenBytes bytes(parts_.store, shared_.uploads, call_, batch_.id);
  Batch batch{.note = parts_.service.buckets().event_note(call_, "Put")};
  std::vector<Operation> removals;
  for (const Write& write : batch_.writes) {
    if (!write.is_removal) {
      batch.operations.emplace_back(XLFS_TRY(put_for(write, bytes)));
    } else if (current(write.key) != nullptr) {
      DeleteKey removal{call_.bucket, write.key, parts_.clock.now()};
      copy_value(write.system, removal.system, keys::kMovedTo);
      removal.precondition = condition_of(call_.bucket, write);
      removals.emplace_back(std::move(removal));
    }
  }
  XLFS_TRY(parts_.store.check_room(bytes.new_bytes(), batch.operations.size()));
  XLFS_TRY(links.complete(batch.operations, parts_.clock.now()));
  // Peers get the operations in this order, so a renamed file is never absent from both its names.
  std::ranges::move(removals, std::back_inserter(batch.operations));

  LinkedFiles::Versions added;
  for (const Operation& operation : batch.operations) {
    const auto* const put = std::get_if<PutVersion>(&operation);
    if (put != nullptr) added[put->key] = {.user = put->user, .system = put->system};
  }
  if (batch.operations.empty()) return added;
  for (const Change& change : XLFS_TRY(parts_.store.commit(std::move(batch))).changes) {
    const bool is_put = added.contains(change.key);
    if (!change.key.starts_with(keys::kLinkRecordPrefix))
      report_change(parts_, call_, is_put ? "PUT" : "DELETE", change.key);
    if (!is_put) continue;
    ObjectVersion& version = added[change.key];
    std::tie(version.id, version.stamp, version.size_bytes) =
        std::tie(change.version, change.stamp, change.size_bytes);
    if (change.is_encrypted) set_value(version.system, keys::kEncryptionPrefix, "");
  }
  return added;
}

// The store is not asked about the added versions, since another writer may have replaced them.
Result<site_wire::Page> BatchIntake::answer(const LinkedFiles::Versions& added,
                                            const std::set<std::string>& other_names) {
  Pages pages(parts_, call_);
  site_wire::Page page;
  for (const Write& write : batch_.writes) {
    page.entries.push_back(
        write.is_removal ? site_wire::Entry{write.key}
                         : XLFS_TRY(pages.entry_for(write.key, write.key, added.at(write.key))));
  }
  for (const std::string& key : other_names) {
    const auto found = parts_.store.stat(call_.bucket, key);
    if (found && !found->delete_marker)
      page.entries.push_back(XLFS_TRY(pages.entry_for(key, key, *found)));
  }
  return page;
}

Result<site_wire::Page> BatchIntake::commit() {
  XLFS_TRY(authorize());
  const LinkedFiles links = XLFS_TRY(lease());
  LinkedFiles::Versions added;
  if (XLFS_TRY(was_committed_before())) {
    for (const Write& write : batch_.writes) {
      if (write.is_removal) continue;
      auto found = parts_.store.stat(call_.bucket, write.key);
      if (!found || value_of(found->system, kWriterToken) != value_of(write.system, keys::kBatch))
        return Error(ErrorCode::kPreconditionFailed, call_.bucket, '/', write.key,
                     " was changed by another host");
      added[write.key] = found.take();
    }
  } else {
    auto applied = apply(links);
    // After these the same request may come again.
    if (!applied.is(ErrorCode::kNoQuorum, ErrorCode::kUnavailable, ErrorCode::kBusy))
      shared_.uploads.drop(call_, batch_.id);
    added = XLFS_TRY(applied);
  }
  const BatchId last = parts_.store.last_batch();
  site_wire::Page page = XLFS_TRY(answer(added, links.other_names()));
  lease_.reset();
  if (links_lock_.owns_lock()) links_lock_.unlock();
  XLFS_TRY(
      parts_.service.replicator().confirm_write(last, call_.bucket, "", call_.request.abandoned));
  return page;
}

}  // namespace xlfs
