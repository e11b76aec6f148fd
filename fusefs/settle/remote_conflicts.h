#pragma once

#include <list>

#include "engine/api/shared_store.h"
#include "fusefs/settle/batch_builder.h"
#include "fusefs/settle/conflict_log.h"
#include "fusefs/settle/foreign_changes.h"

namespace xlfs {

// Sorts out a batch that a shared store refused, or took only in part: finds the versions that did
// arrive, and the files that another host changed first. The bytes of a write that lost are kept
// under another name.
//
// Every call needs the tree's lock and the settler's turn.
class RemoteConflicts {
 public:
  RemoteConflicts(SharedStore& store, const Backing& backing, Tree& tree, Overlay& overlay,
                  Journal& journal, ForeignChanges& foreign, ConflictLog& conflicts,
                  const Clock& clock)
      : store_(store),
        backing_(backing),
        tree_(tree),
        overlay_(overlay),
        journal_(journal),
        foreign_(foreign),
        conflicts_(conflicts),
        clock_(clock) {}

  // Notes a batch whose outcome is unknown. It must stay the journal's last until resolve()
  // succeeds.
  void doubt(Attempt attempt);
  bool is_in_doubt() const { return doubted_.has_value(); }
  // Finds out what became of that batch. Gives true if it removed a possible cause of the failure.
  Result<bool> resolve(TreeLock& lock);

  // Call this for each node of a batch that succeeded. It schedules the removal of a moved file's
  // old key.
  void note_stored(const Node& node, const FrozenNode& frozen);
  // Copies a file's stored bytes into staged parts, so that another file can have its key.
  Result<void> release_stored_key(TreeLock& lock, const NodePtr& node);

 private:
  using Version = std::shared_ptr<const OpenVersion>;
  // The version that the server has at each path, or null if it has none.
  using Versions = std::map<std::string, Version, std::less<>>;

  // What had not arrived of a failed batch. A store may still be working on its requests.
  struct GivenUp {
    Attempt attempt;
    // Its nodes that have not been stored since.
    std::set<NodeId> nodes;
  };

  Result<Versions> ask_server(TreeLock& lock, const std::set<std::string>& paths);
  // Gives a stored key to a nameless node, which will delete it.
  void leave_behind(StoredName name, const Unsettled& changes);
  void take_directory(const NodePtr& node, const std::string& path);
  // Takes what has arrived out of the batch. Gives true if there was any.
  bool take_arrivals(GivenUp& batch, const Versions& versions);
  // `paths` are all that the batch gave the node, and `version` is at one of them.
  void take_arrived(const NodePtr& node, const std::vector<std::string>& paths,
                    const OpenVersion& version);
  // For a file with several names: gives up those that another host has replaced or removed, if
  // any other still has the version that the file builds on. Gives true if it changed anything.
  bool drop_lost_names(const NodePtr& node, const Versions& versions);
  void take_new_names(Node& node, const std::string& path, const OpenVersion& base);
  // These deal with another host's change to the version that a node builds on, and to the key that
  // it moves to. Both give true if they changed anything.
  Result<bool> check_base(TreeLock& lock, const NodePtr& node, const Versions& versions);
  bool check_target(const NodePtr& node, const std::string& path, const Versions& versions);
  void yield_to_other_host(const NodePtr& node, const Version& current);
  // Stages the bytes that a file still takes from its stored version. Gives true if some of those
  // were gone, and are now a hole.
  Result<bool> copy_stored_bytes(TreeLock& lock, const NodePtr& node, bool may_be_gone);
  std::optional<Link> link_at(const Node& node, std::string_view path) const;
  void drop_stored(const NodePtr& node);
  void drop_stored_name(const NodePtr& node, const std::string& path);
  void set_stored(const NodePtr& node, std::vector<StoredName> names);
  void move_aside(const NodePtr& node, const Link& old, bool is_partial);

  SharedStore& store_;
  const Backing& backing_;
  Tree& tree_;
  Overlay& overlay_;
  Journal& journal_;
  ForeignChanges& foreign_;
  ConflictLog& conflicts_;
  const Clock& clock_;

  std::optional<Attempt> doubted_;
  // The latest few, oldest first.
  std::list<GivenUp> given_up_;
};

}  // namespace xlfs
