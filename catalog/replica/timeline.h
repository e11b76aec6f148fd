#pragma once

#include "catalog/replica/named_files.h"
#include "catalog/replica/settings.h"

namespace xlfs::catalog {

// How far a table or view on a replica is behind the records that have arrived, and why.
struct Lag {
  Entry latest;
  // 0 if no version is shown.
  uint64_t verified_version = 0;
  Finding finding;
  // Why the table is behind, in one line.
  std::string reason;
  uint64_t retried_files = 0;
  Timestamp discovered_at;
};

// The versions of one namespace, table or view on a replica: the one that is shown, and the later
// ones that wait. For one thread at a time.
class Timeline {
 public:
  explicit Timeline(CheckContext& context) : check_(context) {}

  // Forgets the versions, and keeps what is known of files.
  void clear();
  void restore(Entry accepted);
  // Takes the records in any order.
  void add(const Entry& entry, Record::Purpose purpose, Timestamp arrived_at);

  // Proposes the newest version whose files pass the check and that comes before the record
  // `limit`. If there is none, the version that is shown stays.
  void propose(uint64_t limit, const Settings& settings, Timestamp now);
  // Whether the proposal, or else the version that is shown, includes what this record did.
  bool proposal_reaches(uint64_t sequence) const;
  // Whether a proposal that is not shown yet includes what this record did.
  bool proposes_from(uint64_t sequence) const { return proposal_ && *proposal_ >= sequence; }
  // Shows the proposal, under the newest name. Gives what the pointers are to hold, if anything.
  std::optional<Entry> accept_proposal();

  const std::optional<Entry>& accepted() const { return accepted_; }
  bool is_dropped() const { return latest_ && latest_->is_dropped; }
  bool is_behind() const { return !waiting_.empty(); }
  // The sequence of the oldest version or drop that is not shown yet, or else UINT64_MAX.
  uint64_t first_unshown() const;
  std::vector<uint64_t> waiting_transactions() const;
  // Call this only while is_behind().
  Lag lag() const;
  // Gives the missing files, if `patience` has passed since they went missing or were last given.
  std::vector<std::string> take_overdue(Timestamp now, std::chrono::nanoseconds patience);

  FileCheck& files() { return check_; }
  // Whether the version that is shown needs this file, or may.
  bool needs(const BucketFiles& files, std::string_view key);
  void forget_needs() { named_.shrink(); }

 private:
  struct Waiting {
    Entry entry;
    Record::Purpose purpose;
    Timestamp arrived_at;
    // The Finding::blocker of the version's last check.
    std::string blocker;
  };

  FileCheck check_;
  NamedFiles named_;
  std::optional<Entry> accepted_;
  // The entry in the newest record.
  std::optional<Entry> latest_;
  std::map<uint64_t, Waiting> waiting_;
  std::optional<uint64_t> proposal_;
  // What the last check of the newest version found.
  Finding finding_;
  bool lacks_transaction_ = false;
  Timestamp asked_at_;
  uint64_t retried_files_ = 0;
};

}  // namespace xlfs::catalog
