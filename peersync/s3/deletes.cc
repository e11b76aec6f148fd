#include <algorithm>

#include "engine/base/time_format.h"
#include "engine/meta/object_lock.h"
#include "engine/past/shadows.h"
#include "engine/past/snapshot_holds.h"
#include "peersync/protocol/xml.h"
#include "peersync/s3/labels.h"
#include "peersync/s3/writes.h"

namespace xlfs::s3 {
namespace {

constexpr size_t kMaxDeletes = 1000;

// What an object must be like if it is to be deleted.
struct DeleteConditions {
  // As If-Match.
  std::string etags;
  std::optional<uint64_t> size_bytes;
  std::optional<Timestamp> modified_at;

  // Each is "" if it is not asked for.
  static Result<DeleteConditions> parse(std::string_view etags, std::string_view size,
                                        std::string_view time) {
    const DeleteConditions parsed{
        std::string(trim(etags)), parse_integer<uint64_t>(trim(size)),
        http::parse_date(trim(time)) ? http::parse_date(trim(time)) : parse_rfc3339(trim(time))};
    if (!size.empty() && !parsed.size_bytes) return invalid("a size must be a number of bytes");
    if (!time.empty() && !parsed.modified_at)
      return invalid("a time must be like Sun, 01 Mar 2026 18:00:00 GMT");
    return parsed;
  }

  bool any() const { return !etags.empty() || size_bytes || modified_at; }

