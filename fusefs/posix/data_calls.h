#pragma once

#include "fusefs/posix/name_calls.h"
#include "fusefs/posix/open_ahead.h"
#include "fusefs/settle/cut_queue.h"

namespace xlfs {

enum class Allocation { kExtend, kKeepSize, kZero, kZeroKeepSize };

// The calls that open, read, write and sync files. Thread-safe.
class DataCalls {
 public:
  DataCalls(const Backing& backing, Tree& tree, Overlay& overlay, Journal& journal,
            Settler& settler, MountFence& fence, ForeignChanges& foreign, HeldFiles& held_files,
            CutQueue& cut_queue, KernelNodes& nodes, HistoryDirectory& history, NameCalls& names,
            Admission& admission, const VolumeOptions& options, const Clock& clock)
      : backing_(backing),
        tree_(tree),
        overlay_(overlay),
        journal_(journal),
        settler_(settler),
        fence_(fence),
        foreign_(foreign),
        held_files_(held_files),
        cut_queue_(cut_queue),
        nodes_(nodes),
        history_(history),
        names_(names),
        admission_(admission),
        options_(options),
        clock_(clock) {}

  // The calls between open() and release() need the file open.
  Result<void> open(NodeId id, bool for_writing, bool write_only = false);
  // Reads up to the size of `out`, which holds those pieces of the result that had to be copied.
  Result<ReadPieces> read(NodeId id, uint64_t offset, std::span<char> out);
  // If the write succeeds, `accepted` is called as soon as that is certain, so that the program can
  // go on while its bytes are coded. It may be empty.
  Result<void> write(NodeId id, uint64_t offset, std::string_view bytes,
                     const std::function<void()>& accepted = {});
  Result<void> allocate(NodeId id, uint64_t offset, uint64_t length, Allocation how);
  // May copy less than was asked.
  Result<uint64_t> copy_range(NodeId from, uint64_t from_offset, NodeId to, uint64_t to_offset,
                              uint64_t length);
  Result<uint64_t> seek(NodeId id, uint64_t offset, bool to_hole);
  // Serves close(), by publishing the journal.
  Result<void> flush(NodeId id);
  // This may return before the peers have confirmed. `done` is called once, on any thread, and
  // `cancelled` is polled until then.
  void fsync(NodeId id, std::function<bool()> cancelled, std::function<void(Result<void>)> done);
  // The same, but waits for the outcome.
  Result<void> fsync(NodeId id);
  void release(NodeId id, bool for_writing);
  Result<std::string> read_link(NodeId id);

  // Truncates or extends a file, which need not be open. Needs the tree's lock.
  Result<void> resize(TreeLock& lock, const NodePtr& node, uint64_t size_bytes);

  // Loads a file's bytes and counts a handle, but not a writer. Needs the tree's lock.
  Result<void> add_handle(TreeLock& lock, Node& node, bool for_writing = false);

 private:
  class Feeder;
  class OpenFile;

  Result<NodePtr> open_node(NodeId id) const;
  std::shared_ptr<const OpenVersion> open_known(const StoredName& name) const;
  Result<void> open_damaged(TreeLock& lock, Node& node, bool for_writing);
  // Has the store mend those bytes of an open file, and makes the file use them. False if it
  // cannot.
  bool mend(TreeLock& lock, Node& node, uint64_t offset, uint64_t size_bytes);
  void drop_handle(Node& node);
  // `bytes` is the space that the change needs, and `filled` the range that will hold new data.
  Result<void> begin_write(TreeLock& lock, const NodePtr& node, uint64_t size_bytes, uint64_t bytes,
                           ByteRange filled = {});
  std::shared_ptr<Buffer> buffer_for(TreeLock& lock, const Node& node, uint64_t offset,
                                     std::string_view bytes);
  Result<void> write(TreeLock& lock, const NodePtr& node, uint64_t offset,
                     std::shared_ptr<Buffer> bytes);
  void catch_up(TreeLock& lock, Node& node);
  void feed(TreeLock& lock, Node& node, bool to_end);
  Result<void> take_stored_bytes(TreeLock& lock, const NodePtr& node, ByteRange overwritten);
  // Does the local part of an fsync, and gives what the peers must still confirm, if anything.
  Result<std::optional<CutWait>> sync_here(TreeLock& lock, const NodePtr& node);
  Result<void> settle_now(TreeLock& lock, const NodePtr& node);
  Result<void> put(TreeLock& lock, const NodePtr& node, Extent extent);

  const Backing& backing_;
  Tree& tree_;
  Overlay& overlay_;
  Journal& journal_;
  Settler& settler_;
  MountFence& fence_;
  ForeignChanges& foreign_;
  HeldFiles& held_files_;
  CutQueue& cut_queue_;
  KernelNodes& nodes_;
  HistoryDirectory& history_;
  NameCalls& names_;
  Admission& admission_;
  const VolumeOptions& options_;
  const Clock& clock_;
  ObjectStore& store_ = backing_.store();
  // How many places of a Feeder are taken. Guarded by the tree's lock.
  int feeders_ = 0;
  std::condition_variable feeder_left_;
  // A shared store is asked again at each open, so opening ahead would gain nothing there.
  OpenAhead open_ahead_{options_.timers ? backing_.history() : nullptr};
};

}  // namespace xlfs
