#pragma once

#include "peersync/replication/receive/inbound_lists.h"
#include "peersync/replication/wire/wire.h"

namespace xlfs {

// Whether an entry describes a change that an xlfs site made before `term`.
bool is_of_older_term(const wire::Entry& entry, TermId term);

// Runs on the site that opened the term, and decides what becomes of the changes that other sites
// made before it. This site's tree stays as it is, and is put back on the sites that differ.
class Judge {
 public:
  // The references must outlive the judge.
  Judge(LocalStore& store, InboundLists& inbound, const Clock& clock, TermId term);

  // Gives kStored for a version that belongs to this site's history, kGone for one that did and has
  // been removed, and kStranded for any other. `held` is the key's entries on this site. The caller
  // must commit what is added to `corrections`, with kPassedOnNote.
  Result<wire::Answer::Kind> judge(const wire::Entry& entry, std::span<const ObjectVersion> held,
                                   std::vector<Operation>& corrections);

  // Whether the entry was in a cut that this site has received whole. For a key that is damaged on
  // this site, there is nothing else to judge by.
  bool had_arrived(const wire::Entry& entry) const;

 private:
  Result<wire::Answer::Kind> judge_version(const wire::Entry& entry,
                                           std::span<const ObjectVersion> held);
  Result<wire::Answer::Kind> judge_state(const wire::Entry& entry);
  Result<wire::Answer::Kind> judge_directory(const wire::Entry& entry, const ObjectVersion* own,
                                             std::vector<Operation>& corrections);

  LocalStore& store_;
  const Timestamp now_;
  const TermId term_;
  // By site: the last cut that had arrived whole when the term was opened.
  std::map<Uuid, BatchId> accepted_;
};

}  // namespace xlfs
