#pragma once

#include <mutex>

#include "engine/store/local_store.h"
#include "peersync/replication/wire/peer_status.h"

namespace xlfs {

// Counts the changes in the log after a peer's cursor. It remembers how far it has counted, so
// frequent calls of describe() do not read the backlog again. Thread-safe.
class LogTally {
 public:
  LogTally(LocalStore& store, BatchId cursor) : store_(store), cursor_(cursor), counted_(cursor) {}

  // `passed` holds the batches between the old cursor and the new.
  void advance(std::span<const CommittedBatch> passed, BatchId cursor);
  void restart_at(BatchId cursor);
  // Adds the changes to what `status` shows as owed. False if the log could not be read.
  bool describe(PeerStatus& status);

 private:
  struct Commit {
    BatchId batch;
    Timestamp at;
  };

  // False if the log could not be read.
  bool find_oldest();

  LocalStore& store_;
  std::mutex mutex_;
  BatchId cursor_;
  BatchId counted_;
  // The counted changes by bucket. A bucket with none has no entry.
  std::map<std::string, Tally, std::less<>> unread_;
  // The oldest batch with such a change. It is out of date once the cursor has passed it.
  std::optional<Commit> oldest_;
};

}  // namespace xlfs