  Result<void> check(const ObjectVersion* version) const {
    using std::chrono::floor;
    using std::chrono::seconds;
    if (!any()) return {};
    if (version == nullptr || version->delete_marker) return no_such_key();
    if ((etags.empty() || etag_matches(etags, *version)) &&
        size_bytes.value_or(version->size_bytes) == version->size_bytes &&
        floor<seconds>(modified_at.value_or(version->stamp)) == floor<seconds>(version->stamp))
      return {};
    return Error(ErrorCode::kPreconditionFailed, "the object is not the one that was asked for");
  }
};

// One key or version to delete, and what came of it.
struct Deletion {
  std::string key;
  std::optional<VersionId> id;
  DeleteConditions conditions;
  std::optional<Error> error;
  // The delete marker that was added or removed.
  std::optional<VersionId> marker;
};

// Whether a key that is unknown here still needs a delete marker. The key may be on its way from a
// peer, and clients may have read it through the proxy. A directory's name gets no delete marker,
// since that would hide all below it from MinIO.
Result<bool> may_be_on_a_peer(Context& context, const Call& call, std::string_view key) {
  if (context.store.peers().empty() || is_replication(call) || key.ends_with('/')) return false;
  XLFS_TRY(check_key(key));
  const size_t name_start = key.rfind('/') + 1;
  const Child child =
      XLFS_TRY(context.store.child(call.bucket, key.substr(0, name_start), key.substr(name_start)));
  return !child.is_directory;
}

Result<std::optional<Operation>> plan_removal(Context& context, const Call& call,
                                              const ObjectVersion& version, Deletion& deletion) {
  const bool is_kept = version.system.contains(keys::kKeptUntil);
  if (is_kept && is_replication(call)) return std::optional<Operation>();
  RemoveVersion removal{call.bucket, key_holding(deletion.key, version), version.id,
                        !is_replication(call) && !is_kept};
  // A peer has already checked that its client may bypass governance retention.
  removal.bypass_governance = is_replication(call) || bypasses_governance(call, deletion.key);
  XLFS_TRY(check_unlocked(version.user, context.clock.now(), removal.bypass_governance));
  if (!is_replication(call) && !context.store.snapshots()->empty()) {
    const Snapshots snapshots = context.store.snapshots();
    const auto entries = XLFS_TRY(context.store.entries(call.bucket, removal.key));
    const auto holders = XLFS_TRY(
        holders_of_entry(context.store, snapshots, call.bucket, removal.key, entries, version.id));
    if (!holders.empty()) return held_by(*holders.back(), "this version");
  }
  // One locked version must not fail the whole batch.
  removal.only_if = [&deletion, stamp = version.stamp](const RemoveVersion::Situation& situation) {
    if (situation.is_locked)
      deletion.error = {ErrorCode::kLocked, "object lock or a snapshot holds this version"};
    // Null versions share an id, so this may not be the one whose conditions were checked.
    if (deletion.conditions.any() && situation.stamp != stamp)
      deletion.error = {ErrorCode::kPreconditionFailed, "the object has just been replaced"};
    return !deletion.error;
  };
  if (version.delete_marker) deletion.marker = version.id;
  return std::optional<Operation>(std::move(removal));
}

// Empty if there is nothing to do.
Result<std::optional<Operation>> plan(Context& context, const Call& call, Deletion& deletion) {
  std::optional<Operation> operation;
  const bool is_directory = deletion.key.ends_with('/');
  const auto found = context.store.stat(call.bucket, deletion.key, deletion.id);
  const bool is_absent = found.is(ErrorCode::kNotFound, ErrorCode::kNoSuchVersion);
  // A key that is beyond repair can still be deleted.
  if (found.is(ErrorCode::kCorrupt) && !deletion.id && !deletion.conditions.any()) {
    return operation = DeleteKey{call.bucket, deletion.key, context.clock.now()};
  }
  if (!found && !is_absent) return found.error();
  if (is_absent && deletion.conditions.any()) return found.error();
  if (found) XLFS_TRY(deletion.conditions.check(&*found));
  if (is_absent || (is_directory && found->delete_marker)) {
    if (deletion.id || !XLFS_TRY(may_be_on_a_peer(context, call, deletion.key))) return operation;
  }
  // A directory marker always leaves a tombstone, which is what wins against an older replica.
  if (!deletion.id || (is_directory && deletion.id->is_nil())) {
    DeleteKey removal{call.bucket, deletion.key, context.clock.now()};
    if (deletion.conditions.any()) {
      removal.precondition = [&deletion](const ObjectVersion* current) {
        Result<void> holds = deletion.conditions.check(current);
        if (!holds) deletion.error = holds.error();
        return holds;
      };
    }
    if (is_replication(call) && is_directory) {
      const auto sent = replica_stamp(call);
      const Timestamp next = found->stamp + 1ns;
      removal.replica = {VersionId{}, sent ? std::max(*sent, next) : next};
    }
    return operation = std::move(removal);
  }
  return plan_removal(context, call, *found, deletion);
}

// Gives the batch that peers must hold for the deletions to be confirmed, if any.
Result<std::optional<BatchId>> delete_leased(Context& context, const Call& call,
                                             std::span<Deletion> deletions) {
  std::vector<Operation> operations;
  std::vector<Deletion*> planned;
  std::vector<Operation> copies;
  for (Deletion& deletion : deletions) {
    if (deletion.error) continue;
    auto operation = plan(context, call, deletion);
    if (!operation) deletion.error = operation.error();
    if (!operation || !*operation) continue;
    // A version that a MinIO peer removes is kept for as long as this site keeps history.
    if (const auto* removal = std::get_if<RemoveVersion>(&**operation);
        removal != nullptr && is_replication(call)) {
      const auto entries = XLFS_TRY(context.store.entries(call.bucket, removal->key));
      auto all =
          XLFS_TRY(remove_but_keep(context.store, *removal, entries,
                                   context.store.history_of(call.bucket), context.clock.now()));
      **operation = std::move(all.back());
      std::move(all.begin(), all.end() - 1, std::back_inserter(copies));
    }
    operations.push_back(std::move(**operation));
    planned.push_back(&deletion);
  }
  if (planned.empty()) {
    // This may be the retry of a removal that was made here but not confirmed.
    const bool is_retry =
        std::ranges::any_of(deletions, [](const Deletion& one) { return one.id && !one.error; });
    return is_retry ? std::optional(context.store.last_batch()) : std::nullopt;
  }
  std::move(copies.begin(), copies.end(), std::back_inserter(operations));
  const CommittedBatch committed =
      XLFS_TRY(commit_for(context, call, std::move(operations), "Delete"));
  for (size_t i = 0; i < planned.size(); ++i) {
    const Change& change = committed.changes.at(i);
    if (change.kind == Change::Kind::kDeleteMarkerAdded && !change.key.ends_with('/')) {
      planned[i]->marker = change.version;
    }
  }
  return std::optional(committed.id);
}

// The same, with the keys leased meanwhile.
Result<std::optional<BatchId>> delete_all(Context& context, const Call& call,
                                          std::span<Deletion> deletions) {
  XLFS_TRY(context.store.bucket(call.bucket));
  std::vector<KeyScope> scopes;
  for (const Deletion& deletion : deletions) {
    if (!deletion.error) scopes.push_back({call.bucket, deletion.key});
  }
  const auto lease = XLFS_TRY(context.fence.lease(std::move(scopes)));
  const auto count_refused = [&] {
    return std::ranges::count_if(deletions,
                                 [](const Deletion& one) { return one.error.has_value(); });
  };
  // A condition that fails only in the commit fails its whole batch, so the rest are tried again.
  for (;;) {
    const auto refused_before = count_refused();
    auto batch = delete_leased(context, call, deletions);
    if (!batch.is(ErrorCode::kPreconditionFailed, ErrorCode::kNotFound) ||
        count_refused() == refused_before)
      return batch;
  }
}

// Stores a peer's delete marker. Unlike on MinIO, receiving it twice leaves it in place.
Result<void> receive_marker(Context& context, const Call& call, const VersionId& id) {
  const auto stamp = XLFS_TRY(replica_stamp(call));
  const DeleteKey marker{.bucket = call.bucket,
                         .key = call.key,
                         .written_at = context.clock.now(),
                         .replica = Replica{id, stamp}};
  const auto lease = XLFS_TRY(context.fence.lease({{call.bucket, call.key}}));
  XLFS_TRY(context.store.commit({Writer::kPeer, {marker}}));
  return {};
}

Result<void> read_entry(const XmlElement& entry, Deletion& deletion) {
  if (deletion.key.empty()) return api_error(ApiCode::kMalformedXml, "an Object needs a Key");
  for (const XmlElement& field : entry.children) {
    if (!contains(std::array{"Key", "VersionId", "ETag", "Size", "LastModifiedTime"}, field.name))
      return not_implemented(field.name);
  }
  deletion.conditions = XLFS_TRY(DeleteConditions::parse(
      entry.text_of("ETag"), entry.text_of("Size"), entry.text_of("LastModifiedTime")));
  const std::string_view id = entry.text_of("VersionId");
  if (!id.empty()) deletion.id = XLFS_TRY(parse_version_id(id));
  return {};
}

// A caller who may delete none of the keys is refused outright, and learns nothing more.
Result<std::vector<Deletion>> read_entries(const Call& call, const Result<XmlElement>& request) {
  std::vector<Deletion> deletions;
  bool any_allowed = false;
  const std::vector<XmlElement> none;
  for (const XmlElement& entry : request ? request->children : none) {
    if (entry.name != "Object" || deletions.size() > kMaxDeletes) continue;
    Deletion& deletion = deletions.emplace_back(Deletion{std::string(entry.text_of("Key"))});
    auto read =
        call.authorize({"s3:DeleteObject", call.bucket, deletion.key, entry.text_of("VersionId")});
    any_allowed = any_allowed || read;
    if (read) read = read_entry(entry, deletion);
    if (!read) deletion.error = read.error();
  }
  if (!any_allowed && !deletions.empty()) return *deletions.front().error;
  if (!any_allowed) XLFS_TRY(call.authorize("s3:DeleteObject", call.bucket));
  if (!request) return request.error();
  if (deletions.empty() || deletions.size() > kMaxDeletes) {
    return api_error(ApiCode::kMalformedXml, "name from 1 to 1,000 objects");
  }
  return deletions;
}

}  // namespace

Reply delete_object(Context& context, Call& call) {
  Deletion deletion{call.key};
  deletion.id = XLFS_TRY(version_parameter(call));
  deletion.conditions =
      XLFS_TRY(DeleteConditions::parse(call.header("if-match"), call.header("x-amz-if-match-size"),
                                       call.header("x-amz-if-match-last-modified-time")));
  if (is_replication(call) && !deletion.id) deletion.id = VersionId{};
  std::optional<BatchId> batch;
  if (call.header(kSourceDeleteMarker) == "true" && !call.key.ends_with('/')) {
    XLFS_TRY(receive_marker(context, call, *deletion.id));
    deletion.marker = deletion.id;
  } else {
    batch = XLFS_TRY(delete_all(context, call, {&deletion, 1}));
  }
  if (deletion.error) return *deletion.error;
  http::Response response{.status = 204};
  if (deletion.marker) response.headers.add("x-amz-delete-marker", "true");
  if (const auto id = deletion.id ? deletion.id : deletion.marker) {
    response.headers.add(kVersionIdHeader, format_version_id(*id));
  }
  if (!batch) return response;
  return confirmed(context, call, *batch, deletion.id ? std::nullopt : deletion.marker,
                   std::move(response));
}

Reply delete_objects(Context& context, Call& call) {
  const auto request = parse_xml(call.body, "Delete");
  std::vector<Deletion> deletions = XLFS_TRY(read_entries(call, request));
  const auto batch = XLFS_TRY(delete_all(context, call, deletions));

  XmlWriter xml("DeleteResult");
  for (const Deletion& deletion : deletions) {
    call.trace->keys.emplace_back(deletion.key, deletion.error ? deletion.error->message : "");
    if (!deletion.error && trim(request->text_of("Quiet")) == "true") continue;
    xml.open(deletion.error ? "Error" : "Deleted").add("Key", deletion.key);
    if (deletion.id) xml.add("VersionId", format_version_id(*deletion.id));
    if (deletion.error) {
      const ErrorDescription shown = describe(*deletion.error);
      xml.add("Code", shown.code).add("Message", printable(shown.message));
    } else if (deletion.marker) {
      xml.flag("DeleteMarker", true)
          .add("DeleteMarkerVersionId", format_version_id(*deletion.marker));
    }
    xml.close();
  }
  return batch ? confirmed(context, call, *batch, {}, xml.response()) : xml.response();
}

}  // namespace xlfs::s3
