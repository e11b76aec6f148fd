#include "peersync/bucket/event.h"

#include "engine/api/metadata_keys.h"

namespace xlfs {
namespace {

constexpr uint64_t kNoteVersion = 1;
constexpr size_t kMaxFieldBytes = 200;

bool is_silent(const CommittedBatch& batch, const Change& change) {
  if (change.bucket == keys::kSystemBucket || change.key.starts_with(keys::kRecordPrefix)) {
    return true;
  }
  if (batch.writer == Writer::kMount && change.key.ends_with('/')) return true;
  if (!change.is_checkpoint || batch.writer != Writer::kMount) return false;
  // Without versioning, a checkpoint is removed only when its file is.
  return change.kind != Change::Kind::kVersionRemoved || !change.version.is_nil();
}

std::vector<std::string> names_of(const Change& change, std::string_view operation) {
  constexpr std::string_view kCreated = "s3:ObjectCreated:";
  std::vector<std::string> names;
  switch (change.kind) {
    case Change::Kind::kVersionAdded: {
      const bool is_named =
          operation == "Copy" || operation == "Post" || operation == "CompleteMultipartUpload";
      return {concat(kCreated, is_named ? operation : "Put")};
    }
    case Change::Kind::kVersionUpdated:
      if (change.tags_changed) {
        names.push_back(concat(kCreated, operation == "DeleteTagging" ? operation : "PutTagging"));
      }
      if (change.retention_changed) names.push_back(concat(kCreated, "PutRetention"));
      if (change.legal_hold_changed) names.push_back(concat(kCreated, "PutLegalHold"));
      break;
    case Change::Kind::kDeleteMarkerAdded:
      return {"s3:ObjectRemoved:DeleteMarkerCreated"};
    case Change::Kind::kVersionRemoved:
      return {"s3:ObjectRemoved:Delete"};
    case Change::Kind::kBucketMade:
      return {"s3:BucketCreated:*"};
    case Change::Kind::kBucketRemoved:
      return {"s3:BucketRemoved:*"};
    case Change::Kind::kBucketSettingChanged:
    case Change::Kind::kNothing:
      break;
  }
  return names;
}

}  // namespace

std::string Cause::to_note() const {
  Encoder out;
  out.number(kNoteVersion);
  for (const std::string* field : {&operation, &principal, &address, &user_agent}) {
    out.bytes(std::string_view(*field).substr(0, kMaxFieldBytes));
  }
  return out.take();
}

Cause Cause::from_note(std::string_view note) {
  Decoder in(note);
  if (in.number() != kNoteVersion) return {};
  Cause cause{in.string(), in.string(), in.string(), in.string()};
  return in.ok() ? cause : Cause();
}

void Event::encode(Encoder& out) const {
  out.bytes(name).time(time).number(static_cast<uint64_t>(batch)).number(index);
  out.bytes(bucket).bytes(key).bytes(version.bytes()).time(stamp);
  out.number(size_bytes).bytes(etag).bytes(cause.to_note()).bytes(rule_id);
}

Event Event::decode(Decoder& in) {
  return {in.string(),
          in.time(),
          BatchId{in.number()},
          in.number(),
          in.string(),
          in.string(),
          VersionId{Uuid::from_bytes(in.bytes()).value_or(Uuid())},
          in.time(),
          in.number(),
          in.string(),
          Cause::from_note(in.bytes()),
          in.string()};
}

std::vector<Event> events_of(const CommittedBatch& batch) {
  std::vector<Event> events;
  if (batch.writer != Writer::kClient && batch.writer != Writer::kMount) return events;
  Cause cause = Cause::from_note(batch.note);
  if (batch.writer == Writer::kMount) cause.user_agent = "xlfs mount";
  for (const Change& change : batch.changes) {
    if (is_silent(batch, change)) continue;
    for (std::string& name : names_of(change, cause.operation)) {
      events.push_back({.name = std::move(name),
                        .time = batch.committed_at,
                        .batch = batch.id,
                        .index = events.size(),
                        .bucket = change.bucket,
                        .key = change.key,
                        .version = change.version,
                        .stamp = change.stamp,
                        .size_bytes = change.size_bytes,
                        .etag = change.is_encrypted ? "" : change.etag,
                        .cause = cause});
    }
  }
  return events;
}

}  // namespace xlfs
