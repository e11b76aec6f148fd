#include "engine/base/text.h"
#include "peersync/api/xml.h"
#include "peersync/replication/bucket_removal.h"
#include "peersync/s3/writes.h"

namespace xlfs::s3 {
namespace {

constexpr size_t kMaxDeletes = 1000;

// One key or version to delete, and what came of it.
struct Deletion {
  std::string key;
  std::optional<VersionId> id;
  std::optional<Error> error;
  // The delete marker that was added or removed.
  std::optional<VersionId> marker;
};

// Empty if there is nothing to do.
Result<std::optional<Operation>> plan(Context& context, const Call& call, Deletion& deletion) {
  std::optional<Operation> operation;
  const bool is_directory = deletion.key.ends_with('/');
  const auto found = context.store.stat(call.bucket, deletion.key, deletion.id);
  if (found.is(ErrorCode::kNotFound) || found.is(ErrorCode::kNoSuchVersion)) return operation;
  if (!found) return found.error();
  if (is_directory && found->delete_marker) return operation;
  // A directory marker always leaves a tombstone, which is what wins against an older replica.
  if (!deletion.id || (is_directory && deletion.id->is_nil())) {
    DeleteKey removal{call.bucket, deletion.key, context.clock.now()};
    if (is_replication(call) && is_directory) {
      const auto sent = replica_stamp(call);
      const Timestamp next = found->stamp + std::chrono::nanoseconds(1);
      removal.replica = {VersionId{}, sent ? std::max(*sent, next) : next};
    }
    return operation = std::move(removal);
  }
  XLFS_TRY(check_no_object_lock(XLFS_TRY(context.store.bucket(call.bucket))));
  if (found->delete_marker) deletion.marker = deletion.id;
  return operation = RemoveVersion{call.bucket, deletion.key, *deletion.id, !is_replication(call)};
}

Result<void> delete_all(Context& context, const Call& call, std::span<Deletion> deletions) {
  XLFS_TRY(context.store.bucket(call.bucket));
  std::vector<KeyScope> scopes;
  for (const Deletion& deletion : deletions) {
    if (!deletion.error) scopes.push_back({call.bucket, deletion.key});
  }
  const auto lease = XLFS_TRY(context.fence.lease(std::move(scopes)));
  Batch batch{is_replication(call) ? Writer::kPeer : Writer::kClient};
  std::vector<Deletion*> planned;
  for (Deletion& deletion : deletions) {
    if (deletion.error) continue;
    auto operation = plan(context, call, deletion);
    if (!operation) deletion.error = operation.error();
    if (!operation || !*operation) continue;
    batch.operations.push_back(std::move(**operation));
    planned.push_back(&deletion);
  }
  if (planned.empty()) return {};
  const CommittedBatch committed = XLFS_TRY(context.store.commit(std::move(batch)));
  for (size_t i = 0; i < planned.size(); ++i) {
    const Change& change = committed.changes.at(i);
    if (change.kind == Change::Kind::kDeleteMarkerAdded && !change.key.ends_with('/')) {
      planned[i]->marker = change.version;
    }
  }
  return {};
}

// Unlike on MinIO, getting a marker twice leaves it in place.
Result<void> receive_marker(Context& context, const Call& call, const VersionId& id) {
  const DeleteKey marker{.bucket = call.bucket,
                         .key = call.key,
                         .written_at = context.clock.now(),
                         .replica = Replica{id, XLFS_TRY(replica_stamp(call))}};
  const auto lease = XLFS_TRY(context.fence.lease({{call.bucket, call.key}}));
  XLFS_TRY(context.store.commit({Writer::kPeer, {marker}}));
  return {};
}

Result<void> read_entry(const Call& call, const XmlElement& entry, Deletion& deletion) {
  deletion.key = entry.text_of("Key");
  if (deletion.key.empty()) return api_error(ApiCode::kMalformedXml, "an Object needs a Key");
  for (const XmlElement& field : entry.children) {
    if (field.name != "Key" && field.name != "VersionId") return not_implemented(field.name);
  }
  const std::string_view id = entry.text_of("VersionId");
  if (!id.empty()) deletion.id = XLFS_TRY(parse_version_id(id));
  return authorize(call.caller, "s3:DeleteObject", call.bucket, deletion.key);
}

}  // namespace

Reply delete_object(Context& context, Call& call) {
  Deletion deletion{call.key, XLFS_TRY(version_parameter(call))};
  if (is_replication(call) && !deletion.id) deletion.id = VersionId{};
  if (call.header(kSourceDeleteMarker) == "true" && !call.key.ends_with('/')) {
    XLFS_TRY(receive_marker(context, call, *deletion.id));
    deletion.marker = deletion.id;
  } else {
    XLFS_TRY(delete_all(context, call, {&deletion, 1}));
  }
  if (deletion.error) return *deletion.error;
  http::Response response{.status = 204};
  if (deletion.marker) response.headers.add("x-amz-delete-marker", "true");
  if (const auto id = deletion.id ? deletion.id : deletion.marker) {
    response.headers.add("x-amz-version-id", format_version_id(*id));
  }
  return response;
}

Reply delete_objects(Context& context, Call& call) {
  const XmlElement request = XLFS_TRY(parse_xml(call.body, "Delete"));
  std::vector<Deletion> deletions;
  for (const XmlElement& entry : request.children) {
    if (entry.name != "Object") continue;
    Deletion& deletion = deletions.emplace_back();
    if (const auto read = read_entry(call, entry, deletion); !read) deletion.error = read.error();
  }
  if (deletions.empty() || deletions.size() > kMaxDeletes) {
    return api_error(ApiCode::kMalformedXml, "name from 1 to 1,000 objects");
  }
  XLFS_TRY(delete_all(context, call, deletions));

  XmlWriter xml("DeleteResult");
  for (const Deletion& deletion : deletions) {
    if (!deletion.error && request.text_of("Quiet") == "true") continue;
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
  return xml.response();
}

}  // namespace xlfs::s3
