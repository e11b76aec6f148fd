#pragma once

#include <mutex>
#include <set>
#include <shared_mutex>

#include "engine/store/local_store.h"
#include "peersync/iam/record.h"

// The site's identities: users, IAM groups, policies and service accounts. Each is a Record, and
// the Registry keeps them all in memory, in a Roll. A change is written to a Draft, stored on the
// drives in one batch, and only then put into the Roll. Changes run one at a time.
//
// Sites merge their records field by field, and the later change wins (see record.h). A removal
// leaves a tombstone, so that a peer's older copy cannot bring the identity back.
namespace xlfs::iam {

// All identities of a site, with indexes by user and by sequence.
class Roll {
 public:
  // An empty record if there is none.
  const Record& find(const Subject& subject) const;
  // Visits the identities of this kind, except those that were removed.
  void for_each(Kind kind,
                const std::function<void(const std::string&, const Record&)>& visit) const;
  // The IAM groups that hold a user, or its service accounts. For root's accounts, pass "".
  std::vector<std::string> dependents(Kind kind, const std::string& user) const;
  // A stored or built-in policy, or null.
  std::shared_ptr<const Policy> policy(const std::string& name) const;
  // The policies of a user and of its enabled IAM groups.
  std::vector<std::shared_ptr<const Policy>> policies_of(const std::string& user) const;
  // The records that have a field whose sequence is above `after`.
  Records changed_after(uint64_t after) const;
  uint64_t sequence() const { return by_sequence_.empty() ? 0 : by_sequence_.rbegin()->first; }

  void put(const Subject& subject, Record record);
  // Makes the policy deny everything until it is replaced.
  void mark_damaged(const std::string& policy);

 private:
  Records records_;
  std::set<std::pair<std::string, Subject>> by_user_;
  std::set<std::pair<uint64_t, Subject>> by_sequence_;
};

// Changes that are stored all together or not at all.
class Draft {
 public:
  Draft(const Roll& roll, Timestamp now) : roll_(roll), now_(now) {}

  // The identities as they were before this draft.
  const Roll& roll() const { return roll_; }
  // The record with this draft's changes.
  const Record& find(const Subject& subject) const;
  Timestamp now() const { return now_; }

  // Marks what set() does from now on as MinIO's changes. Given `at`, they lose to later changes.
  void speak_for_minio(std::optional<Timestamp> at);
  // Sets a field, with a stamp that beats all that this site has seen of it, whatever the clocks
  // say. An empty value removes the field.
  void set(const Subject& subject, std::string_view name, std::string_view value);
  void set_flag(const Subject& subject, std::string_view name, bool on) {
    set(subject, name, on ? field::kSet : "");
  }
  // Leaves a tombstone, whether or not this site has heard of the subject.
  void remove(const Subject& subject);
  // Takes each of a peer's fields that beats this site's.
  void merge(const Subject& subject, const Record& theirs);

 private:
  friend class Registry;

  void offer(const Subject& subject, std::string_view name, Field offered);
  // Removes the fields of removed subjects, and a removed user's service accounts and places in IAM
  // groups. True if there were any.
  bool remove_orphans();

  const Roll& roll_;
  const Timestamp now_;
  bool for_minio_ = false;
  std::optional<Timestamp> fixed_stamp_;
  Records changed_;
};

// Thread-safe.
class Registry {
 public:
  // `root` is root's name, or "" if the site has none.
  Registry(LocalStore& store, const Clock& clock, const Logger& logger, std::string root)
      : store_(store), clock_(clock), logger_(logger), root_(std::move(root)) {}

  Result<void> load();
  Timestamp now() const { return clock_.now(); }
  const std::string& root() const { return root_; }

  // Read access to the Roll. Changes wait while a Reading lives, so do no I/O while holding one.
  class Reading {
   public:
    const Roll& operator*() const { return roll_; }
    const Roll* operator->() const { return &roll_; }

   private:
    friend class Registry;
    Reading(std::shared_mutex& mutex, const Roll& roll) : lock_(mutex), roll_(roll) {}
    std::shared_lock<std::shared_mutex> lock_;
    const Roll& roll_;
  };
  Reading read() const { return {mutex_, roll_}; }

  // As Roll::sequence(), but it waits for a change in progress, because the change log names such a
  // change before it can be read here.
  uint64_t committed_sequence() const;

  // On success the changes are durable and in force.
  Result<void> change(Writer writer, const std::function<Result<void>(Draft&)>& edit);

 private:
  LocalStore& store_;
  const Clock& clock_;
  const Logger& logger_;
  const std::string root_;
  // Held through a change, and taken before `mutex_`. Either is enough to read `roll_`.
  mutable std::mutex change_mutex_;
  mutable std::shared_mutex mutex_;
  Roll roll_;
};

}  // namespace xlfs::iam
