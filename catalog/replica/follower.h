#pragma once

#include <set>

#include "catalog/records/pointers.h"
#include "catalog/records/record_store.h"
#include "catalog/replica/timeline.h"

namespace xlfs::catalog {

// Rebuilds a replica's pointers from the records and files of one warehouse.
//
// Records and files arrive in any order. Each record adds a waiting version to the Timeline of its
// table, and FileCheck finds whether that version's files are here. advance() shows the newest
// version of each table that passes, and shows the tables of a transaction together, unless that
// has timed out. A peer may remove a file only after release() has found that no shown version
// needs it. The follower reads only this site's drives. For one thread at a time.
class Follower {
 public:
  // Starts where `progress` left off. The references must outlive the follower.
  Follower(const BucketFiles& files, const RecordStore& record_store, Pointers& pointers,
           const Clock& clock, const std::atomic<bool>& stopping, ReplicaProgress progress);

  // These four say what the next advance() is to look at: a key that has changed, any records that
  // were missed, the files that one table lacks, or those records and every table that is behind.
  void note(const std::string& key, bool was_removed);
  void begin_cycle();
  void recheck(const Uuid& id);
  void look_at_everything();
  // Makes the next advance() work everything out afresh from the records.
  void start_over();
  bool is_starting_over() const { return must_replace_; }

  // Moves the pointers on, all at once. If the settings have turned strict, the versions that were
  // accepted without all their files are no longer shown.
  Result<void> advance(const Settings& settings);
  // Reads the new records, so that lags() lists them, but checks no file and moves no pointer.
  Result<void> count_waiting();
  // Whether any pointer has moved since the last call.
  bool take_moved() { return std::exchange(has_moved_, false); }

  // Allows a file's removal, or fails with kBusy while a version that is shown needs the file.
  // After a success, no version that needs the file is accepted.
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
