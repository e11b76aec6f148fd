#pragma once

#include "fusefs/tree/node.h"
#include "fusefs/tree/tree_lock.h"

namespace xlfs {

// A run of sequential writes. Once it is long, its whole blocks go straight into staged parts
// instead of through the journal. Any other change to the file ends it.
struct Stream {
  uint64_t first = 0;
  uint64_t last = 0;
  bool is_long = false;
  // The part being written starts at `part_first`, and has been given the bytes before `fed`.
  uint64_t part_first = 0;
  uint64_t fed = 0;
  // What `last` was when a batch last took the file, if one has.
  std::optional<uint64_t> settled_at;
  std::unique_ptr<PartWriter> writer;
  // A thread is feeding the writer, without the tree's lock.
  bool is_busy = false;
  std::condition_variable progressed;
};

// Notes a write of [first, last). Gives true if the write belongs to a long run.
bool extend_stream(FileState& file, uint64_t first, uint64_t last);

// Call this when a batch takes the file. It ends a run that is too slow to fill a part between two
// batches, since each of those would store the unfinished part again.
void end_slow_stream(FileState& file);
// Whether feed_stream() has work that no other thread is doing.
bool has_block_to_feed(const Node& node);

// Stages the whole blocks of a long run, or with `to_end` all of it, and drops their buffers. A
// failure loses nothing: it ends the run, and leaves the bytes in memory.
Result<void> feed_stream(TreeLock& lock, const Backing& backing, Node& node,
                         const std::function<Tick()>& next_tick, bool to_end);

// Waits until no thread is feeding the file's run, or less than `backlog_bytes` is left to feed.
void wait_for_stream(TreeLock& lock, const Node& node, uint64_t backlog_bytes = 0);

}  // namespace xlfs
