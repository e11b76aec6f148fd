#pragma once

#include <functional>
#include <list>

#include "engine/base/logger.h"
#include "fusefs/journal/overlay.h"
#include "fusefs/settle/batch_builder.h"
#include "fusefs/settle/held_files.h"
#include "fusefs/settle/remote_conflicts.h"
#include "fusefs/settle/settle_plan.h"
#include "fusefs/settle/site_moves.h"
#include "fusefs/settle/timeline_writer.h"

namespace xlfs {

// Moves unsettled nodes into the store. Every call needs the tree's lock, and may release it.
//
// The settler's callers take turns, so only one batch is in flight. For each
// batch, SettlePlan chooses the nodes, they are copied as FrozenNodes, and a BatchBuilder turns the
// copies into operations while programs go on changing the nodes. The journal is flushed before
// each commit, so the store is never ahead of it. A batch that leaves out nothing but parked
// changes is a cut. A batch that fails is halved until the node at fault is alone, and that node is
// parked.
class Settler {
 public:
  // Gives the unsettled nodes that a caller wants stored. It is asked again after each batch.
  using Selector = std::function<std::vector<NodePtr>()>;

  struct Request {
    std::optional<SteadyTime> deadline;
    // The call goes on until a batch is a cut.
    bool is_cut = false;
    // Nodes that failed recently are not tried again.
    bool is_routine = false;
    // The call succeeds even if some nodes are parked.
    bool skips_parked = false;
    // New files get a moment to be finished, so that no temporary name gets a version.
    bool is_patient = false;
  };

  // `remote_conflicts` is null unless the store is a shared one.
  Settler(const Backing& backing, Tree& tree, Overlay& overlay, Journal& journal,
          RemoteConflicts* remote_conflicts, HeldFiles& held_files, const VolumeOptions& options,
          const Clock& clock, const Logger& logger)
      : backing_(backing),
        tree_(tree),
        overlay_(overlay),
        journal_(journal),
        remote_conflicts_(remote_conflicts),
        held_files_(held_files),
        options_(options),
        clock_(clock),
        logger_(logger) {}

  // Returns when no selected node has a change from before the call. Nodes that fail do not hold
  // back the rest.
  Result<void> settle(TreeLock& lock, const Selector& select, const Request& request);
  Result<void> settle_all(TreeLock& lock, std::optional<SteadyTime> deadline = {});
  Result<void> settle_all_but_parked(TreeLock& lock, std::optional<SteadyTime> deadline = {});
  // Gives a cut that has every change from before the call, except for the parked ones. Concurrent
  // callers share one cut.
  Result<BatchId> cut(TreeLock& lock, std::optional<SteadyTime> deadline = {});
  // Makes a new cut, and calls `action` with its exceptions before anything else is settled. The
  // action runs on any thread, without the tree's lock. For one caller at a time.
  using CutAction = std::function<Result<void>(const Gaps& exceptions)>;
  Result<void> cut_then(TreeLock& lock, const CutAction& action);
  // Whether anyone can look at past states of the store. If so, each must be a state that existed.
  bool keeps_past() const;
  // The blurs of files that vanished before they settled, which the timeline does not have yet.
  std::vector<Blur> unrecorded_blurs() const;
  // Call these before making a file and before renaming a directory. They wait only while that
  // change would hold up a cut.
  void admit_new_file(TreeLock& lock);
  Result<void> admit_directory_move(TreeLock& lock);
  // For a settled file whose last writer has gone: replaces its checkpoint with a finished version.
  void finish_checkpoint(const NodePtr& node);
  // Moves a file's buffers into staged parts without making a version of it.
  Result<void> spill(TreeLock& lock, const NodePtr& node);
  Result<void> compact_journal(TreeLock& lock);
  // Returns when `node` is in no batch.
  Result<void> wait_for_batch(TreeLock& lock, const Node& node);

  // Whether it is not yet known which parts of the last batch, or move, the store took.
  bool has_unresolved_batch() const {
    return is_shared_ && (remote_conflicts_->is_in_doubt() || site_moves_.is_open());
  }
  // Why changes cannot be stored, or "".
  const std::string& last_error();

