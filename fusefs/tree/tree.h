#pragma once

#include <array>
#include <unordered_map>
#include <unordered_set>

#include "engine/base/thread_pool.h"
#include "fusefs/cache/inode_index.h"
#include "fusefs/tree/node.h"
#include "fusefs/tree/stored_entry.h"
#include "fusefs/tree/tree_lock.h"

namespace xlfs {

// The nodes in memory, laid over the store.
//
// A directory's entries are its children in memory, plus whatever the store has below the
// directory's stored path that no node claims. An unsettled node claims its stored paths, which
// hides the names that it has given up. A renamed directory goes on reading from its old path. So a
// rename or a removal changes only memory, however much lies below.
//
// If the store does not report changes, each lookup of a settled node reads the node again, and has
// the reconciler compare the two.
//
// Every call needs the tree's lock (TreeLock). A node stays in memory while a NodePtr holds it.
class Tree {
 public:
  using Paths = std::set<std::string, std::less<>>;
  using Claims = std::map<std::string, Node*, std::less<>>;

  using Reconciler =
      std::function<void(const Node& directory, std::string_view segment, const StoredEntries&)>;

  Tree(const Backing& backing, DefaultOwner defaults, InodeIndex* index);
  ~Tree();

  TreeMutex& mutex() { return mutex_; }
  const NodePtr& top() const { return top_; }
  const EntryReader& reader() const { return reader_; }
  const StoreTraits& traits() const { return traits_; }
  // Runs a small read of the store without the lock.
  template <typename Read>
  auto read_unlocked(TreeLock& lock, Read read) const {
    return traits_.announces_waits ? lock.unlocked_briefly(read) : lock.unlocked(read);
  }
  // Whether the store may have changed a node without the mount's knowing.
  bool may_be_outdated(const Node& node) const {
    return !traits_.reports_changes && !node.unsettled;
  }
  // Compares a node that may be outdated with what the store has now, which may displace the node.
  Result<void> revalidate(TreeLock& lock, const Node& node);
  void set_reconciler(Reconciler reconciler) { reconcile_ = std::move(reconciler); }

  size_t size() const { return nodes_.size(); }
  void reserve(size_t nodes) { nodes_.reserve(nodes); }
  // Null if the node is not in memory.
  NodePtr node(NodeId id) const;
  std::vector<NodePtr> nodes_of(InodeNumber inode) const;
  // Makes a node without a name. If `id` is not given, one is chosen.
  NodePtr make(InodeNumber inode, Attributes attributes, std::optional<NodeId> id = {});
  // Changes the inode number, but not the id.
  void renumber(Node& node, InodeNumber inode);
  void link(const NodePtr& node, Link link);
  Link unlink(Node& node, const Node& parent, std::string_view name);
  // As link() and unlink(), for a program's own change. They keep the count of subdirectories.
  void attach(const NodePtr& node, const NodePtr& parent, std::string_view name);
  void detach(Node& node, Node& parent, std::string_view name);

  // Where a live directory, or one name of a node, belongs in the store.
  std::string path_of(const Node& directory) const;
  std::string path_of(const Node& node, const Link& link) const;
  // Where one of a node's names belongs in the store. Empty if it has no name, and will get none.
  std::string any_path_of(const Node& node) const;
  // Where all names of a node belong, in order.
  std::vector<std::string> paths_of(const Node& node) const;

  // Unsettled nodes claim their stored paths. So do hard-linked ones, so that all the names of a
  // file lead to one node.
  const Claims& claims() const { return claims_; }
  Node* claimant(std::string_view path) const;
  // Call drop_claims() before, and make_claims() after, any change to a node's `stored` or to
  // whether the node is unsettled.
  void drop_claims(Node& node);
  void make_claims(Node& node);
  // The store has moved everything below the directory `from`. Gives the nodes that were there.
  std::vector<NodePtr> note_moved(std::string_view from, std::string_view to);
  // Hides the paths that a batch is writing, until their nodes know that they are stored there.
  void set_incoming(Paths paths) { incoming_ = std::move(paths); }
  // Whether a batch is writing `path` or a directory above it, or with `is_prefix` below it.
  bool is_incoming(std::string_view path, bool is_prefix) const;
  // Makes the reads of `path` and the directories above it outdated, whether cached or in progress.
  void note_store_change(std::string_view path);
  // A number, never 0, that differs after any change to what the store has below a directory.
  uint64_t changes_below(const TreeLock& lock, const Node& directory);
  // Makes the reads of all hard-linked files outdated. A change to a link record may give any file
  // a hard link, so that makes the reads of all files outdated.
  void note_foreign_change(bool is_of_link_record) {
    ++foreign_changes_;
    if (is_of_link_record) last_link_change_ = foreign_changes_;
  }

