#pragma once

#include <unordered_map>

#include "fusefs/journal/journal_entry.h"

namespace xlfs {

// Holds in kept memory the bytes of files that the journal does not have: those of long sequential
// writes, until the next record, and all those of orphans.
//
// For each file there are its writes that are still in buffers, and one *layout*, which says where
// its other bytes were at some moment. Applied in order, they give the file. Every call needs the
// tree's lock.
class KeptBytes {
 public:
  // `kind` is kStreamedBytes or kOrphanBytes.
  KeptBytes(KeptMemory& memory, Kept kind) : memory_(memory), kind_(kind) {}

  // Notes a change to the bytes in `range`, or to the size.
  void add(const Node& node, ByteRange range);
  // Call this when some of the file's buffers have been staged. Does nothing for another file.
  void restate(const Node& node);
  // Takes the whole file, in the place of what was known of it.
  void add_whole(const Node& node);
  void drop(NodeId id);
  void drop_all();
  std::vector<NodeId> files() const;

  // What one inherited block says. The entries refer to the block.
  struct Piece {
    NodeId id{};
    std::vector<JournalEntry> entries;
    // The file may yet get a name, and then its parts must be made durable.
    bool may_be_named = false;
  };
  static Result<Piece> read(const KeptBlock& block);

 private:
  struct Write {
    std::weak_ptr<const Buffer> buffer;
    std::shared_ptr<KeptBlock> block;
  };
  struct File {
    ByteRange range;
    std::vector<Write> writes;
    KeptBlock layout;
    // The layout's parts must stay on the drives.
    std::vector<PartPtr> parts;
    // When this many more bytes have been written, overwritten ones are let go.
    int64_t bytes_until_layout = 0;
  };

  void add_write(const Node& node, File& file, const Extent& extent);
  void add_layout(const Node& node, File& file);

  KeptMemory& memory_;
  const Kept kind_;
  std::unordered_map<NodeId, File> files_;
};

}  // namespace xlfs
