#pragma once

#include <deque>

#include "fusefs/journal/file_parts.h"
#include "fusefs/journal/journal_entry.h"
#include "fusefs/tree/tree_lock.h"

namespace xlfs {

// Writes the mount's changes to a log, in one order. Every call needs the tree's lock.
//
// A call changes nodes in memory and tells the Overlay, which adds entries here. The entries gather
// in one record until end_record(), which must come before the lock is released. A crash keeps all
// of a record or none of it, and never a record without those before it. Long sequential writes go
// into staged parts (stream.h), which the records only name. Compaction starts a new epoch, in
// which the unsettled nodes are described again, and drops the older records. After a crash,
// recovery.h rebuilds the overlay from the records.
class Journal {
 public:
  Journal(const Backing& backing, std::unique_ptr<RecordLog> log);
  ~Journal();

  // Describes a node, and any directory above it that this epoch has not described.
  void add_node(Node& node);
  // The same for an unsettled node whose blur began before any entry that the journal has of it.
  void add_node_with_blur(Node& node);
  // Records the ETag of a file's stored version. Does nothing unless the store is shared.
  void add_etag(const Node& node);
  // Records where all of a node's bytes come from.
  void add_content(const Node& node);
  void add_write(const Node& node, ByteRange range);
  // As add_write(), but put off until the next end_record(). By then most of a long write has been
  // staged, and is journalled by reference.
  void add_write_later(const NodePtr& node, ByteRange range);
  void add(const JournalEntry& entry);
  // Appends the gathered entries to the log as one record. Gives the sequence of the last record.
  Sequence end_record();

  // Both end the record. publish() makes all records survive kill -9, and flush() power loss too.
  Result<void> publish(TreeLock& lock);
  Result<void> flush(TreeLock& lock);
  bool is_flushed(Sequence last) const { return last <= flushed_ && !failing_; }
  // Publishes the records if many bytes of them have gathered in memory.
  Result<void> keep_up(TreeLock& lock);
  // Whether the last publish or flush failed.
  bool failing() const { return failing_; }

  // Starts a new epoch with `unsettled` described in full, and gives up all earlier records.
  Result<void> compact(TreeLock& lock, const std::vector<NodePtr>& unsettled);
  // Keeps a recovered part alive until the next compaction. The next flush records it as durable.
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
