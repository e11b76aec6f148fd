#pragma once

#include <deque>

#include "fusefs/settle/foreign_changes.h"
#include "fusefs/settle/volume_options.h"

namespace xlfs {

// Sorts out a batch that a shared store refused, or took only in part: finds the versions that did
// arrive, and the files that another host changed first. The bytes of a write that lost are kept
// under another name.
//
// Every call needs the tree's lock and the settler's turn.
class RemoteConflicts {
 public:
  RemoteConflicts(ObjectStore& store, Tree& tree, Overlay& overlay, Journal& journal,
                  ForeignChanges& foreign, const VolumeOptions& options, const Clock& clock,
                  const Logger& logger);

  // The journal must end with this batch until resolve() has succeeded.
  void doubt(Attempt attempt);
  bool is_in_doubt() const { return doubted_.has_value(); }
  // True if it found why the batch may have failed, and removed the cause.
  Result<bool> resolve(TreeLock& lock);

  // Gives a stored key to a nameless node, which will delete it.
  void leave_behind(StoredName name, const Unsettled& changes);
  // Copies a file's stored bytes into staged parts, so that another file can have its key.
  Result<void> set_free(TreeLock& lock, const NodePtr& node);

  // These need no turn, and serve any store.
  void report(std::string path, std::string copy_path, std::string outcome);
  uint64_t conflict_count() const { return conflict_count_; }
  const std::deque<WriteConflict>& recent_conflicts() const { return recent_conflicts_; }

 private:
  using Version = std::shared_ptr<const OpenVersion>;
  // What the server has at each path. Null for nothing.
  using Versions = std::map<std::string, Version, std::less<>>;

  Result<Versions> ask_server(TreeLock& lock, const std::set<std::string>& paths);
  void take_directory(const NodePtr& node, const std::string& path);
  void take_arrived(const NodePtr& node, const std::string& path, const OpenVersion& version);
  // These two are true if they changed anything.
  Result<bool> check_base(TreeLock& lock, const NodePtr& node, const Versions& versions);
  bool check_target(const NodePtr& node, const std::string& path, const Versions& versions);
  void give_up(const NodePtr& node, const Version& current);
  // True if some were gone, and are now a hole.
  Result<bool> copy_stored_bytes(TreeLock& lock, const NodePtr& node, bool may_be_gone);
  void drop_stored(const NodePtr& node);
  void move_aside(const NodePtr& node, bool is_partial);

  ObjectStore& store_;
  Tree& tree_;
  Overlay& overlay_;
  Journal& journal_;
  ForeignChanges& foreign_;
  SharedStore* const shared_;
  const Clock& clock_;
  const Logger& logger_;
  std::optional<Attempt> doubted_;
  uint64_t conflict_count_ = 0;
  std::deque<WriteConflict> recent_conflicts_;
};

// What a file that lost against another writer is called instead of `name`.
std::string conflict_name(std::string_view name, Timestamp now, bool is_partial = false);

}  // namespace xlfs