 private:
  static constexpr size_t kCodingHelpers = 3;

  class Turn;
  class MoveBan;
  struct Round;
  // The action of a cut_then() that is under way.
  struct AfterCut {
    Tick asked_at = 0;
    const CutAction& action;
    bool has_begun = false;
    std::optional<Result<void>> result;
  };

  Result<void> take_step(TreeLock& lock, const SettlePlan& plan, const SettlePlan::Limits& limits);
  // Takes one step toward having a site move a renamed directory.
  Result<void> move_on_site(TreeLock& lock, NodePtr directory, const SettlePlan::Limits& limits);
  // Parks the nodes that a plan had to leave out. Gives true if any was not parked before.
  bool park_the_rest(const SettlePlan& plan, const std::vector<NodePtr>& wanted);
  void await_half_made_files(TreeLock& lock);
  bool has_half_made_files() const;
  static void fail(Node& node, const Error& error);

  // These are defined in settler_batch.cc.
  Result<void> run(TreeLock& lock, const SettlePlan& plan);
  Result<void> commit(TreeLock& lock, Round& round, BatchBuilder& builder);
  Result<void> resolve_failure(TreeLock& lock, const Round& round, Attempt attempt,
                               const Error& error);
  void choose_cut(Round& round) const;
  void reopen(TreeLock& lock, Round& round);
  void complete(Round& round);

  Result<void> expand_rename(TreeLock& lock, const NodePtr& directory);
  Result<void> resolve_doubt(TreeLock& lock);
  // Whether an error would make any other batch fail too.
  static bool stops_all(const Error& error);
  bool has_failed_nodes() const;
  Error report(const Error& error);

  const Backing& backing_;
  ObjectStore& store_ = backing_.store();
  const bool is_atomic_ = backing_.traits().commits_atomically;
  const bool is_shared_ = backing_.shared() != nullptr;
  Tree& tree_;
  Overlay& overlay_;
  Journal& journal_;
  RemoteConflicts* const remote_conflicts_;
  HeldFiles& held_files_;
  const VolumeOptions& options_;
  const Clock& clock_;
  const Logger& logger_;
  SiteMoves site_moves_{backing_.mover(), tree_, overlay_, journal_};
  // The callers that want to use the store, in the order of arrival. The first one has its turn.
  std::list<const Turn*> turns_;
  std::condition_variable turn_ended_;
  // The limit on a batch. It is halved when one is refused, until the node at fault is alone.
  size_t max_groups_ = SIZE_MAX;
  // A commit failed, and a crash could still bring it about.
  bool in_doubt_ = false;
  // Counts the times that a shared store was out of reach.
  uint64_t outages_ = 0;
  // The last cut, and the tick at which it was made. The tick is 0 before the first cut.
  BatchId last_cut_{};
  Tick last_cut_tick_ = 0;
  AfterCut* after_cut_ = nullptr;
  // A cut waits for a moment at which no file is half made.
  bool awaits_pause_ = false;
  // How many cuts are holding back renames of directories, because those kept delaying them.
  int move_bans_ = 0;
  std::condition_variable gate_changed_;
  TimelineWriter timeline_{backing_.history(), options_.site};
  // The lifetimes of vanished files, taken from the overlay for a batch that has yet to succeed.
  std::vector<Blur> vanished_;
  std::string last_error_;
  ErrorCode last_code_ = ErrorCode::kIo;
  // These help to read and code the files of a batch side by side. A shared store's batch is built
  // in turn, since each file must see how much room the others have left on the local disk.
  ThreadPool coders_{options_.timers && !is_shared_ ? kCodingHelpers : 0};
};

// A new file that is still open, or was closed a moment ago, and that the program has not yet
// fsynced, renamed or linked. It may well be renamed before long, so it settles only if a
// cut needs it.
bool is_scratch(const Node& node, SteadyTime now);
// Whether a node has been left alone for long enough to settle.
bool is_quiet(const Node& node, SteadyTime now);

}  // namespace xlfs
