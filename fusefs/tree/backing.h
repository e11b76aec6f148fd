#pragma once

#include "engine/api/shared_store.h"
#include "engine/api/site_store.h"
#include "engine/api/store_repair.h"
#include "fusefs/mapping/attributes.h"

namespace xlfs {

// What a bucket's settings mean for the writes to a file.
struct BucketTraits {
  bool keeps_versions = false;
  bool encrypts = false;
};

// What a kind of store guarantees. The mount takes a cheaper way wherever a guarantee allows it.
struct StoreTraits {
  // The mount hears of every change that another writer makes. Otherwise a settled node may be out
  // of date, and each lookup reads it again.
  bool reports_changes = false;
  // A batch is stored whole or not at all. Only then can a cut go on without the parked changes.
  bool commits_atomically = false;
  bool has_hard_links = false;
  // A change is stored as a patch, at the cost of its own size, and a hole takes no space.
  bool stores_patches = false;
  // Some keys or metadata are too long for the store, so check_fits() can fail.
  bool has_size_limits = false;
  // Unsettled bytes wait on a local disk that is not the store's, so settling frees space.
  bool settling_makes_room = false;
  // A call waits while the store is out of reach, and fails only after a long time.
  bool waits_out_outages = false;
  // A read tells the SlowCallWatch before it waits for a drive. Most need none, and are very quick.
  bool announces_waits = false;
  // How long the kernel may cache a name or a node's attributes.
  std::chrono::milliseconds cache_lifetime{};
  // How many threads help a caller to read the entries of a directory.
  size_t read_helpers = 0;
};

// The store under a volume. It hides what the mount does differently on a site's own drives and on
// a shared store, which other hosts write to as well. Paths are store paths. Thread-safe.
class Backing {
 public:
  virtual ~Backing() = default;

  ObjectStore& store() const { return store_; }
  const StoreTraits& traits() const { return traits_; }
  // Null unless other hosts write to the store too.
  SharedStore* shared() const { return shared_; }
  // Null unless the store is a site's own. Only then does the mount make checkpoints.
  StoreHistory* history() const { return history_; }
  // Null unless the store is a shared one that can be asked about its past.
  SharedPast* shared_past() const { return shared_ != nullptr ? shared_->past() : nullptr; }
  // Null unless the store is another host's xlfs site.
  DirectoryMover* mover() const { return shared_ != nullptr ? shared_->mover() : nullptr; }
  // A version that `.at` shows.
  Result<std::shared_ptr<const OpenVersion>> open_past(std::string_view bucket,
                                                       std::string_view key, VersionId id) const {
    return history_ != nullptr ? history_->open(bucket, key, id)
                               : shared_past()->open(bucket, key, id);
  }
  // Null if the store never has a master key with which the mount could encrypt.
  StoreKeys* keys() const { return keys_; }
  // Null if the store cannot fetch what it has lost.
  StoreRepair* repair() const { return repair_; }
  bool can_encrypt() const { return keys_ != nullptr && keys_->can_encrypt(); }

  // The last record of the journal that the store is known to hold, or 0.
  virtual uint64_t journal_mark() const = 0;
  // Whether a read failed because the key's metadata is beyond repair.
  virtual bool is_damage(const Error& error) const = 0;
  // Gives `etag` if this store tells a key's versions apart by their ETags, and otherwise "".
  virtual std::string_view identifying_etag(std::string_view etag) const = 0;
  // The date of a directory that has no marker, or the epoch if the date is not known.
  virtual Result<Timestamp> date_of_implied(std::string_view path) const = 0;
  // Brings what the store says of a file up to date before it is opened. Hold no lock.
  virtual Result<void> refresh(std::string_view path, bool will_be_read) const = 0;

  virtual Result<BucketTraits> traits_of(std::string_view bucket) const = 0;
  // Whether a write to a file of this size puts all the file's bytes in the journal. The whole file
  // can then be kept if another writer takes its stored version away.
  virtual bool journals_whole(uint64_t size_bytes) const = 0;
  // Whether the server of a shared store is known to be an xlfs site, which can be sent a change
  // alone.
  virtual bool server_takes_patches() const = 0;
  // The metadata that an open file's next version must be given if `version` is gone by then.
  virtual Metadata fields_to_carry(const ObjectVersion& version) const = 0;
  // How much of a version's metadata is not the mount's, yet counts toward the store's limit.
  virtual uint32_t counted_metadata_bytes(const ObjectVersion& version) const = 0;
  // Fails if the store could not hold the version of a node with these attributes at `path`.
  virtual Result<void> check_fits(std::string_view path, std::string_view name,
                                  const Attributes& attributes,
                                  uint32_t counted_metadata_bytes) const = 0;
  virtual Result<void> check_key_fits(std::string_view path) const = 0;

 protected:
  Backing(ObjectStore& store, StoreTraits traits, StoreHistory* history, StoreKeys* keys,
          StoreRepair* repair)
      : store_(store), traits_(traits), history_(history), keys_(keys), repair_(repair) {}
  Backing(SharedStore& store, StoreTraits traits)
      : store_(store), traits_(traits), shared_(&store) {}

 private:
  ObjectStore& store_;
  const StoreTraits traits_;
  SharedStore* const shared_ = nullptr;
  StoreHistory* const history_ = nullptr;
  StoreKeys* const keys_ = nullptr;
  StoreRepair* const repair_ = nullptr;
};

}  // namespace xlfs
