#include "engine/commit/commit_record.h"

namespace xlfs {
namespace {

// Version 4 knows only one set. Version 3 also has no usage. Version 2 also has no unfolded bytes,
// and borrows no payloads.
constexpr uint64_t kRecordVersion = 5;
constexpr uint64_t kFirstVersionWithSets = 5;
constexpr uint64_t kFirstVersionWithUsage = 4;
constexpr uint64_t kOldestRecordVersion = 2;
// The bits of a change's last number.
constexpr uint64_t kIsCheckpoint = 1;
constexpr uint64_t kHasPatchBytes = 2;
// The format adds this to the number of each kind of change and of each writer.
constexpr uint64_t kEnumOffset = 64;

template <typename Enum>
Enum decode_enum(Decoder& in, Enum last) {
  const uint64_t value = in.number() - kEnumOffset;
  if (value <= static_cast<uint64_t>(last)) return static_cast<Enum>(value);
  in.fail();
  return last;
}

void encode_uuids(const std::vector<Uuid>& ids, Encoder& out) {
  out.number(ids.size());
  for (const Uuid& id : ids) out.bytes(id.bytes());
}

std::vector<Uuid> decode_uuids(Decoder& in) {
  std::vector<Uuid> ids;
  for (size_t left = in.count(); left > 0 && in.ok(); --left) ids.push_back(in.uuid());
  return ids;
}

void encode_change(const Change& change, Encoder& out) {
  out.number(static_cast<uint64_t>(change.kind) + kEnumOffset)
      .bytes(change.bucket)
      .bytes(change.key);
  out.bytes(change.version.bytes()).time(change.stamp);
  out.number(change.size_bytes).number(static_cast<uint64_t>(change.inode));
  out.bytes(change.is_encrypted ? std::string_view() : change.etag).flag(change.is_encrypted);
  out.flag(change.tags_changed).flag(change.retention_changed).flag(change.legal_hold_changed);
  out.number((change.is_checkpoint ? kIsCheckpoint : 0) |
             (change.patch_bytes ? kHasPatchBytes : 0));
  if (change.patch_bytes) out.number(*change.patch_bytes);
}

Change decode_change(Decoder& in) {
  Change change{decode_enum(in, Change::Kind::kBucketSettingChanged),
                in.string(),
                in.string(),
                VersionId{in.uuid()},
                in.time(),
                in.number(),
                InodeNumber{in.number()}};

  change.etag = in.string();
  change.is_encrypted = in.flag();
  change.tags_changed = in.flag();
  change.retention_changed = in.flag();
  change.legal_hold_changed = in.flag();
  const uint64_t bits = in.up_to(kIsCheckpoint | kHasPatchBytes);
  change.is_checkpoint = (bits & kIsCheckpoint) != 0;
  if ((bits & kHasPatchBytes) != 0) change.patch_bytes = in.number();
  return change;
}

SetId decode_set_id(Decoder& in) {
  return SetId{static_cast<uint32_t>(in.up_to(uint64_t{UINT32_MAX}))};
}

void encode_key(const KeyChange& key, Encoder& out) {
  out.bytes(key.path).number(key.unfolded_bytes);
  out.number(static_cast<uint32_t>(key.set)).number(key.left_sets.size());
  for (const SetId set : key.left_sets) out.number(static_cast<uint32_t>(set));
  encode_uuids(key.installed, out);
  encode_uuids(key.retired, out);
  out.flag(key.staged_meta.has_value());
  if (key.staged_meta) {
    out.bytes(key.staged_meta->bytes()).number(key.fingerprint);
    return;
  }
  out.bytes(key.versions.empty() ? "" : key.packed->file(0))
      .number(key.payloads.size() - key.borrowed.size());
  for (const auto& [id, bytes] : key.payloads) {
    if (!key.borrowed.contains(id)) out.bytes(id.bytes()).bytes(*bytes);
  }
}

Result<std::shared_ptr<KeyChange>> decode_key(Decoder& in, uint64_t version) {
  auto key = std::make_shared<KeyChange>();
  key->path = in.string();
  if (version > kOldestRecordVersion) key->unfolded_bytes = in.number();
  if (version >= kFirstVersionWithSets) {
    key->set = decode_set_id(in);
    for (size_t left = in.count(); left > 0 && in.ok(); --left)
      key->left_sets.push_back(decode_set_id(in));
  }
  key->installed = decode_uuids(in);
  key->retired = decode_uuids(in);
  if (in.flag()) {
    key->staged_meta = in.uuid();
    key->fingerprint = in.number();
    return key;
  }
  if (std::string file = in.string(); !file.empty()) {
    key->versions = XLFS_TRY(XLFS_TRY(XlMeta::parse(std::move(file))).versions());
  }
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    const VersionId id{in.uuid()};
    key->payloads[id] = std::make_shared<const std::string>(in.bytes());
  }
  key->pack();
  return key;
}

}  // namespace

