#include "fusefs/writeback/settler.h"

#include <algorithm>

#include "fusefs/posix/store_path.h"

namespace xlfs {
namespace {

using namespace std::chrono_literals;

constexpr auto kQuietTime = 250ms;
// rsync and others write under a hidden name. A stall before their rename must not publish it.
constexpr auto kHiddenQuietTime = 3s;
constexpr auto kMaxScratchAge = 30s;
constexpr auto kRetryPause = 5s;
constexpr size_t kBatchNodes = 2048;
constexpr uint64_t kBatchSmallFileBytes = 16 * kMiB;
constexpr size_t kCutScale = 5;

SteadyTime steady_now() {
  return std::chrono::steady_clock::now();
}

bool is_new_file(const Node& node) {
  return !node.is_directory() && node.stored.empty() && !node.links.empty() &&
         !node.unsettled->published;
}

// No other batch would fare better.
bool stops_all(const Error& error) {
  return error.code == ErrorCode::kNoQuorum || error.code == ErrorCode::kReadOnly ||
         error.code == ErrorCode::kUnavailable || error.code == ErrorCode::kInterrupted;
}

Error timed_out() {
  return {ErrorCode::kTimedOut, "changes are still being stored; try again, or allow more time"};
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

  // Those in line share the failure of an outage, or each would wait it out after the other.
  Result<void> await(TreeLock& lock, std::optional<SteadyTime> deadline = {}) const {
    const uint64_t outages = settler_.outages_;
    while (!deadline || steady_now() <= *deadline) {
      if (settler_.outages_ != outages) return Error{ErrorCode::kUnavailable, settler_.last_error_};
      if (settler_.turns_.front() == this) return {};
      XLFS_TRY(lock.wait_unless_interrupted(settler_.turn_ended_));
    }
    return timed_out();
  }

 private:
  Settler& settler_;
};

struct Settler::Round {
  const std::vector<NodePtr>& nodes;
  size_t groups = 0;
  std::vector<FrozenNode> frozen;
  Tick tick = 0;
  Timestamp time;
  Sequence mark = 0;
  uint64_t token = 0;
  bool is_cut = false;
  CommittedBatch committed;
};

Settler::Settler(ObjectStore& store, Tree& tree, Overlay& overlay, Journal& journal,
                 Arbiter& arbiter, const VolumeOptions& options, const Clock& clock,
                 const Logger& logger)
    : store_(store),
      tree_(tree),
      overlay_(overlay),
      journal_(journal),
      arbiter_(arbiter),
      options_(options),
      clock_(clock),
      logger_(logger) {}

Result<void> Settler::settle(TreeLock& lock, const Selector& select, const Request& request) {
  const Tick tick = overlay_.tick();
  const auto outstanding = [&] {
    std::vector<NodePtr> nodes = select();
    const auto is_due = [tick](const NodePtr& node) { return node->unsettled->first <= tick; };
    // Later changes go along, so that a cut is of one moment, but they do not keep the call going.
    if (std::none_of(nodes.begin(), nodes.end(), is_due)) nodes.clear();
    return nodes;
  };
  const size_t scale = request.is_cut ? kCutScale : 1;
  SettlePlan::Limits limits{.nodes = kBatchNodes * scale,
                            .small_file_bytes = kBatchSmallFileBytes * scale,
                            .failed_since = steady_now() - (request.is_routine ? kRetryPause : 0s)};

  while (!outstanding().empty() || (request.is_cut && arbiter_.is_in_doubt())) {
    const Turn turn(*this);
    XLFS_TRY(turn.await(lock, request.deadline));
    XLFS_TRY(resolve_doubt(lock));
    const std::vector<NodePtr> wanted = outstanding();
    if (wanted.empty()) break;
    limits.groups = max_groups_;
    const SettlePlan plan(tree_, wanted, limits);
    if (plan.nodes().empty() && plan.to_unfold().empty() && !plan.deadlocked()) {
      return Error{last_code_, concat("some changes cannot be stored yet: ", last_error_)};
    }

    Result<void> result;
    if (!plan.to_unfold().empty() && !plan.is_full()) {
      const size_t before = overlay_.size();
      for (const NodePtr& directory : plan.to_unfold()) {
        if (!result || overlay_.size() >= before + kBatchNodes) break;
        result = unfold(lock, directory);
      }
    } else if (plan.nodes().empty()) {
      result = arbiter_.set_free(lock, plan.deadlocked());
      if (!result && !stops_all(result.error()) && plan.deadlocked()->unsettled) {
        plan.deadlocked()->unsettled->failed = steady_now();
      }
    } else {
      result = run(lock, plan);
    }
    if (!result) report(result.error());
    if (result && !has_failed_nodes()) last_error_.clear();
    if (!result && (stops_all(result.error()) || journal_.failing())) return result;
  }
  return {};
}

Result<void> Settler::settle_all(TreeLock& lock, std::optional<SteadyTime> deadline) {
  return settle(lock, [this] { return overlay_.nodes(); }, {.deadline = deadline, .is_cut = true});
}

Result<BatchId> Settler::cut(TreeLock& lock) {
  const Tick tick = overlay_.tick();
  const auto select = [&] {
    std::vector<NodePtr> nodes = last_cut_tick_ < tick ? overlay_.nodes() : std::vector<NodePtr>();
    std::erase_if(nodes, [now = steady_now()](const NodePtr& node) {
      return node->is_open_for_writing() && is_scratch(*node, now);
    });
    return nodes;
  };
  while (last_cut_tick_ < tick) {
    XLFS_TRY(settle(lock, select, {.is_cut = true}));
    if (last_cut_tick_ >= tick) break;
    // All is stored, but by batches that were no cuts.
    const Turn turn(*this);
    XLFS_TRY(turn.await(lock));
    XLFS_TRY(resolve_doubt(lock));
    if (last_cut_tick_ < tick && select().empty()) XLFS_TRY(run(lock, SettlePlan(tree_, {}, {})));
  }
  return last_cut_;
}

// Events and default retention wait for a version that is no checkpoint. It is dated as the
// checkpoint is, since closing a file must not win over another site's later write.
void Settler::finish_checkpoint(const NodePtr& node) {
  if (!node->file || !node->file->stored_is_checkpoint || node->stored.empty()) return;
  overlay_.changed(node, Overlay::Change::kAttributes, node->stored[0].stamp);
  node->unsettled->first_at = clock_.now();
  journal_.seal();
}

Result<void> Settler::run(TreeLock& lock, const SettlePlan& plan) {
  Round round{.nodes = plan.nodes(),
              .groups = plan.groups(),
              .tick = overlay_.next_tick(),
              .time = clock_.now()};
  SettlingEntry settling;
  Tree::Paths incoming;
  for (const NodePtr& node : round.nodes) {
    node->unsettled->in_batch = true;
    round.frozen.push_back(FrozenNode::of(tree_, *node));
    settling.placements.push_back({node->id, round.frozen.back().paths()});
    for (const std::string& path : settling.placements.back().paths) incoming.insert(path);
  }
  const std::vector<NodePtr> all = overlay_.nodes();
  round.is_cut = std::all_of(all.begin(), all.end(), [now = steady_now()](const NodePtr& node) {
    return node->unsettled->in_batch || is_scratch(*node, now);
  });
  journal_.seal();
  journal_.add(settling);
  if (tree_.is_shared()) {
    round.token = random_u64() | 1;
    journal_.add(TokenEntry{round.token});
  }
  round.mark = journal_.seal();
  tree_.set_incoming(std::move(incoming));

  Result<void> result = commit(lock, round);
  if (result) {
    reopen(lock, round);
    complete(round);
  } else {
    for (const NodePtr& node : round.nodes) overlay_.abandon(node);
  }
  tree_.set_incoming({});
  if (result || !tree_.is_shared()) return result;
  return arbitrate(lock, round, {round.token, std::move(settling.placements)}, result.error());
}

// Losing against another host is no failure, once the arbiter has dealt with it.
Result<void> Settler::arbitrate(TreeLock& lock, const Round& round, Attempt attempt,
                                const Error& error) {
  arbiter_.doubt(std::move(attempt));
  if (stops_all(error) || !XLFS_TRY(arbiter_.resolve(lock))) return error;
  max_groups_ = SIZE_MAX;
  for (const NodePtr& node : round.nodes) {
    if (node->unsettled) node->unsettled->failed.reset();
  }
  return {};
}

Result<void> Settler::commit(TreeLock& lock, Round& round) {
  BatchBuilder builder(store_, options_, round.token);
  std::vector<size_t> failed;
  std::optional<Error> failure;
  lock.unlocked([&] {
    for (size_t i = 0; i < round.frozen.size() && !(failure && stops_all(*failure)); ++i) {
      const Result<void> added = builder.add(round.frozen[i]);
      if (added) continue;
      failed.push_back(i);
      failure = Error{added.error().code,
                      concat(round.frozen[i].names[0].path, ": ", added.error().message)};
    }
  });
  if (failure && stops_all(*failure) && is_outage(*failure)) failed.pop_back();
  for (const size_t i : failed) round.nodes[i]->unsettled->failed = steady_now();
  if (failure) return *failure;

  // The store must never be ahead of the journal, or a power cut would leave a tree with a gap.
  XLFS_TRY(journal_.flush(lock));
  auto committed = lock.unlocked([&] {
    Batch batch = builder.finish();
    batch.journal_mark = round.mark;
    if (round.is_cut) batch.cut = round.time;
    Result<CommittedBatch> done = store_.commit(std::move(batch));
    if (done) builder.retire_checkpoints(done->id);
    return done;
  });
  if (committed) {
    if (round.is_cut) {
      last_cut_ = committed->id;
      last_cut_tick_ = round.tick;
    }
    round.committed = committed.take();
    max_groups_ = max_groups_ > SIZE_MAX / 2 ? SIZE_MAX : max_groups_ * 2;
    return {};
  }
  in_doubt_ = !tree_.is_shared();
  if (stops_all(committed.error())) return committed.error();
  max_groups_ = std::max<size_t>(round.groups / 2, 1);
  if (round.groups <= 1) {
    for (const NodePtr& node : round.nodes) node->unsettled->failed = steady_now();
  }
  return committed.error();
}

// A file that stays in memory reads on from the stored version, which heal looks after, rather than
// from the parts that were staged for it.
void Settler::reopen(TreeLock& lock, Round& round) {
  std::vector<FrozenNode*> kept;
  for (size_t i = 0; i < round.nodes.size(); ++i) {
    const Node& node = *round.nodes[i];
    const std::optional<Content>& content = round.frozen[i].content;
    const bool stays = node.file && (node.file->handles > 0 || node.unsettled->last > round.tick);
    // Another host may take a small file's version away, and its next write needs all of it.
    if (stays && content && !(tree_.is_shared() && content->size() <= kSmallFileBytes)) {
      kept.push_back(&round.frozen[i]);
    }
  }
  if (kept.empty()) return;
  lock.unlocked([&] {
    for (FrozenNode* node : kept) {
      const std::string& path = node->names[0].path;
      const auto opened = store_.open(bucket_of(path), key_of(path));
      if (opened && (*opened)->version.size_bytes == node->content->size() &&
          (round.token == 0 ||
           value_of((*opened)->version.system, keys::kBatch) == concat(round.token))) {
        node->parts = (*opened)->parts;
      }
    }
  });
}

void Settler::complete(Round& round) {
  std::unordered_map<std::string, const Change*> added;
  for (const Change& change : round.committed.changes) {
    if (change.kind != Change::Kind::kVersionAdded) continue;
    added.emplace(concat(change.bucket, '/', change.key), &change);
  }
  for (const NodePtr& node : round.nodes) tree_.drop_claims(*node);
  std::vector<NodePtr> closed;
  for (size_t i = 0; i < round.nodes.size(); ++i) {
    const NodePtr& node = round.nodes[i];
    const FrozenNode& frozen = round.frozen[i];
    for (const std::string& path : frozen.stored) tree_.note_store_change(path);
    if (node->file) {
      if (frozen.content) {
        node->file->content.adopt(Content(frozen.parts), round.tick);
        node->file->stored_bytes = frozen.content->size();
      }
      if (node->unsettled->last <= round.tick) node->file->traits.reset();
      if (frozen.unsettled.modified != 0) node->file->stored_is_checkpoint = frozen.is_open;
      node->data_bytes = node->file->content.data_bytes();
    } else if (frozen.content) {
      node->data_bytes = Content(frozen.parts).data_bytes();
    }
    // If it was closed meanwhile, a handle keeps its state until finish_checkpoint() has seen it.
    if (node->file && frozen.is_open && !node->is_open_for_writing()) {
      ++node->file->handles;
      closed.push_back(node);
    }
    overlay_.settled(node, frozen.paths(), round.tick, round.time);
    for (StoredName& name : node->stored) {
      tree_.note_store_change(name.path);
      const auto change = added.find(name.path);
      if (change == added.end()) continue;
      name.stamp = change->second->stamp;
      name.version = change->second->version;
      if (tree_.is_shared()) name.etag = change->second->etag;
      if (node->file) node->file->stored_is_encrypted = change->second->is_encrypted;
    }
    tree_.make_claims(*node);
  }
  journal_.add(SettledEntry{round.mark});
  for (size_t i = 0; tree_.is_shared() && i < round.nodes.size(); ++i) {
    const FrozenNode& frozen = round.frozen[i];
    if (round.nodes[i]->unsettled) journal_.add_etag(*round.nodes[i]);
    if (!frozen.names.empty() && !frozen.stored.empty() &&
        frozen.stored[0] != frozen.names[0].path) {
      arbiter_.leave_behind({.path = frozen.stored[0], .etag = frozen.stored_etag},
                            frozen.unsettled);
    }
  }
  journal_.seal();
  for (const NodePtr& node : closed) {
    if (!node->unsettled) finish_checkpoint(node);
    --node->file->handles;
    overlay_.closed(*node);
  }
}

// Gives each entry of a renamed directory a node that knows where it is stored. The directory is
// then as good as new, and a nameless node keeps its old path hidden until that is empty.
Result<void> Settler::unfold(TreeLock& lock, const NodePtr& directory) {
  const auto is_moved = [&] {
    return directory->is_live() && directory->unsettled && !directory->stored.empty() &&
           directory->stored[0].path != tree_.path_of(*directory);
  };
  if (!is_moved()) return {};
  const auto loaded = tree_.load_all(lock, directory);
  if (!is_moved()) return {};
  if (!loaded) {
    if (!is_outage(loaded.error())) directory->unsettled->failed = steady_now();
    return loaded.error();
  }

  for (const auto& [name, child] : directory->directory->children) {
    if (child->stored.empty()) continue;
    overlay_.carry(child->shared_from_this(), *directory->unsettled);
    journal_.seal();
  }
  const NodePtr left_behind = tree_.make(inode_from_bits(random_u64()), {.mode = S_IFDIR});
  tree_.drop_claims(*directory);
  left_behind->stored = std::exchange(directory->stored, {});
  directory->unsettled->moved_from = left_behind->stored[0].path;
  overlay_.carry(left_behind, *directory->unsettled);
  journal_.add_node(*directory);
  journal_.seal();
  return {};
}

// Any commit that succeeds ends the doubt. Until one has, the journal must end with the batch that
// is in doubt, since replay can decide only its last.
Result<void> Settler::resolve_doubt(TreeLock& lock) {
  if (const Result<bool> resolved = arbiter_.resolve(lock); !resolved) {
    report(resolved.error());
    return resolved.error();
  }
  if (!in_doubt_) return {};
  const auto committed = lock.unlocked([&] { return store_.commit({.writer = Writer::kMount}); });
  if (!committed) {
    report(committed.error());
    return committed.error();
  }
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
  for (const ByteRange range : cut_into_parts(content)) {
    ++number;
    const std::vector<Extent> extents = content.slice(range.first, range.last);
    if (std::none_of(extents.begin(), extents.end(), [](const Extent& e) { return e.buffer; })) {
      continue;
    }
    StageOptions options = staging_for(store_, *node);
    options.part_number = number;
    PartPtr part =
        XLFS_TRY(lock.unlocked([&] { return make_part(store_, content, range, options); }));
    if (!node->file) break;
    Content staged;
    staged.put({.offset = range.first, .length = part->size_bytes(), .tick = tick, .part = part});
    node->file->content.adopt(staged, tick, range.first, range.last);
  }
  return {};
}

Result<void> Settler::compact_journal(TreeLock& lock) {
  const Turn turn(*this);
  XLFS_TRY(turn.await(lock));
  XLFS_TRY(resolve_doubt(lock));
  return journal_.compact(lock, overlay_.nodes());
}

Result<void> Settler::wait_for_batch(TreeLock& lock, const Node& node) {
  while (node.unsettled && node.unsettled->in_batch)
    XLFS_TRY(lock.wait_unless_interrupted(turn_ended_));
  return {};
}

bool Settler::has_failed_nodes() const {
  if (last_error_.empty()) return false;
  const std::vector<NodePtr> nodes = overlay_.nodes();
  return std::any_of(nodes.begin(), nodes.end(),
                     [](const NodePtr& node) { return node->unsettled->failed; });
}

void Settler::report(const Error& error) {
  if (error.code == ErrorCode::kInterrupted) return;
  if (tree_.is_shared() && is_outage(error)) ++outages_;
  if (error.message != last_error_) logger_.error(concat("cannot settle: ", error.message));
  last_error_ = error.message;
  last_code_ = error.code == ErrorCode::kNoSpace ? error.code : ErrorCode::kIo;
}

}  // namespace xlfs
