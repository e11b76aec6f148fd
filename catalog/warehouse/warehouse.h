#pragma once

#include "catalog/replica/follower.h"
#include "catalog/warehouse/leader.h"

namespace xlfs::catalog {

// What a replica's last scan of a warehouse left open.
struct ReplicaReport {
  Epoch epoch;
  std::vector<Lag> lags;
  uint64_t missing_records = 0;
  // Why the warehouse as a whole is held up, or "".
  std::string fault;
  uint64_t manifests_opened = 0;
};

// One warehouse's catalog, which leads or follows as the site's role has it. It is loaded at its
// first use. Thread-safe.
class Warehouse {
 public:
  // The context must outlive the warehouse.
  Warehouse(Context& context, const std::string& name, const Mark& mark);

  Context& context() const { return context_; }
  const std::string& name() const { return files_.bucket(); }
  const Mark& mark() const { return mark_; }
  const BucketFiles& files() const { return files_; }
  const RecordStore& record_store() const { return record_store_; }

  // Loads the catalog, and makes it lead or follow. Waits for nothing if that has been done.
  Result<void> prepare();
  // Empty until prepare() has succeeded.
  const Pointers& pointers() const { return pointers_; }

  // Each runs `work` with nobody else changing the catalog, and fails in the other role.
  Result<void> lead(const std::function<Result<void>(Leader&)>& work);
  // Afterwards the pointers are moved on as far as the files allow.
  Result<void> follow(const std::function<void(Follower&)>& work = {});

  // For the store's listener.
  void note(const std::string& key, bool was_removed);
  // Whether prepare() or follow() has anything to do.
  bool wants_attention() const;
  // As Follower::release.
  Result<void> release(const std::string& key);
  // Saves the pointers, if they have moved.
  Result<void> save();
  void save_or_warn();
  ReplicaReport report() const;
  // From within lead(), once it is deleted: those who wait to write to it fail.
  void retire() { is_retired_ = true; }

 private:
  enum class Mode { kUnloaded, kLeading, kFollowing };

  bool suits(Role role) const;
  Result<void> load();
  Result<void> assume(Role role);
  Result<void> catch_up();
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

}  // namespace xlfs::catalog
