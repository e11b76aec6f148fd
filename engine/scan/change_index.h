#pragma once

#include <mutex>

#include "engine/store/local_store.h"

namespace xlfs {

// Remembers which keys changed when, so that two states of the store can be compared without a
// walk. Thread-safe.
//
// It condenses the change log into *segments*, which are objects in the system bucket. A segment
// lists a few thousand keys once each, with the first and last time that they changed. So a file
// that is rewritten every second takes no more room than one that changed once.
class ChangeIndex {
 public:
  // Which changes are wanted. A change matters if it passes the lower bound for its kind of writer,
  // and both upper bounds.
  struct Range {
    // This site's own changes: those after this batch, which is from that time. Without a batch,
    // those that were committed after that time.
    std::optional<BatchId> own_after_batch;
    Timestamp own_after;
    // The changes from peers that were committed after this time.
    Timestamp received_after;
    BatchId until_batch{UINT64_MAX};
    Timestamp stamped_until = Timestamp::max();
  };

  // Keeps the log from where the last run stopped, so make it before anything releases the log.
  ChangeIndex(LocalStore& store, const Clock& clock);

  // Begins to index, unless it is doing so already.
  Result<void> start();

  // Condenses the log so far, and forgets the changes that were committed before `keep_from`.
  Result<void> condense(Timestamp keep_from);

  // The sorted "BUCKET/KEY" of every key that starts with `prefix` and changed in that range, and
  // of some more. A bucket whose settings changed is given as "BUCKET/". Gives nothing if the index
  // does not reach that far back, or has been damaged.
  std::optional<std::vector<std::string>> changed(const Range& range, std::string_view prefix);

  // The first and last changes of one key, or of all keys of a segment.
  struct Touches {
    BatchId first_batch{UINT64_MAX};
    Timestamp first_stamp = Timestamp::max();
    BatchId last_own_batch{};
    Timestamp last_own_at;
    Timestamp last_received_at;
  };
  using Segment = std::map<std::string, Touches, std::less<>>;
  static Result<Segment> decode_segment(std::string_view bytes);

 private:
  struct Head {
    // The log has been condensed up to this batch.
    BatchId position{};
    // The last changes of each kind that the index does not have.
    Touches lacks;
  };

  // All of these need the mutex.
  Result<void> restart();
  Result<void> save(const Head& head, Batch batch);
  // The segments' names, oldest first, each with the sum of its keys.
  Result<std::vector<std::pair<std::string, Touches>>> segments();
  Result<Segment> read_segment(const std::string& name);
  Result<void> condense_log();
  Result<std::vector<std::string>> search(const Range& range, std::string_view prefix);

  LocalStore& store_;
  const Clock& clock_;
  std::mutex mutex_;
  // Absent until the index has been started.
  std::optional<Head> head_;
};

}  // namespace xlfs
