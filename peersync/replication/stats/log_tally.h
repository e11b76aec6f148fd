#pragma once

#include <mutex>

#include "engine/store/local_store.h"
#include "peersync/replication/wire/peer_status.h"

namespace xlfs {

// Counts the changes that lie past a cursor. It reads each batch of the log once, however often it
// is asked. Thread-safe.
class LogTally {
 public:
  LogTally(LocalStore& store, BatchId cursor) : store_(store), cursor_(cursor), counted_(cursor) {}

  // `passed` holds the batches between the old cursor and the new.
  void advance(std::span<const CommittedBatch> passed, BatchId cursor);
  void restart_at(BatchId cursor);
  // Adds to the counts. False if the log could not be read.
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
  // By bucket. None is empty.
  std::map<std::string, Tally, std::less<>> unread_;
  // The first that holds any of them, unless the cursor has passed it.
  std::optional<Commit> oldest_;
};

}  // namespace xlfs
