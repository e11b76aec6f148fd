// The parts of BatchPlan and KeyPlan that store again what was fetched from a peer or a backup.

#include <algorithm>

#include "engine/api/store_repair.h"
#include "engine/commit/batch_plan.h"
#include "engine/meta/key_name.h"
#include "engine/meta/sealed_version.h"
#include "engine/read/ciphertext.h"

namespace xlfs {

Result<Change> KeyPlan::mend_bytes(const ObjectVersion& old, std::vector<PartPtr> parts) {
  XLFS_TRY(decode_all_but(0));
  StoredVersion* const entry = find(old.id);
  if (entry == nullptr || entry->stamp != old.stamp || !entry->has_data() ||
      content_of(*entry) != content_of(old))
    return nothing();
  StoredVersion version{.id = entry->id,
                        .stamp = entry->stamp,
                        .system = entry->system,
                        .user = entry->user,
                        .unknown_outer = entry->unknown_outer,
                        .unknown_inner = entry->unknown_inner};
  std::erase_if(version.system, [](const auto& field) {
    return is_private_key(field.first) && field.first != kMarkerHistoryKey;
  });
  // These two are sealed again, since the object key may change.
  const ObjectVersion plain = as_ciphertext(bucket_, key_, plain_view(*entry));
  copy_value(plain.user, version.user, keys::kEtag);
  copy_value(plain.system, version.system, keys::kChecksum);
  copy_value(plain.system, version.system, kAsCiphertext);
  sealed_version::keep_kms(plain.system, version.system);

  PutVersion put{.parts = std::move(parts), .encrypt = is_encrypted(plain), .content = old.content};
  if (!old.patch) {
    for (const PartInfo& part : old.parts) put.part_numbers.push_back(part.number);
    if (!is_encrypted(*entry)) version.part_etags = entry->part_etags;
  }
  // A patch may build on the entry, and only one with files can be a base.
  XLFS_TRY(store_bytes(version, put, {},
                       entry->is_inline() ? Placement::kAnywhere : Placement::kInFiles));
  if (plain_size_of(version) != old.size_bytes || content_of(version) != content_of(old))
    return Error(ErrorCode::kCorrupt, "the fetched parts do not make up the version");
  changed_ = true;
  return change(Change::Kind::kVersionUpdated, *entry = std::move(version));
}

Change KeyPlan::finish_restoring() {
  // The ledgers never learnt of the loss, and still count these versions.
  usage_before_ = usage();
  used_bytes_before_ = used_bytes();
  return change(Change::Kind::kVersionUpdated, versions_.front());
}

Result<void> BatchPlan::mend_bytes(const OpenVersion& old, std::vector<PartPtr> parts) {
  adds_data_ = true;
  KeyPlan& own = *XLFS_TRY(key(old.bucket, old.key));
  record_.batch.note = kFoldNote;
  record_.batch.changes.push_back(XLFS_TRY(own.mend_bytes(old.version, std::move(parts))));
  return own.drop_unused_supports();
}

Result<void> BatchPlan::restore_key(const std::string& bucket, const std::string& name,
                                    std::vector<Operation> versions, bool has_lost_past) {
  adds_data_ = may_overwrite_damage_ = true;
  KeyPlan& own = *XLFS_TRY(key(bucket, name));
  if (!overwritten_.contains(object_path(bucket, name)))
    return Error(ErrorCode::kExists, "the key has been replaced meanwhile");
  // These versions do not arrive now, so the snapshots that showed them are to go on doing so.
  context_.written_after.clear();
  if (has_lost_past) own.note_lost_past();
  const BucketRules rules = XLFS_TRY(rules_of(bucket));
  for (Operation& version : versions) {
    if (auto* const put = std::get_if<PutVersion>(&version)) {
      XLFS_TRY(own.put(*put, rules));
    } else {
      XLFS_TRY(own.erase(std::get<DeleteKey>(version), Versioning::kEnabled));
    }
  }
  record_.batch.note = kRestoredKeyNote;
  record_.batch.changes.push_back(own.finish_restoring());
  return {};
}

}  // namespace xlfs
