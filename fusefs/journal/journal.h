#pragma once

#include <deque>

#include "fusefs/journal/file_parts.h"
#include "fusefs/journal/journal_entry.h"
#include "fusefs/journal/kept_bytes.h"
#include "fusefs/tree/tree_lock.h"

namespace xlfs {

// The words of a kept block that holds a record.
enum RecordWord : size_t { kSequenceWord, kEndsWritesWord };

// Writes the mount's changes to a log, in one order. Every call needs the tree's lock.
//
// A call changes nodes in memory and tells the Overlay, which adds entries here. The entries gather
// in one record until end_record(), which must come before the lock is released. A crash keeps all
// of a record or none of it, and never a record without those before it. Long sequential writes go
// into staged parts (stream.h), which the records only name. Compaction starts a new epoch, in
// which the unsettled nodes are described again, and drops the older records. After a crash,
// recovery.h rebuilds the overlay from the records.
//
// What is not yet published is in kept memory, so that it outlives the serving process. So are the
// nodes that the kernel knows, and the bytes of orphans.
class Journal {
 public:
  Journal(const Backing& backing, std::unique_ptr<RecordLog> log, KeptMemory& memory);
  ~Journal();

  // Describes a node, and any directory above it that this epoch has not described.
  void add_node(Node& node);
  // The same for an unsettled node whose blur began before any entry that the journal has of it.
  void add_node_with_blur(Node& node);
  // The same for a file whose only change since it was last described is its newest name.
  void add_link(Node& node);
  // Describes a node again, if replay would otherwise take it as it was last described.
  void update(Node& node) {
    if (node.unsettled || node.journal_epoch == epoch_) add_node(node);
  }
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
  // The same for the record that makes the change which this thread's call asks for.
  void end_record_of_call();

  KeptMemory& memory() { return memory_; }
  // Writes a node to kept memory: now, or when the record is ended.
  void keep(Node& node);
  void keep_later(NodePtr node) { to_keep_.push_back(std::move(node)); }
  // Notes in kept memory that the next record tells of a change to the node.
  void note_changing(const Node& node) const;
  KeptBytes& orphans() { return orphans_; }
  // Call this when an orphan gets a name. Its kept bytes go once a record has them.
  void note_named(NodeId orphan) { named_.push_back(orphan); }
  // Call this when buffers of the file have been staged.
  void note_staged(const Node& node);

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
  // Counts a recovered record toward this epoch.
  void count(std::string_view record) { epoch_bytes_ += record.size(); }
  uint64_t epoch_bytes() const { return epoch_bytes_; }
  bool holds_parts() const { return !parts_.empty(); }

 private:
  struct NamedPart {
    Sequence record;
    PartPtr part;
  };

  // `ends_writes` says that the record has all the writes that were put off.
  void append(std::string_view record, bool ends_writes);
  void add_later_writes();
  void note_published(Sequence last);
  Result<void> flush_parts(TreeLock& lock);
  void add_extents(NodeId id, const std::vector<Extent>& extents);

  const Backing& backing_;
  std::unique_ptr<RecordLog> log_;
  KeptMemory& memory_;
  // Oldest first.
  std::deque<KeptBlock> unpublished_;
  KeptBytes streamed_{memory_, Kept::kStreamedBytes};
  KeptBytes orphans_{memory_, Kept::kOrphanBytes};
  std::vector<NodePtr> to_keep_;
  std::vector<NodeId> named_;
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
