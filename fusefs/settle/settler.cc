#include "fusefs/settle/settler.h"

#include <algorithm>

namespace xlfs {
namespace {

constexpr auto kQuietTime = 250ms;
// rsync and others write under a hidden name, which must not get a version if they stall briefly.
constexpr auto kHiddenQuietTime = 3s;
constexpr auto kMaxScratchAge = 30s;
constexpr auto kRetryPause = 5s;
constexpr size_t kBatchNodes = 2048;
constexpr uint64_t kBatchSmallFileBytes = 16 * kMiB;
constexpr size_t kCutScale = 5;
constexpr auto kHalfMadePatience = 1s;
constexpr auto kHalfMadePoll = 20ms;
// A cut that has had to start again this often keeps directories from being renamed until it ends.
constexpr int kMaxSetbacks = 2;

bool is_new_file(const Node& node) {
  return !node.is_directory() && node.stored.empty() && !node.links.empty() &&
         !node.unsettled->is_lasting;
}

}  // namespace

bool is_quiet(const Node& node, SteadyTime now) {
  if (node.is_live() && node.is_open_for_writing()) return false;
  const bool hidden = is_new_file(node) && node.links[0].name.starts_with('.');
  return node.unsettled->touched + (hidden ? kHiddenQuietTime : kQuietTime) <= now;
}

bool is_scratch(const Node& node, SteadyTime now) {
  return is_new_file(node) && now < node.unsettled->began + kMaxScratchAge && !is_quiet(node, now);
}

class Settler::Turn {
 public:
  explicit Turn(Settler& settler) : settler_(settler) { settler_.turns_.push_back(this); }
  ~Turn() {
    settler_.turns_.remove(this);
    settler_.turn_ended_.notify_all();
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;

  // All callers in line fail when one meets an outage, or each would wait it out after the other.
  Result<void> await(TreeLock& lock, std::optional<SteadyTime> deadline = {}) const {
    const uint64_t outages = settler_.outages_;
    while (!deadline || steady_now() <= *deadline) {
      if (settler_.outages_ != outages) return Error(ErrorCode::kUnavailable, settler_.last_error_);
      if (settler_.turns_.front() == this) return {};
      XLFS_TRY(lock.wait_unless_interrupted(settler_.turn_ended_));
    }
    return Error(ErrorCode::kTimedOut,
                 "changes are still being stored; try again, or allow more time");
  }

 private:
  Settler& settler_;
};

class Settler::MoveBan {
 public:
  explicit MoveBan(Settler& settler) : settler_(settler) { ++settler_.move_bans_; }
  ~MoveBan() {
    --settler_.move_bans_;
    settler_.gate_changed_.notify_all();
  }
  MoveBan(const MoveBan&) = delete;
  MoveBan& operator=(const MoveBan&) = delete;

