#pragma once

#include "peersync/replication/receive/inbound_lists.h"
#include "peersync/replication/wire/wire.h"

namespace xlfs {

// Whether an entry tells of a change that an xlfs site made before that term.
bool is_of_older_term(const wire::Entry& entry, TermId term);

// On the site that opened the term: decides about what other sites did before it. This site's tree
// stays as it is, and is put back on the others where they have changed it.
class Judge {
 public:
  // The references must outlive it.
  Judge(LocalStore& store, InboundLists& inbound, const Clock& clock, TermId term);

  // kStored for a version that belongs to this site's history, kGone for one that did and has been
  // removed, and kStranded for any other. Adds to `corrections` what must then be committed, with
  // kPassedOnNote.
  Result<wire::Answer::Kind> judge(const wire::Entry& entry, std::span<const ObjectVersion> held,
                                   std::vector<Operation>& corrections);

  // Whether it was in a cut that this site has received whole. That is all there is to go by for a
  // key that is damaged here.
  bool had_arrived(const wire::Entry& entry) const;

 private:
  Result<wire::Answer::Kind> judge_version(const wire::Entry& entry,
                                           std::span<const ObjectVersion> held);
  Result<wire::Answer::Kind> judge_directory(const wire::Entry& entry, const ObjectVersion* own,
                                             std::vector<Operation>& corrections);

  LocalStore& store_;
  const Timestamp now_;
  const TermId term_;
  // By site: the last cut that had arrived whole when the term was opened.
  std::map<Uuid, BatchId> accepted_;
};

}  // namespace xlfs
