#include "engine/store/reseal_pass.h"

#include "engine/api/bucket_settings.h"
#include "engine/commit/system_document.h"
#include "engine/crypto/sealed_document.h"
#include "engine/meta/key_name.h"
#include "engine/meta/marker_history.h"
#include "engine/meta/sealed_version.h"
#include "engine/patch/composed_part.h"
#include "engine/read/listing.h"

namespace xlfs {
namespace {

constexpr size_t kKeysResealedAtOnce = 64;
constexpr uint64_t kMaxDocumentBytes = 64 * kMiB;
// In the system bucket. MinIO's open uploads are sealed for names that their entries do not tell,
// and xlfs never continues them.
constexpr std::string_view kMinioUploads = "multipart/";
// MinIO binds the key of a bucket's replication targets to the name of their document too.
constexpr std::string_view kTargetsDocument = "bucket-targets.json";

class ResealPass {
 public:
  ResealPass(const ResealWiring& wiring, const ResealProgress& progress)
      : wiring_(wiring), progress_(progress) {}

  Result<ResealReport> run() {
    XLFS_TRY(visit_bucket(XLFS_TRY(wiring_.buckets.find(keys::kSystemBucket))));
    for (const BucketPtr& bucket : wiring_.buckets.all()) {
      XLFS_TRY(reseal_targets(bucket->metadata.info));
      const Result<void> visited = visit_bucket(bucket);
      if (!visited.is(ErrorCode::kNoSuchBucket)) XLFS_TRY(visited);
    }
    return report_;
  }

 private:
  void note_stuck(std::string_view path, std::string_view cause) {
    if (report_.stuck++ == 0) report_.first_stuck = concat(printable(path), ": ", cause);
  }

  Result<void> visit_bucket(const BucketPtr& bucket) {
    const std::string& name = bucket->metadata.info.name;
    const uint64_t stuck_before = report_.stuck;
    due_.clear();
    // The walk would pass over some kinds of error, so a failure is kept from it.
    Result<void> outcome;
    const auto visit = [&](const std::string& key, const XlMeta& meta) -> Result<bool> {
      ++report_.seen;
      outcome = visit_key(*bucket, key, meta);
      if (outcome && due_.size() >= kKeysResealedAtOnce) outcome = reseal_due(name);
      if (outcome && progress_) outcome = progress_(report_);
      return outcome.ok();
    };
    const auto visit_damaged = [&](const std::string& key) -> Result<bool> {
      note_stuck(object_path(name, key), "its metadata cannot be read");
      return true;
    };
    KeyWalk walk(wiring_.reader, name, "", "");
    XLFS_TRY(walk.run(visit, visit_damaged));
    XLFS_TRY(outcome);
    if (walk.passed_over_damage() && report_.stuck == stuck_before)
      note_stuck(name, "the metadata of a directory in it cannot be read");
    return reseal_due(name);
  }

  Result<void> visit_key(const Bucket& bucket, const std::string& key, const XlMeta& meta) {
    const std::string& name = bucket.metadata.info.name;
    const bool is_system = name == keys::kSystemBucket;
    if (is_system && key.starts_with(kMinioUploads)) return {};
    auto entries = meta.versions();
    if (!entries) {
      note_stuck(object_path(name, key), entries.error().message);
      return {};
    }
    // These copies only show whether there is anything to do. The batch reads the key again.
    std::optional<Error> failure;
    bool is_due = false;
    for (StoredVersion& entry : *entries)
      is_due = reseal_entry(name, key, entry, failure) || is_due;
    if (is_due) due_.push_back(key);
    if (failure) note_stuck(object_path(name, key), failure->message);
    if (!is_system || key.starts_with(keys::kUploads)) return {};

    const Result<void> resealed = reseal_document(bucket, key);
    if (resealed.is(ErrorCode::kUnsupported)) {
      note_stuck(object_path(name, key), resealed.error().message);
    } else if (resealed.is(ErrorCode::kStale)) {
      // It has just been written, so the next pass must look at it.
      ++report_.resealed;
    } else if (!resealed.is(ErrorCode::kNotFound, ErrorCode::kCorrupt)) {
      // No key opens a document whose bytes are lost, so that holds nothing up.
      XLFS_TRY(resealed);
    }
    return {};
  }

  // The next three give whether they have changed anything. They set `failure` for what names a
  // retired key and does not open. What names an unknown key is no worse off without the retired.
  bool reseal_entry(std::string_view bucket, std::string_view key, StoredVersion& entry,
                    std::optional<Error>& failure) const {
    bool is_changed = reseal_object_key(bucket, key, {}, entry.system, failure);
    if (bucket == keys::kSystemBucket && is_encrypted(entry))
      is_changed = reseal_upload_record(entry.system, failure) || is_changed;
    std::vector<ObjectVersion> states = earlier_states(entry);
    bool has_changed_state = false;
    for (ObjectVersion& state : states)
      has_changed_state =
          reseal_object_key(bucket, key, {}, state.system, failure) || has_changed_state;
    if (has_changed_state) set_earlier_states(entry, states);
    return is_changed || has_changed_state;
  }