 private:
  Settler& settler_;
};

Result<void> Settler::settle(TreeLock& lock, const Selector& select, const Request& request) {
  const WaitReason reason(WaitReason::kSettling);
  const Tick tick = overlay_.tick();
  const bool must_cut = request.is_cut && keeps_past();
  const auto lacks_cut = [&] {
    return must_cut && last_cut_tick_ <= tick && overlay_.parked_count() <= kMaxCutExceptions;
  };
  const auto outstanding = [&] {
    std::vector<NodePtr> nodes = select();
    const auto is_due = [tick](const NodePtr& node) { return node->unsettled->first <= tick; };
    // Later changes are stored too, so that a cut is of one moment, but they do not prolong the
    // call.
    if (!lacks_cut() && std::ranges::none_of(nodes, is_due)) nodes.clear();
    return nodes;
  };
  SettlePlan::Limits limits{.nodes = kBatchNodes,
                            .small_file_bytes = kBatchSmallFileBytes,
                            .failed_since = steady_now() - (request.is_routine ? kRetryPause : 0s)};
  // A batch for another host's site has to fit into one request.
  if (request.is_cut && !(is_shared_ && is_atomic_)) {
    limits.nodes = std::max(kBatchNodes * kCutScale, options_.max_unsettled_files + kBatchNodes);
    limits.small_file_bytes = must_cut ? UINT64_MAX : kMaxHeldBytes;
  }
  bool is_patient = request.is_patient && must_cut;
  bool has_retried = !is_atomic_;
  int setbacks = 0;
  std::optional<MoveBan> ban;
  for (;;) {
    const uint64_t releases = lock.releases();
    std::vector<NodePtr> wanted = outstanding();
    if (wanted.empty() && !(request.is_cut && has_unresolved_batch())) return {};
    const Turn turn(*this);
    XLFS_TRY(turn.await(lock, request.deadline));
    XLFS_TRY(resolve_doubt(lock));
    if (std::exchange(is_patient, false)) await_half_made_files(lock);
    if (lock.releases() != releases) wanted = outstanding();
    if (wanted.empty()) return {};

    // Nodes that have failed before go first and alone, so that no work on the others is wasted.
    const auto is_no_retry = [&](const NodePtr& node) {
      return node->unsettled->failed.value_or(limits.failed_since) >= limits.failed_since;
    };
    const bool retries =
        !std::exchange(has_retried, true) && !std::ranges::all_of(wanted, is_no_retry);
    if (retries) std::erase_if(wanted, is_no_retry);

    limits.groups = max_groups_;
    const SettlePlan plan(tree_, wanted, limits);
    const bool has_parked = park_the_rest(plan, wanted);
    if (plan.nodes().empty() && plan.to_expand().empty() && !plan.deadlocked()) {
      if (has_parked || retries) continue;
      if (lacks_cut()) XLFS_TRY(run(lock, plan));
      if (request.skips_parked && is_atomic_) return {};
      return Error(last_code_, "some changes cannot be stored yet: ", last_error_);
    }
    const auto is_late = [tick](const NodePtr& directory) {
      return directory->unsettled->first > tick;
    };
    if (must_cut && std::ranges::any_of(plan.to_expand(), is_late) && ++setbacks == kMaxSetbacks) {
      ban.emplace(*this);
    }
    const Result<void> result = take_step(lock, plan, limits);
    if (!result) report(result.error());
    if (!result && (stops_all(result.error()) || journal_.failing())) return result;
  }
}

Result<void> Settler::move_on_site(TreeLock& lock, NodePtr directory,
                                   const SettlePlan::Limits& limits) {
  // Directories that wait for each other's names are moved entry by entry.
  for (std::set<NodePtr> waiting; waiting.insert(directory).second;) {
    const SiteMoves::Obstacles obstacles = site_moves_.obstacles_to(*directory);
    std::vector<NodePtr> all = obstacles.leaving;
    all.insert(all.end(), obstacles.in_the_way.begin(), obstacles.in_the_way.end());
    if (const SettlePlan first(tree_, all, limits); !first.nodes().empty()) return run(lock, first);
    if (obstacles.in_the_way.empty()) {
      const DirectoryMover::Verdict verdict = XLFS_TRY(site_moves_.move(lock, *directory));
      if (verdict.outcome == DirectoryMover::Outcome::kMade) return {};
      if (verdict.outcome == DirectoryMover::Outcome::kDeclined) break;
      const Error refusal(ErrorCode::kAccessDenied, printable(verdict.cause));
      if (directory->unsettled) fail(*directory, refusal);
      return refusal;
    }
    const SettlePlan next(tree_, obstacles.in_the_way, limits);
    if (next.to_expand().empty()) {
      const Error blocked(last_code_, last_error_);
      fail(*directory, blocked);
      return blocked;
    }
    directory = next.to_expand()[0];
  }
  return expand_rename(lock, directory);
}

Result<void> Settler::take_step(TreeLock& lock, const SettlePlan& plan,
                                const SettlePlan::Limits& limits) {
  if (!plan.to_expand().empty() && !plan.is_full()) {
    if (backing_.mover() != nullptr) return move_on_site(lock, plan.to_expand()[0], limits);
    const size_t before = overlay_.size();
    for (const NodePtr& directory : plan.to_expand()) {
      if (overlay_.size() < before + kBatchNodes) XLFS_TRY(expand_rename(lock, directory));
    }
    return {};
  }
  if (plan.nodes().empty()) {
    Result<void> freed = remote_conflicts_->release_stored_key(lock, plan.deadlocked());
    if (!freed && !stops_all(freed.error()) && plan.deadlocked()->unsettled)
      fail(*plan.deadlocked(), freed.error());
    return freed;
  }
  Result<void> result = run(lock, plan);
  held_files_.make_room(lock);
  return result;
}

void Settler::fail(Node& node, const Error& error) {
  node.unsettled->failed = steady_now();
  node.unsettled->cause = error.message;
}

bool Settler::park_the_rest(const SettlePlan& plan, const std::vector<NodePtr>& wanted) {
  if (plan.is_full() || !plan.to_expand().empty()) return false;
  const size_t before = overlay_.parked_count();
  for (const NodePtr& node : wanted) {
    // Where commits are not atomic, a node may only be waiting for a later batch.
    if (!plan.takes(*node) && (is_atomic_ || node->unsettled->failed)) overlay_.park(*node);
  }
  return overlay_.parked_count() != before;
}

bool Settler::keeps_past() const {
  if (backing_.history() == nullptr) return false;
  if (options_.peers != nullptr && options_.peers->has_peers()) return true;
  const auto buckets = store_.buckets();
  return !buckets ||
         std::ranges::count(*buckets, Versioning::kEnabled, &BucketInfo::versioning) > 0;
}

std::vector<Blur> Settler::unrecorded_blurs() const {
  std::vector<Blur> blurs = vanished_;
  blurs.insert(blurs.end(), overlay_.vanished().begin(), overlay_.vanished().end());
  return blurs;
}

bool Settler::has_half_made_files() const {
  return overlay_.any([young = steady_now() - kHalfMadePatience](const Node& node) {
    return is_new_file(node) && node.unsettled->began > young &&
           (node.is_being_written() || node.links[0].name.starts_with('.'));
  });
}

void Settler::await_half_made_files(TreeLock& lock) {
  awaits_pause_ = true;
  const SteadyTime end = steady_now() + kHalfMadePatience;
  while (has_half_made_files() && turns_.size() == 1 && steady_now() < end) {
    lock.wait_until(gate_changed_, steady_now() + kHalfMadePoll);
  }
  awaits_pause_ = false;
  gate_changed_.notify_all();
}

void Settler::admit_new_file(TreeLock& lock) {
  if (!awaits_pause_ || has_half_made_files()) return;
  gate_changed_.notify_all();
  const WaitReason reason(WaitReason::kSettling);
  while (awaits_pause_) lock.wait(gate_changed_);
}

Result<void> Settler::admit_directory_move(TreeLock& lock) {
  const WaitReason reason(WaitReason::kSettling);
  while (move_bans_ > 0) XLFS_TRY(lock.wait_unless_interrupted(gate_changed_));
  return {};
}

Result<void> Settler::settle_all(TreeLock& lock, std::optional<SteadyTime> deadline) {
  return settle(lock, [this] { return overlay_.nodes(); }, {.deadline = deadline, .is_cut = true});
}

Result<void> Settler::settle_all_but_parked(TreeLock& lock, std::optional<SteadyTime> deadline) {
  return settle(lock, [this] { return overlay_.nodes(); },
                {.deadline = deadline, .is_cut = true, .skips_parked = true});
}

Result<BatchId> Settler::cut(TreeLock& lock, std::optional<SteadyTime> deadline) {
  const Tick tick = overlay_.tick();
  const auto select = [&] {
    return last_cut_tick_ < tick ? overlay_.nodes() : std::vector<NodePtr>();
  };
  while (last_cut_tick_ < tick) {
    XLFS_TRY(
        settle(lock, select,
               {.deadline = deadline, .is_cut = true, .is_routine = true, .skips_parked = true}));
    if (last_cut_tick_ >= tick) break;
    if (overlay_.parked_count() > 0)
      return Error(last_code_, "too many changes are parked: ", last_error_);
    // Everything is stored, but no batch was marked as a cut. Commit an empty one that is.
    const Turn turn(*this);
    XLFS_TRY(turn.await(lock, deadline));
    XLFS_TRY(resolve_doubt(lock));
    if (last_cut_tick_ < tick && select().empty()) XLFS_TRY(run(lock, SettlePlan(tree_, {}, {})));
  }
  return last_cut_;
}

Result<void> Settler::cut_then(TreeLock& lock, const CutAction& action) {
  AfterCut after{overlay_.next_tick(), action};
  after_cut_ = &after;
  const Result<BatchId> made = cut(lock);
  while (after.has_begun && !after.result) lock.wait(turn_ended_);
  after_cut_ = nullptr;
  return after.result ? *after.result : made.error();
}

// Events and default retention wait for a version that is not a checkpoint. That version gets the
// checkpoint's date, since closing a file must not win over another site's later write.
void Settler::finish_checkpoint(const NodePtr& node) {
  if (!node->file || !node->file->stored_is_checkpoint || node->stored.empty()) return;
  // If another site has been promoted, this site must not add versions of its own accord.
  if (store_.check_write({Writer::kMount}).is(ErrorCode::kReadOnly)) return;
  overlay_.changed(node, Overlay::Change::kAttributes, node->stored[0].stamp);
  node->unsettled->first_at = clock_.now();
  node->unsettled->blur.reset();
  journal_.end_record();
}

// Turns the rename of a directory into a rename of each entry, by giving each a node that knows
// where it is stored. The directory then counts as new, and a nameless node hides its old path
// until that is empty.
Result<void> Settler::expand_rename(TreeLock& lock, const NodePtr& directory) {
  const auto is_moved = [&] {
    return directory->is_live() && directory->unsettled && !directory->stored.empty() &&
           directory->stored[0].path != tree_.path_of(*directory);
  };
  if (!is_moved()) return {};
  const auto loaded = tree_.load_all(lock, directory);
  if (!is_moved()) return {};
  if (!loaded) {
    if (!is_outage(loaded.error())) fail(*directory, loaded.error());
    return loaded.error();
  }

  for (const auto& [name, child] : directory->directory->children) {
    overlay_.carry(child->shared_from_this(), *directory->unsettled);
    journal_.end_record();
  }
  const NodePtr left_behind = tree_.make(inode_from_bits(random_u64()), {.mode = S_IFDIR});
  tree_.drop_claims(*directory);
  left_behind->stored = std::exchange(directory->stored, {});
  directory->unsettled->moved_from = left_behind->stored[0].path;
  overlay_.carry(left_behind, *directory->unsettled);
  left_behind->unsettled->moved_to = tree_.path_of(*directory);
  if (!is_atomic_) left_behind->unsettled->left_by = directory->id;
  journal_.add_node(*directory);
  journal_.end_record();
  return {};
}

// Finds out, or decides, whether a failed batch took effect. On a site, any commit that succeeds
// rules it out. Until then no batch may follow it in the journal, since replay can decide only the
// last one.
Result<void> Settler::resolve_doubt(TreeLock& lock) {
  if (has_unresolved_batch()) {
    const auto moved = site_moves_.finish(lock);
    const Result<bool> resolved = moved ? remote_conflicts_->resolve(lock) : moved.error();
    if (resolved) return {};
    return report(resolved.error());
  }
  if (!in_doubt_) return {};
  const auto committed = lock.unlocked([&] { return store_.commit({.writer = Writer::kMount}); });
  if (!committed) return report(committed.error());
  in_doubt_ = false;
  return {};
}

Result<void> Settler::spill(TreeLock& lock, const NodePtr& node) {
  const Turn turn(*this);
  XLFS_TRY(turn.await(lock));
  if (!node->file) return {};
  const Content content = node->file->content;
  const Tick tick = overlay_.next_tick();
  uint32_t number = 0;
  // The buffers in parts that have mostly not changed. They share one staged part.
  std::vector<Extent> scattered;
  for (const ByteRange range : cut_into_parts(content)) {
    ++number;
    std::vector<Extent> buffers = content.slice(range.first, range.last);
    std::erase_if(buffers, [](const Extent& extent) { return !extent.buffer; });
    uint64_t buffered_bytes = 0;
    for (const Extent& extent : buffers) buffered_bytes += extent.length;
    if (buffered_bytes < (range.last - range.first) / 2 + 1) {
      scattered.insert(scattered.end(), buffers.begin(), buffers.end());
      continue;
    }
    StageOptions options = staging_for(backing_, *node);
    options.part_number = number;
    PartPtr part =
        XLFS_TRY(lock.unlocked([&] { return make_part(store_, content, range, options); }));
    if (!node->file) break;
    Content staged;
    staged.put({.offset = range.first, .length = part->size_bytes(), .tick = tick, .part = part});
    node->file->content.adopt(staged, tick, range.first, range.last);
  }
  overlay_.restaged(*node);
  if (scattered.empty() || !node->file) return {};
  StageOptions options = staging_for(backing_, *node);
  options.settling = true;
  const PartPtr pack =
      XLFS_TRY(lock.unlocked([&] { return stage_packed(store_, scattered, options); }));
  uint64_t start = 0;
  for (size_t i = 0; i < scattered.size() && node->file; start += scattered[i++].length) {
    const Extent& old = scattered[i];
    Content staged;
    staged.put({.offset = old.offset,
                .length = old.length,
                .tick = old.tick,
                .part = pack,
                .source_offset = start});
    node->file->content.adopt(staged, tick, old.offset, old.end());
  }
  overlay_.restaged(*node);
  return {};
}

Result<void> Settler::compact_journal(TreeLock& lock) {
  const Turn turn(*this);
  XLFS_TRY(turn.await(lock));
  XLFS_TRY(resolve_doubt(lock));
  // After a crash only the old records would tell of the vanished files, so store their blurs
  // first.
  if (!overlay_.vanished().empty() && keeps_past())
    std::ignore = run(lock, SettlePlan(tree_, {}, {}));
  XLFS_TRY(resolve_doubt(lock));
  return journal_.compact(lock, overlay_.nodes());
}

Result<void> Settler::wait_for_batch(TreeLock& lock, const Node& node) {
  const WaitReason reason(WaitReason::kSettling);
  while (node.unsettled && node.unsettled->in_batch)
    XLFS_TRY(lock.wait_unless_interrupted(turn_ended_));
  return {};
}

const std::string& Settler::last_error() {
  // The changes that failed may have gone without a batch, as when their file was removed.
  if (overlay_.size() == 0 && !in_doubt_ && !has_unresolved_batch()) last_error_.clear();
  return last_error_;
}

bool Settler::has_failed_nodes() const {
  return !last_error_.empty() &&
         overlay_.any([](const Node& node) { return node.unsettled->failed.has_value(); });
}

bool Settler::stops_all(const Error& error) {
  return error.is(ErrorCode::kNoQuorum, ErrorCode::kReadOnly, ErrorCode::kUnavailable,
                  ErrorCode::kInterrupted);
}

Error Settler::report(const Error& error) {
  if (error.code == ErrorCode::kInterrupted) return error;
  if (backing_.traits().waits_out_outages && is_outage(error)) ++outages_;
  if (error.message != last_error_) logger_.error("cannot settle: ", error.message);
  last_error_ = error.message;
  last_code_ = error.code == ErrorCode::kNoSpace ? error.code : ErrorCode::kIo;
  return error;
}

}  // namespace xlfs
