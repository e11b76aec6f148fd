#pragma once

#include <deque>

#include "fusefs/journal/journal_entry.h"
#include "fusefs/journal/part_layout.h"
#include "fusefs/tree/tree_lock.h"

namespace xlfs {

// The mount's changes in one order. Entries gather in a record until it is sealed, which must
// happen before the lock is let go. Every call needs the tree's lock.
class Journal {
 public:
  Journal(const Backing& backing, std::unique_ptr<RecordLog> log);
  ~Journal();

  // Describes a node, and any directory above it that this epoch has not described.
  void add_node(Node& node);
  // Does nothing unless the store is shared.
  void add_etag(const Node& node);
  // Gives the source of all of a node's bytes.
  void add_content(const Node& node);
  void add_write(const Node& node, ByteRange range);
  // As add_write(), but left until another record is sealed. By then most of a long write has been
  // staged, and is journalled by reference.
  void add_write_later(const NodePtr& node, ByteRange range);
  void add(const JournalEntry& entry);
  // Gives the sequence of the last record.
  Sequence end_record();

  // These seal, and make all so far survive kill -9, or power loss.
  Result<void> publish(TreeLock& lock);
  Result<void> flush(TreeLock& lock);
  // Publishes if much has gathered in memory.
  Result<void> keep_up(TreeLock& lock);
  // Whether the last of those failed.
  bool failing() const { return failing_; }

  // Starts a new epoch with `unsettled` described in full, and gives up all earlier records.
  Result<void> compact(TreeLock& lock, const std::vector<NodePtr>& unsettled);
  // Keeps a recovered part until then. The next flush vouches for it.
  void hold(PartPtr part) { parts_.push_back({last_, std::move(part)}); }
  uint64_t epoch_bytes() const { return epoch_bytes_; }
  bool holds_parts() const { return !parts_.empty(); }

 private:
  struct NamedPart {
    Sequence record;
    PartPtr part;
  };

  Result<void> flush_parts(TreeLock& lock);
  void add_extents(NodeId id, const std::vector<Extent>& extents);

  const Backing& backing_;
  std::unique_ptr<RecordLog> log_;
  Encoder record_;
  std::map<NodePtr, ByteRange> later_;
  // The staged parts that records name, oldest first.
  std::deque<NamedPart> parts_;
  Sequence last_ = 0;
  Sequence flushed_ = 0;
  Sequence parts_flushed_ = 0;
  uint64_t epoch_ = 1;
  uint64_t epoch_bytes_ = 0;
  uint64_t unpublished_bytes_ = 0;
  bool failing_ = false;
};

}  // namespace xlfs