void encode_batch(const CommittedBatch& batch, Encoder& out) {
  out.number(static_cast<uint64_t>(batch.id))
      .number(static_cast<uint64_t>(batch.writer) + kEnumOffset);
  out.time(batch.committed_at).flag(batch.cut.has_value());
  if (batch.cut) out.time(*batch.cut);
  out.number(batch.changes.size());
  for (const Change& change : batch.changes) encode_change(change, out);
  out.bytes(batch.note);
}

CommittedBatch decode_batch(Decoder& in) {
  const BatchId id{in.number()};
  CommittedBatch batch{id, decode_enum(in, Writer::kInternal), in.time()};
  if (in.flag()) batch.cut = in.time();
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    batch.changes.push_back(decode_change(in));
  }
  batch.note = in.string();
  return batch;
}

bool CommitRecord::touches(SetId set) const {
  return !removed_buckets.empty() || !made_buckets.empty() ||
         std::ranges::any_of(keys, [set](const auto& key) { return key->touches(set); });
}

std::string CommitRecord::encode() const {
  Encoder out;
  size_t size = 0;
  for (const auto& key : keys) {
    if (key->staged_meta) continue;
    size += key->packed->size_bytes() + 2 * key->path.size() + 256;
    for (const auto& [id, bytes] : key->payloads) size += bytes->size();
  }
  out.reserve(size);
  encode_batch(batch, out.number(kRecordVersion));
  out.number(journal_mark).number(prepared.size());
  for (const auto& [set, drives] : prepared)
    out.number(static_cast<uint32_t>(set)).number(drives.bits());
  out.number(removed_buckets.size());
  for (const RemovedBucket& bucket : removed_buckets)
    out.bytes(bucket.name).bytes(bucket.trash.bytes());
  out.number(made_buckets.size());
  for (const std::string& bucket : made_buckets) out.bytes(bucket);
  out.number(keys.size());
  for (const auto& key : keys) encode_key(*key, out);
  out.flag(true).number(growth.size());
  for (const auto& [bucket, bytes] : growth) out.bytes(bucket).signed_number(bytes);
  out.flag(usage.has_value());
  if (usage) usage->encode(out);

  return out.take();
}

Result<CommitRecord> CommitRecord::decode(std::string_view bytes) {
  Decoder in(bytes);
  const uint64_t version = in.number();
  if (version < kOldestRecordVersion || version > kRecordVersion) {
    return Error(ErrorCode::kUnsupported, "a newer xlfs wrote the commit log; upgrade xlfs");
  }
  CommitRecord record{decode_batch(in), in.number()};
  const bool has_sets = version >= kFirstVersionWithSets;
  for (size_t left = has_sets ? in.count() : 1; left > 0 && in.ok(); --left) {
    const SetId set = has_sets ? decode_set_id(in) : SetId{};
    record.prepared[set] = DriveMask(static_cast<uint32_t>(in.number()));
  }
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    record.removed_buckets.push_back({in.string(), in.uuid()});
  }
  for (size_t left = in.count(); left > 0 && in.ok(); --left)
    record.made_buckets.push_back(in.string());
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    record.keys.push_back(XLFS_TRY(decode_key(in, version)));
  }
  if (!in.flag()) in.fail();
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    std::string bucket = in.string();
    record.growth[std::move(bucket)] = in.signed_number();
  }
  if (version >= kFirstVersionWithUsage && in.flag()) record.usage = UsageTable::decode(in);
  if (!in.ok() || !in.at_end()) return Error(ErrorCode::kCorrupt, "a commit record is malformed");
  return record;
}

}  // namespace xlfs