  // Null if there is no such entry.
  Result<NodePtr> find(TreeLock& lock, const NodePtr& directory, std::string_view name);
  // The node that has this store path now, or null.
  Result<NodePtr> find_path(TreeLock& lock, std::string_view path);
  // The segments of a directory's entries, sorted. Some segments may turn out to have no entry.
  Result<std::vector<std::string>> segments(TreeLock& lock, const NodePtr& directory);

  struct Entry {
    std::string name;
    NodePtr node;
  };
  struct Entries {
    Entry directory;
    Entry file;
  };
  Result<Entries> entries_at(TreeLock& lock, const NodePtr& directory, std::string_view segment);
  // Reads the first kMaxReadAhead of these segments together, so that entries_at() has their
  // answers at hand. Fails only in an outage.
  static constexpr size_t kMaxReadAhead = 64;
  Result<void> read_ahead(TreeLock& lock, const Node& directory,
                          std::span<const std::string> segments);
  // Brings all entries of a directory into memory, for as long as the result is kept.
  Result<std::vector<NodePtr>> load_all(TreeLock& lock, const NodePtr& directory);
  Entries entries_in_memory(const Node& directory, std::string_view segment) const;
  // What the store has at that segment at the moment of return, whether or not a node claims it.
  // Given `trusts_claims`, the other names of a file that a node claims may be left out.
  Result<StoredEntries> read_stored(TreeLock& lock, const Node& directory, std::string_view segment,
                                    bool trusts_claims = false);
  // The entry's attributes. An object without POSIX metadata inherits some from its directory.
  Attributes shown_attributes(const StoredEntry& entry, const Node& directory) const;
  // Makes a node, still without a name, for a stored entry.
  NodePtr load(StoredEntry entry, const Node& directory);

 private:
  // A cached result of read_stored(), with which an operation can repeat its lookups without I/O.
  struct RecentRead {
    std::string path;
    uint64_t changes = 0;
    uint64_t foreign_changes = 0;
    uint64_t scope = 0;
    // The file's other names were not looked up, since a node in memory has them.
    bool lacks_links = false;
    StoredEntries entries;
  };

  // A cached read holds for all calls if the store reports changes, and otherwise for only one
  // call.
  uint64_t scope_of(const TreeLock& lock) const {
    return traits_.reports_changes ? 0 : lock.call();
  }
  void evict(Node* node);
  void drop_alias(const Node& node);
  uint64_t& changes_of(std::string_view path);
  // Most buckets have no link records, and knowing that saves each lookup a read.
  bool may_have_links(TreeLock& lock, const Node& directory);
  RecentRead begin_read(const TreeLock& lock, std::string path, bool trusts_claims);
  bool is_current(const RecentRead& read);
  const RecentRead* recall(const TreeLock& lock, std::string_view path);
  void remember(RecentRead read);
  bool needs_read(const Entries& in_memory) const;
  bool is_hidden(const std::string& path) const;
  NodePtr node_with_other_name(const StoredEntry& entry) const;
  NodePtr adopt(const NodePtr& directory, std::string_view segment, StoredEntry entry);

  TreeMutex mutex_;
  const StoreTraits& traits_;
  DefaultOwner defaults_;
  EntryReader reader_;
  ThreadPool read_pool_;
  Reconciler reconcile_;
  InodeIndex* index_;
  std::unordered_map<NodeId, Node*> nodes_;
  // The nodes whose id is not their inode number.
  std::unordered_multimap<InodeNumber, Node*> aliases_;
  Claims claims_;
  Paths incoming_;
  // Counts the changes at or below the paths that hash to each slot.
  std::array<uint64_t, 4096> changes_{};
  std::array<RecentRead, 4 * kMaxReadAhead> recent_reads_;
  // The hashes of the paths in recent_reads_, which are quicker to search.
  std::array<size_t, 4 * kMaxReadAhead> recent_hashes_{};
  size_t next_read_ = 0;
  // By bucket: the count of changes to its link records when it was last found to have none.
  std::map<std::string, uint64_t, std::less<>> found_without_links_;
  std::set<std::string, std::less<>> found_with_links_;
  uint64_t foreign_changes_ = 0;
  uint64_t last_link_change_ = 0;
  NodePtr top_;
};

}  // namespace xlfs
