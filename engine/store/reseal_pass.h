#pragma once

#include "engine/api/reseal_report.h"
#include "engine/commit/committer.h"
#include "engine/read/version_opener.h"

namespace xlfs {

// The references must outlive the pass.
struct ResealWiring {
  const KeyRing& ring;
  KeyReader& reader;
  VersionOpener& opener;
  BucketTable& buckets;
  Committer& committer;
};

// Walks all of a store, and seals under the master key whatever a retired key has sealed: the
// object keys of all entries, the records of uploads, and the keys of documents. It rewrites no
// part, makes no version and sends peers nothing.
//
// Every step is an ordinary batch, and until it is done the retired keys still open what is left.
// So a pass keeps no state, and after a crash it is simply run again. A pass that finds nothing to
// do and nothing stuck shows that the store needs no retired key. The ring must have a master key.
Result<ResealReport> reseal_store(const ResealWiring& wiring, const ResealProgress& progress);

}  // namespace xlfs
