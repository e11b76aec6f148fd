// The part of Settler that takes one batch into the store.

#include "fusefs/journal/stream.h"
#include "fusefs/mapping/store_path.h"
#include "fusefs/settle/conditional_batch_builder.h"
#include "fusefs/settle/settler.h"
#include "fusefs/settle/site_batch_builder.h"

namespace xlfs {

struct Settler::Round {
  const std::vector<NodePtr>& nodes;
  size_t groups = 0;
  std::vector<FrozenNode> frozen;
  Tick tick = 0;
  Timestamp time;
  Sequence mark = 0;
  uint64_t token = 0;
  bool is_cut = false;
  Gaps exceptions;
  bool keeps_past = false;
  std::vector<Blur> blurs;
  CommittedBatch committed;
};

Result<void> Settler::run(TreeLock& lock, const SettlePlan& plan) {
  Round round{.nodes = plan.nodes(),
              .groups = plan.groups(),
              .tick = overlay_.next_tick(),
              .time = clock_.now()};
  SettlingEntry settling;
  Tree::Paths incoming;
  for (const NodePtr& node : round.nodes) {
    node->unsettled->in_batch = true;
    round.frozen.push_back(FrozenNode::of(backing_, tree_, *node));
    node->unsettled->blur.reset();
    if (node->file && backing_.traits().stores_patches) end_slow_stream(*node->file);
    settling.placements.push_back({node->id, round.frozen.back().paths()});
    for (const std::string& path : settling.placements.back().paths) incoming.insert(path);
  }
  round.keeps_past = keeps_past();
  round.blurs = blurs_of(round.frozen);
  for (const Blur& blur : overlay_.take_vanished()) vanished_.push_back(blur);
  round.blurs.insert(round.blurs.end(), vanished_.begin(), vanished_.end());
  if (!round.keeps_past) round.blurs.clear();
  choose_cut(round);
  journal_.end_record();
  journal_.add(settling);
  std::unique_ptr<BatchBuilder> builder;
  if (!is_shared_) {
    builder = std::make_unique<SiteBatchBuilder>(backing_, options_);
  } else {
    round.token = random_u64() | 1;
    builder = std::make_unique<ConditionalBatchBuilder>(backing_, options_, round.token);
    journal_.add(TokenEntry{round.token});
  }
  round.mark = journal_.end_record();
  tree_.set_incoming(std::move(incoming));

  Result<void> result = commit(lock, round, *builder);
  builder.reset();
  if (result) {
    vanished_.clear();
    reopen(lock, round);
    complete(round);
    if (!has_failed_nodes()) last_error_.clear();
  } else {
    for (size_t i = 0; i < round.nodes.size(); ++i)
      overlay_.abandon(round.nodes[i], round.frozen[i].unsettled);
  }
  tree_.set_incoming({});
  if (result || !is_shared_) return result;
  return resolve_failure(lock, round, {round.token, std::move(settling.placements)},
                         result.error());
}

// A batch is a cut if it leaves out nothing but what is parked.
void Settler::choose_cut(Round& round) const {
  round.is_cut = overlay_.parked_count() <= kMaxCutExceptions + round.nodes.size() &&
                 !overlay_.any([&, now = steady_now()](const Node& node) {
                   return !node.unsettled->in_batch && !node.is_parked() &&
                          (round.keeps_past || !is_scratch(node, now));
                 });
  if (round.is_cut && is_atomic_) round.exceptions = overlay_.parked_paths();
}

// Losing against another host is not a failure, once RemoteConflicts has dealt with it.
Result<void> Settler::resolve_failure(TreeLock& lock, const Round& round, Attempt attempt,
                                      const Error& error) {
  remote_conflicts_->doubt(std::move(attempt));
  if (stops_all(error) || !XLFS_TRY(remote_conflicts_->resolve(lock))) return error;
  max_groups_ = SIZE_MAX;
  for (const NodePtr& node : round.nodes) {
    if (node->unsettled) node->unsettled->failed.reset();
  }
  return {};
}

Result<void> Settler::commit(TreeLock& lock, Round& round, BatchBuilder& builder) {
  std::vector<std::pair<size_t, Error>> failed;
  std::optional<Error> failure;
  lock.unlocked([&] {
    coders_.run_all(round.frozen.size(),
                    [&](size_t i) { return builder.prepare(round.frozen[i]); });
    for (size_t i = 0; i < round.frozen.size() && !(failure && stops_all(*failure)); ++i) {
      const Result<void> added = builder.add(round.frozen[i]);
      if (added) continue;
      failed.emplace_back(i, added.error());
      failure = Error(added.error().code, round.frozen[i].any_path(), ": ", added.error().message);
    }
  });
  // An error that stops all batches is not the last node's fault, so that node is not marked.
  if (failure && stops_all(*failure) && (is_outage(*failure) || !is_shared_)) failed.pop_back();
  for (const auto& [i, error] : failed) fail(*round.nodes[i], error);
  if (failure) return *failure;

  // The store must never be ahead of the journal, or a power cut would leave a tree with a gap.
  XLFS_TRY(journal_.flush(lock));
  auto committed = lock.unlocked([&]() -> Result<CommittedBatch> {
    Batch batch = builder.finish();
    batch.journal_mark = round.mark;
    if (round.is_cut) batch.cut = round.time;
    batch.is_urgent = round.is_cut && options_.peers != nullptr && options_.peers->fsync_waits();
    batch.note = encode_gaps(round.exceptions);
    XLFS_TRY(timeline_.add_to(batch, round.blurs, round.time));
    Result<CommittedBatch> done = store_.commit(std::move(batch));
    if (!done) return done;
    builder.note_committed(*done);
    timeline_.note_committed(done->cut);
    return done;
  });
  if (committed) {
    if (round.is_cut) {
      last_cut_ = committed->id;
      last_cut_tick_ = round.tick;
    }
    if (AfterCut* const after = after_cut_; round.is_cut && after != nullptr &&
                                            round.tick > after->asked_at &&
                                            !std::exchange(after->has_begun, true)) {
      after->result = lock.unlocked([&] { return after->action(round.exceptions); });
    }
    round.committed = committed.take();
    max_groups_ = max_groups_ > SIZE_MAX / 2 ? SIZE_MAX : max_groups_ * 2;
    return {};
  }
  in_doubt_ = !is_shared_;
  if (stops_all(committed.error())) return committed.error();
  max_groups_ = std::max<size_t>(round.groups / 2, 1);
  if (round.groups <= 1) {
    for (const NodePtr& node : round.nodes) fail(*node, committed.error());
  }
  return committed.error();
}

// Opens the new versions of the files that stay in memory. Those files then read from the stored
// version, which heal looks after, rather than from the parts that were staged for them.
void Settler::reopen(TreeLock& lock, Round& round) {
  std::vector<FrozenNode*> kept;
  for (size_t i = 0; i < round.nodes.size(); ++i) {
    const Node& node = *round.nodes[i];
    const std::optional<Content>& content = round.frozen[i].content;
    const bool stays = node.file && (node.file->handles > 0 || node.unsettled->last > round.tick);
    // A small file in a shared store keeps its bytes, since another host may remove its version.
    if (stays && content && !backing_.journals_whole(content->size())) {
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
        node->reopened = *opened;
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
    if (frozen.names.size() > 1) {
      tree_.note_store_change(
          concat(bucket_of(frozen.names[0].path), '/', link_record_key(frozen.inode)));
    }
    if (node->file) {
      if (frozen.content) {
        node->file->content.adopt(frozen.stored_content(), round.tick);
        node->file->note_stored(frozen.reopened);
        node->file->stored_bytes = frozen.content->size();
      }
      if (node->unsettled->last <= round.tick) node->file->traits.reset();
      if (frozen.unsettled.modified != 0) node->file->stored_is_checkpoint = frozen.is_open;
      node->data_bytes = node->file->content.data_bytes();
    } else if (frozen.content) {
      node->data_bytes = frozen.stored_content().data_bytes();
    }
    // If the file was closed meanwhile, a handle keeps its state until finish_checkpoint() has run.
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
      name.etag = backing_.identifying_etag(change->second->etag);
      if (node->file) node->file->stored_is_encrypted = change->second->is_encrypted;
    }
    tree_.make_claims(*node);
    held_files_.count(*node);
    if (node->file && node->file->orphan && frozen.content && !node->stored.empty()) {
      node->file->orphan = {node->stored[0]};
      overlay_.keep(*node);
      overlay_.restaged(*node);
    }
  }
  journal_.add(SettledEntry{round.mark});
  for (size_t i = 0; is_shared_ && i < round.nodes.size(); ++i) {
    remote_conflicts_->note_stored(*round.nodes[i], round.frozen[i]);
  }
  journal_.end_record();
  for (const NodePtr& node : closed) {
    if (!node->unsettled) finish_checkpoint(node);
    --node->file->handles;
    overlay_.closed(*node);
  }
}

}  // namespace xlfs