  bool reseal_object_key(std::string_view bucket, std::string_view key, const Metadata& context,
                         Metadata& system, std::optional<Error>& failure) const {
    if (!tells_of_encryption(system)) return false;
    const sealed_version::Name name{bucket, key, context};
    const std::string named(sealed_version::master_key_id(system));
    if (named == ring_.id() && sealed_version::is_sealed_for(newest_, name, system)) return false;
    const Result<void> resealed = sealed_version::reseal(ring_, name, name, system);
    if (!resealed && ring_.is_retired(named)) failure = resealed.error();
    return resealed.ok();
  }

  bool reseal_upload_record(Metadata& system, std::optional<Error>& failure) const {
    const auto record = system.find(keys::kUploadRecord);
    if (record == system.end() || newest_.decrypt_record(record->second)) return false;
    const Result<std::string> plain = ring_.decrypt_record(record->second);
    if (plain) {
      record->second = ring_.encrypt_record(*plain).take();
    } else if (ring_.is_retired(KeyRing::key_id_of_record(record->second))) {
      failure = plain.error();
    }
    return plain.ok();
  }

  Result<void> reseal_due(const std::string& bucket) {
    const std::vector<std::string> due = std::exchange(due_, {});
    if (due.empty()) return {};
    std::unordered_set<std::string> paths;
    for (const std::string& key : due) paths.insert(object_path(bucket, key));
    const auto reseal = [&](BatchPlan& plan) -> Result<void> {
      for (const std::string& key : due) {
        std::optional<Error> noted_already;
        XLFS_TRY(XLFS_TRY(plan.key(bucket, key))->edit_entries([&](StoredVersion& entry) {
          return reseal_entry(bucket, key, entry, noted_already);
        }));
      }
      return {};
    };
    XLFS_TRY(wiring_.committer.commit_quietly(paths, Writer::kInternal, reseal));
    report_.resealed += due.size();
    return {};
  }

  // Fails with kStale if the document was replaced meanwhile.
  Result<void> reseal_document(const Bucket& system, const std::string& key) {
    const auto open = XLFS_TRY(wiring_.opener.open(system, key, {}));
    const ObjectVersion& old = open->version;
    if (is_encrypted(old) || old.size_bytes == 0 || old.size_bytes > kMaxDocumentBytes) return {};
    std::string bytes(old.size_bytes, '\0');
    XLFS_TRY(read_slices(whole_slices(open->parts), 0, bytes));
    const std::optional<std::string> named = sealed_document::master_key_id(bytes);
    if (!named || (*named == ring_.id() && sealed_document::open(newest_, key, bytes))) return {};
    const Result<std::string> document = sealed_document::open(ring_, key, bytes);
    if (!document) return ring_.is_retired(*named) ? document.error() : Result<void>();

    PutVersion put =
        put_system_document(key, sealed_document::seal(ring_, key, *document), old.stamp, old.user);
    put.precondition = [&old](const ObjectVersion* current) -> Result<void> {
      if (current != nullptr && current->stamp == old.stamp && current->user == old.user) return {};
      return Error(ErrorCode::kStale, "the document has changed");
    };
    return commit(std::move(put));
  }

  // xlfs has no use for a bucket's replication targets, but MinIO loads none of the bucket's
  // settings unless it can decrypt them.
  Result<void> reseal_targets(const BucketInfo& bucket) {
    ++report_.seen;
    std::optional<Metadata> sealed_key = parse_string_map(bucket.document(settings::kTargetsKey));
    if (!sealed_key) return {};
    const Metadata context{{std::string(kTargetsDocument), std::string(kTargetsDocument)}};
    std::optional<Error> failure;
    const bool is_changed = reseal_object_key(bucket.name, "", context, *sealed_key, failure);
    if (failure) note_stuck("the settings of " + bucket.name, failure->message);
    if (!is_changed) return {};
    const Result<void> committed = commit(SetBucketSetting{
        bucket.name, std::string(settings::kTargetsKey), {format_string_map(*sealed_key)}});
    return committed.is(ErrorCode::kNoSuchBucket) ? Result<void>() : committed;
  }

  Result<void> commit(Operation operation) {
    Batch batch{Writer::kInternal};
    batch.operations.push_back(std::move(operation));
    XLFS_TRY(wiring_.committer.commit_quietly(batch));
    ++report_.resealed;
    return {};
  }

  const ResealWiring& wiring_;
  const ResealProgress& progress_;
  const KeyRing& ring_ = wiring_.ring;
  // The ring as it will be once the retired keys are dropped.
  const KeyRing newest_{ring_.without_retired()};
  ResealReport report_;
  // The keys of the present bucket that the next batch will change.
  std::vector<std::string> due_;
};

}  // namespace

Result<ResealReport> reseal_store(const ResealWiring& wiring, const ResealProgress& progress) {
  return ResealPass(wiring, progress).run();
}

}  // namespace xlfs
