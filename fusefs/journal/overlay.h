#pragma once

#include <unordered_map>

#include "fusefs/journal/journal.h"
#include "fusefs/tree/tree.h"

namespace xlfs {

// The unsettled nodes. Whoever changes a node tells it afterwards, and it tells the journal. Every
// call needs the tree's lock.
class Overlay {
 public:
  enum class Change {
    // Only the names that are new need a version.
    kNames,
    // Only a directory's times, because one of its entries has changed.
    kTimes,
    kAttributes,
    kBytes,
  };

  // `buffer_meter` must outlive every node.
  Overlay(Tree& tree, Journal& journal, std::atomic<uint64_t>& buffer_meter)
      : tree_(tree), journal_(journal), buffered_bytes_(buffer_meter) {}

  Tick tick() const { return tick_; }
  Tick next_tick() { return ++tick_; }

  // Journals the node as it now is. One with no name left, here or in the store, is forgotten.
  void changed(const NodePtr& node, Change change, Timestamp now);
  // For a change to the bytes in `range`, or with an empty one to the size. Sets the times.
  void written(const NodePtr& node, ByteRange range, Timestamp now, bool streaming = false);
  // Keeps later cuts from leaving the node out as a scratch file.
  void mark_lasting(Node& node);
  // Makes `node` as unsettled as the renamed directory that it moves with.
  void carry(const NodePtr& node, const Unsettled& directory);
  // Takes in a node that the journal already has.
  void restore(const NodePtr& node, Change change, Blur changed);
  // The store now has the node at `paths`, as it was at `tick` and time `at`. Its claims must have
  // been dropped.
  void settled(const NodePtr& node, const std::vector<std::string>& paths, Tick tick, Timestamp at);
  void park(Node& node);
  // The batch that the node was in has failed.
  void abandon(const NodePtr& node, const Unsettled& frozen);
  // A handle was closed.
  void closed(Node& node);
  // Lets go of a node's bytes if nothing needs them.
  static void release_bytes(Node& node);

  using Filter = std::function<bool(const Node&)>;
  // Oldest change first. An empty filter takes all.
  std::vector<NodePtr> nodes(const Filter& wanted = {}) const;
  bool any(const Filter& matches) const;
  // With those that are open but have no name, and so never settle.
  std::vector<NodePtr> files_with_buffers();
  std::optional<Timestamp> oldest_change() const;
  // For each parked node that is in no batch, the store paths at which the store is behind, and
  // since when.
  Gaps parked_paths() const;
  size_t parked_count() const { return parked_count_; }

  // The lives of files that were made and removed without ever settling.
  void note_vanished(Blur life);
  const std::vector<Blur>& vanished() const { return vanished_; }
  std::vector<Blur> take_vanished() { return std::exchange(vanished_, {}); }

  // Notes that settling `node`, which must be unsettled, will add this much to `bucket`.
  void set_growth(Node& node, const std::string& bucket, uint64_t bytes);
  // Of all nodes but this one.
  uint64_t growth_besides(const Node& node, const std::string& bucket) const;
  size_t size() const { return nodes_.size(); }
  // The bytes in all buffers, and an estimate of the space that settling will take.
  std::atomic<uint64_t>& buffer_meter() { return buffered_bytes_; }
  uint64_t buffered_bytes() const { return buffered_bytes_; }
  uint64_t bytes_to_store() const { return buffered_bytes_ + rewrite_bytes_; }

 private:
  // True if the node was settled until now.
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
  std::unordered_set<NodeId> nameless_;
};

}  // namespace xlfs
