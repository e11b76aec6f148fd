#pragma once

#include "peersync/remote/name_cache.h"
#include "peersync/remote/notices.h"
#include "peersync/remote/open_objects.h"
#include "peersync/remote/steady_lister.h"

namespace xlfs::remote {

// Makes single puts and deletions, each only if its key is as expected. Thread-safe.
class ObjectWriter {
 public:
  // The ETag that the key must have, or "" if it must be absent. With no value, anything will do.
  using Expectation = std::optional<std::string>;

  // The references must outlive it.
  ObjectWriter(S3Client& client, AbilityProbe& probe, SteadyLister& lister, NameCache& names,
               OpenObjects& objects, Drive& state, const Clock& clock, const Logger& logger)
      : client_(client),
        probe_(probe),
        lister_(lister),
        names_(names),
        objects_(objects),
        state_(state),
        clock_(clock),
        logger_(logger),
        notices_(client, state) {}

  // Runs `writes`, which calls put() and remove(). Leftovers are cleared first, unless another
  // batch is running.
  Result<void> run_batch(const std::function<Result<void>()>& writes);
  // Both fail with kPreconditionFailed if the key, or an object that is copied from, has changed.
  // They repeat the request for a key that may be torn, which SteadyLister explains.
  Result<ObjectPtr> put(const PutVersion& put, const Expectation& expected);
  Result<void> remove(const std::string& bucket, const std::string& key,
                      const Expectation& expected);

  // Clears away what a crash or an outage left in the store, and restores any file that a broken
  // write lost. Does nothing while a batch runs. Fails if such a file may still be missing.
  Result<void> clear_leftovers();
  // As SharedStore::all_fields.
  Result<Metadata> all_fields(std::string_view bucket, std::string_view key);

 private:
  struct Write;

  Result<ObjectPtr> put_once(const PutVersion& put, const Expectation& expected);
  Result<void> remove_once(const std::string& bucket, const std::string& key,
                           const Expectation& expected);
  // Call it with batches_mutex_ held.
  Result<void> clear_leftovers_if_idle();

  // Whether the bucket keeps what a write replaces. `object` is what the key has, and may be null.
  Result<bool> keeps_versions(const std::string& bucket, const ObjectPtr& object);
  Result<Metadata> fields_of(const Location& location);
  // Looks up the object that the write replaces. Gives the write the storage settings of the object
  // that it continues, and failing that the encryption of the one that it replaces.
  Result<void> inspect_old_object(Write& write);
  bool is_copy_onto_itself(const Write& write);
  // The pack of a patch that turns the replaced object into the new one. Null unless that is worth
  // sending.
  PartPtr patch_for(const Write& write);
  Result<ObjectPtr> send(const Write& write, Leftover& spare);
  // Fails if another host's request, whose condition the store ignored, has undone the write.
  Result<void> check_still_stored(const Write& write, const RemoteObject& stored);
  // Stores the bytes as a spare object first, and then has the store copy that to the key.
  Result<ObjectPtr> upload_by_way_of_spare(const Write& write, Leftover& spare);
  Result<void> clear_spare(const Leftover& spare, bool may_be_needed);
  Result<void> send_removal(const S3Request& request);
  Result<ObjectPtr> upload_in_parts(const Write& write, const std::vector<PartPtr>& parts);
  Result<ObjectPtr> upload(const Write& write);
  // `condition` is what the store does with the condition of this kind of request.
  Result<ObjectPtr> finish_write(const Write& write, S3Request request, std::string_view reply_root,
                                 Abilities::Condition condition);
  Result<ObjectPtr> send_conditionally(const Write& write, const S3Request& request,
                                       std::string_view reply_root, bool checks_first);
  // Runs `action` while this host has the key's notice.
  template <typename Action>
  auto with_notice(const std::string& bucket, const std::string& key, const Abilities& store,
                   const Action& action) -> decltype(action());

  S3Client& client_;
  AbilityProbe& probe_;
  SteadyLister& lister_;
  NameCache& names_;
  OpenObjects& objects_;
  Drive& state_;
  const Clock& clock_;
  const Logger& logger_;
  Notices notices_;
  std::atomic<bool> may_have_leftovers_ = true;

  // Held to start a batch, and while leftovers are cleared. It is taken before mutex_.
  std::mutex batches_mutex_;
  std::atomic<int> batches_running_ = 0;
  std::mutex mutex_;
  // By bucket: whether versioning is on, and when the store said so.
  std::map<std::string, std::pair<bool, SteadyTime>, std::less<>> versioning_;
};

}  // namespace xlfs::remote
