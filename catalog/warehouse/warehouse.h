#pragma once

#include "catalog/replica/follower.h"
#include "catalog/warehouse/leader.h"

namespace xlfs::catalog {

// What a replica still lacked when it last moved a warehouse's pointers.
struct ReplicaReport {
  Epoch epoch;
  std::vector<Lag> lags;
  uint64_t missing_records = 0;
  // Why the warehouse as a whole is held up, or "".
  std::string fault;
  uint64_t manifests_opened = 0;
};

// One warehouse's catalog, which is loaded at its first use. Thread-safe.
//
// On the primary it has a Leader, which writes a record for each change. On a replica it has a
// Follower, which reads those records. It changes from one to the other when the site's role does.
// Either one moves the pointers under one lock, which reading the pointers does not need. Catalog
// (catalog.h) does the REST spec's operations on it, and Warehouses finds and guards the buckets.
class Warehouse {
 public:
  // The context must outlive the warehouse.
  Warehouse(Context& context, const std::string& name, const Mark& mark);

  Context& context() const { return context_; }
  const std::string& name() const { return files_.bucket(); }
  const Mark& mark() const { return mark_; }
  const BucketFiles& files() const { return files_; }
  const RecordStore& record_store() const { return record_store_; }

  // Loads the catalog, and makes it lead or follow. Returns at once if that has been done.
  Result<void> prepare();
  bool is_loaded() const { return mode_ != Mode::kUnloaded; }
  // Empty until prepare() has succeeded.
  const Pointers& pointers() const { return pointers_; }

  // Each runs `work` while nobody else changes the catalog, and fails in the wrong role.
  Result<void> lead(const std::function<Result<void>(Leader&)>& work);
  // After `work`, the pointers are moved on as far as the files allow.
  Result<void> follow(const std::function<void(Follower&)>& work = {});
  // Works as follow() does, but while the replica is paused only counts what has arrived.
  Result<void> attend();

  // Notes a key that has changed. The store's listener calls this.
  void note(const std::string& key, bool was_removed);
  // Whether prepare() or attend() has anything to do.
  bool wants_attention() const;
  // Works as Follower::release() does.
  Result<void> release(const std::string& key);
  // Saves the pointers, if they have moved.
  Result<void> save();
  void save_or_warn();
  ReplicaReport report() const;
  // Call this within lead() once the warehouse is deleted, so that waiting writers fail.
  void retire() { is_retired_ = true; }

 private:
  enum class Mode { kUnloaded, kLeading, kFollowing };

  bool suits(Role role) const;
  Result<void> load();
  Result<void> assume(Role role);
  Result<void> assume_following();
  // Only a scan moves the pointers of a replica that is paused.
  Result<void> catch_up(bool is_scan = false);
  Result<void> save_locked();
  void set_fault(const Result<void>& outcome);

  Context& context_;
  const Mark mark_;
  const BucketFiles files_;
  const RecordStore record_store_;
  Pointers pointers_;

  // Taken before `mutex_`, and held over I/O.
  std::timed_mutex work_mutex_;
  std::atomic<Mode> mode_ = Mode::kUnloaded;
  std::optional<Leader> leader_;
  std::optional<Follower> follower_;
  bool is_saved_ = true;
  bool is_retired_ = false;

  mutable std::mutex mutex_;
  // Keys that have changed, and whether they were removed.
  std::vector<std::pair<std::string, bool>> notes_;
  bool notes_overflowed_ = false;
  ReplicaReport report_;
};

// Removes every version of the chosen keys below `prefix`, here and on the peers. The file system's
// and the catalog's own records stay.
Result<void> remove_files(const Warehouse& warehouse, const std::string& prefix,
                          const std::function<bool(const std::string& key)>& picks);

}  // namespace xlfs::catalog
