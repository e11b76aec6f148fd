#pragma once

#include <unordered_map>

#include "fusefs/journal/journal.h"
#include "fusefs/tree/tree.h"

namespace xlfs {

// The set of unsettled nodes. Whoever changes a node tells the overlay afterwards, and the overlay
// tells the journal. Every call needs the tree's lock.
class Overlay {
 public:
  enum class Change {
    // Only the names have changed, so only the new names need a version.
    kNames,
    // Only a directory's times have changed, because one of its entries has.
    kTimes,
    kAttributes,
    kBytes,
  };

  // `buffer_meter` must outlive every node.
  Overlay(Tree& tree, Journal& journal, std::atomic<uint64_t>& buffer_meter)
      : tree_(tree), journal_(journal), buffered_bytes_(buffer_meter) {}

  Tick tick() const { return tick_; }
  Tick next_tick() { return ++tick_; }

  // Journals the node as it now is. A node with no name left, here or in the store, is forgotten.
  void changed(const NodePtr& node, Change change, Timestamp now);
  // As changed(), for a file that had a name and has just got another. It does not journal the
  // other names again.
  void linked(const NodePtr& node, Timestamp now);
  // Journals a change to the bytes in `range`, or to the size if `range` is empty. Sets the times.
  void written(const NodePtr& node, ByteRange range, Timestamp now, bool streaming = false);
  // Keeps later cuts from leaving the node out as a scratch file.
  void mark_lasting(Node& node);
  // Marks `node` as moving with a renamed directory, with changes as old as the directory's.
  void carry(const NodePtr& node, const Unsettled& directory);
  // Adds a node that the journal already has, during recovery.
  void restore(const NodePtr& node, Change change, Blur changed);
  // Notes that the store now has the node at `paths`, as it was at `tick` and time `at`. The node's
  // claims must have been dropped.
  void settled(const NodePtr& node, const std::vector<std::string>& paths, Tick tick, Timestamp at);
  void park(Node& node);
  // Notes that the node's batch has failed. `frozen` is the node's state when the batch took it.
  void abandon(const NodePtr& node, const Unsettled& frozen);
  // Writes a node to kept memory again, if it is there. For a change that is not journalled.
  void keep(Node& node) {
    if (node.kept) journal_.keep(node);
  }
  // Call this when an open file has lost its last name, or has none yet. `base` is as in Orphan.
  void orphan(Node& node, Orphan orphan);
  // Call this when some of a file's bytes have moved to other parts.
  void restaged(const Node& node) { journal_.note_staged(node); }
  std::vector<NodePtr> orphans();

  // Call this after a handle of the file was closed.
  void closed(Node& node);
  // Lets go of a node's bytes if nothing needs them.
  static void release_bytes(Node& node);

  using Filter = std::function<bool(const Node&)>;
  // The nodes that match, the oldest change first. An empty filter takes all.
  std::vector<NodePtr> nodes(const Filter& wanted = {}) const;
  bool any(const Filter& matches) const;
  // Includes the files that are open but have no name, and so never settle.
  std::vector<NodePtr> files_with_buffers();
  std::optional<Timestamp> oldest_change() const;
  // For each parked node that is in no batch, the store paths at which the store is behind, and
  // since when.
  Gaps parked_paths() const;
  size_t parked_count() const { return parked_count_; }

  // Keeps the lifetimes of files that were made and removed without ever settling, for the
  // timeline.
  void note_vanished(Blur life);
  const std::vector<Blur>& vanished() const { return vanished_; }
  std::vector<Blur> take_vanished() { return std::exchange(vanished_, {}); }

  // Notes that settling `node`, which must be unsettled, will add this much to `bucket`.
  void set_growth(Node& node, const std::string& bucket, uint64_t bytes);
  // How much all other nodes will add to `bucket`.
  uint64_t growth_besides(const Node& node, const std::string& bucket) const;
  size_t size() const { return nodes_.size(); }
  // buffered_bytes() counts all buffers, and bytes_to_store() estimates what settling will write.
  std::atomic<uint64_t>& buffer_meter() { return buffered_bytes_; }
  uint64_t buffered_bytes() const { return buffered_bytes_; }
  uint64_t bytes_to_store() const { return buffered_bytes_ + rewrite_bytes_; }

 private:
  // Notes a change to the node. Gives true if the node was settled until now.
  bool mark(const NodePtr& node, Change change, Timestamp now);
  void charge_rewrite(Node& node, ByteRange range);
  void clear_rewrite(Unsettled& unsettled);
  void forget(Node& node);
  void unpark(Unsettled& unsettled);

  Tree& tree_;
  Journal& journal_;
  std::atomic<uint64_t>& buffered_bytes_;
  // Recovered bytes have the first tick.
  Tick tick_ = 1;
  uint64_t rewrite_bytes_ = 0;
  size_t parked_count_ = 0;
  std::vector<Blur> vanished_;
  std::map<std::string, uint64_t> growth_;
  std::unordered_map<Node*, NodePtr> nodes_;
};

}  // namespace xlfs
