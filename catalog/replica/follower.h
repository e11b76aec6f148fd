#pragma once

#include <set>

#include "catalog/records/pointers.h"
#include "catalog/records/record_store.h"
#include "catalog/replica/timeline.h"

namespace xlfs::catalog {

// Rebuilds a replica's pointers from the records and files of one warehouse, which arrive in any
// order. It reads only this site's drives. For one thread at a time.
class Follower {
 public:
  // Starts where the checkpoint left off. The references must outlive the follower.
  Follower(const BucketFiles& files, const RecordStore& record_store, Pointers& pointers,
           const Clock& clock, const std::atomic<bool>& stopping, ReplicaProgress progress);

  // What the next advance() is to look at: a key that has changed, any records that were missed,
  // or the files that a table lacks.
  void note(const std::string& key, bool was_removed);
  void begin_cycle();
  void recheck(const Uuid& id);
  void look_at_everything();
  // Has the next advance() work everything out afresh from the records.
  void start_over();
  bool is_starting_over() const { return must_replace_; }

  // Moves the pointers on, all at once. When the settings have turned strict, it goes back from
  // versions that were accepted without their files.
  Result<void> advance(const Settings& settings);
  // Whether any has moved since the last call.
  bool take_moved() { return std::exchange(has_moved_, false); }

  // Fails with kBusy while a version that is shown needs the file. Otherwise no version that needs
  // it is accepted from now on.
  Result<void> release(const std::string& key);

  // Whether all that is shown was found with all of its files.
  bool is_strict() const { return is_strict_; }
  const Epoch& epoch() const { return epoch_; }
  const std::set<Uuid>& behind() const { return behind_; }
  std::vector<Lag> lags() const;
  // The keys that have been missing for too long, to ask the primary for.
  std::vector<std::string> take_overdue(std::chrono::nanoseconds patience);
  // Records that are not here, or not readable, though later ones are.
  uint64_t missing_records() const;
  // Why a record could not be read, or "".
  const std::string& record_fault() const { return record_fault_; }
  uint64_t manifests_opened() const { return context_.manifests_opened; }
  ReplicaProgress progress() const;

 private:
  struct Transaction {
    std::vector<Uuid> members;
    Timestamp arrived_at;
  };

  Timeline& timeline(const Uuid& id);
  Result<void> read_records();
  void take_record(uint64_t sequence);
  void forget_versions();
  std::set<uint64_t> gather_transactions(const Settings& settings, Timestamp now);
  void hold_back(const std::set<uint64_t>& transactions, const Settings& settings, Timestamp now);
  void move_pointers(bool is_strict);
  Result<void> audit(size_t workers);

  const RecordStore& record_store_;
  Pointers& pointers_;
  const Clock& clock_;
  CheckContext context_;

  Epoch epoch_;
  // Every record before this one has been read, and so have those in `read_ahead_`.
  uint64_t next_sequence_;
  std::set<uint64_t> read_ahead_;
  std::optional<Timestamp> gap_since_;
  std::string record_fault_;
  bool is_strict_;
  bool has_moved_ = false;
  std::map<Uuid, Timeline> timelines_;
  std::map<uint64_t, Transaction> transactions_;
  std::set<Uuid> behind_;

  // The work of the next advance().
  bool must_list_ = true;
  bool must_replace_ = false;
  std::set<uint64_t> unread_;
  std::set<Uuid> touched_;
};

}  // namespace xlfs::catalog
