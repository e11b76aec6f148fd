#pragma once

#include "peersync/remote/name_cache.h"
#include "peersync/remote/open_objects.h"
#include "peersync/remote/removal_notices.h"

namespace xlfs::remote {

// Makes single puts and deletions, each only if its key is as expected. Thread-safe.
class ObjectWriter {
 public:
  // The ETag that the key must have, or "" if it must be absent. With no value, anything will do.
  using Expectation = std::optional<std::string>;

  // The references must outlive it.
  ObjectWriter(S3Client& client, NameCache& names, OpenObjects& objects, Drive& state,
               const Clock& clock, const Logger& logger)
      : client_(client),
        names_(names),
        objects_(objects),
        state_(state),
        clock_(clock),
        logger_(logger),
        notices_(client, state) {}

  // Both fail with kPreconditionFailed if the key, or an object that is copied from, has changed.
  Result<ObjectPtr> put(const PutVersion& put, const Expectation& expected);
  Result<void> remove(const std::string& bucket, const std::string& key,
                      const Expectation& expected);

  // Clears away what a crash or an outage left in the store, and restores any file that a broken
  // write lost. No write may be in progress. Fails if such a file may still be missing.
  Result<void> clear_leftovers();
  // As SharedStore::all_fields.
  Result<Metadata> all_fields(std::string_view bucket, std::string_view key);
  bool ignores_conditions() const { return conditions_ == Conditions::kIgnored; }
  // Fails if the store is known to leave no safe way to replace or delete this object.
  Result<void> check_replaceable(std::string_view bucket, const RemoteObject& object) const;
  // Asks whether the bucket keeps versions, if that matters and was not asked just now.
  Result<void> learn_versioning(const std::string& bucket);

 private:
  struct Write;
  enum class Conditions { kUntried, kBeingTried, kHonoured, kIgnored };

  // Whether replacing or deleting this object needs a spare copy or a removal notice, as on MinIO.
  bool needs_precautions(std::string_view bucket, const RemoteObject& object) const {
    return !client_.is_trusted() && !keeps_versions(bucket, object);
  }
  bool keeps_versions(std::string_view bucket, const RemoteObject& object) const;
  Result<Metadata> fields_of(const Location& location);
  // Looks up the object that the write replaces. Gives the write the storage settings of the object
  // that it continues, and failing that the encryption of the one that it replaces.
  Result<void> inspect_old_object(Write& write);
  bool is_copy_onto_itself(const Write& write);
  // The pack of a patch that turns the replaced object into the new one. Null unless that is worth
  // sending.
  PartPtr patch_for(const Write& write);
  Result<void> check_not_removed(const Write& write);
  // Stores the bytes as a spare object first, and then has the store copy that to the key.
  Result<ObjectPtr> upload_by_way_of_spare(const Write& write, Leftover& spare);
  Result<void> clear_spare(const Leftover& spare, bool may_be_needed);
  Result<void> send_removal(const S3Request& request);
  Result<ObjectPtr> upload_in_parts(const Write& write, const std::vector<PartPtr>& parts);
  Result<ObjectPtr> upload(const Write& write);
  Result<ObjectPtr> finish_write(const Write& write, S3Request request, std::string_view reply_root,
                                 bool checks_first);
  Result<ObjectPtr> send_conditionally(const Write& write, const S3Request& request,
                                       std::string_view reply_root, bool checks_first);
  void try_conditions(S3Request stored);

  S3Client& client_;
  NameCache& names_;
  OpenObjects& objects_;
  Drive& state_;
  const Clock& clock_;
  const Logger& logger_;
  RemovalNotices notices_;
  // Whether the store honours If-Match and If-None-Match on a PUT.
  std::atomic<Conditions> conditions_ = Conditions::kUntried;
  std::atomic<bool> may_have_leftovers_ = true;

  mutable std::mutex mutex_;
  // By bucket: whether versioning is on, and when the store said so.
  std::map<std::string, std::pair<bool, SteadyTime>, std::less<>> versioning_;
};

}  // namespace xlfs::remote
