#pragma once

#include "engine/store/local_store.h"

// When a site with peers removes a bucket, the store keeps its settings as a tombstone.
namespace xlfs {

Result<std::optional<BucketInfo>> removed_bucket(LocalStore& store, std::string_view name);
Operation forget_removed_bucket(std::string_view name);

// Undoes a removal that a peer has refused: makes the bucket again, with the settings that it had.
// No peer is told.
Result<void> restore_removed_bucket(LocalStore& store, const std::string& name, Timestamp now);

// Gives a bucket's present state. If the bucket was made after another of its name was removed, its
// settings are first dated after the old ones, which a peer that missed the removal still has.
Result<BucketInfo> bucket_without_namesake(LocalStore& store, const std::string& name);

// Whether peers are sent this setting. Each site has its own versioning and replication rules.
bool is_shared_setting(std::string_view name);

}  // namespace xlfs
