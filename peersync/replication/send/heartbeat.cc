#include "peersync/replication/send/heartbeat.h"

#include <algorithm>

#include "peersync/replication/send/owed_list.h"

namespace xlfs {
namespace {

constexpr auto kIdleBeat = 1s;
constexpr size_t kNamesAtOnce = 4096;
// After this many notices to a peer that has returned, the data no longer waits for the names.
constexpr int kNoticesFirst = 32;
constexpr size_t kMaxProposedChanges = 1024;

}  // namespace

Heartbeat::Heartbeat(LinkContext& link, Presence& presence)
    : link_(link), presence_(presence), started_at_(link.site.store.last_batch()) {}

void Heartbeat::start() {
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void Heartbeat::hurry(BatchId cut, bool is_awaited) {
  if (is_awaited) awaited_ = std::max(awaited_, cut);
  if (acknowledged_ >= cut || wanted_ >= cut) return;
  wanted_ = std::max(wanted_.value_or(cut), cut);
  link_.changed.notify_all();
}

bool Heartbeat::pins(const RetiredCheckpoint& checkpoint) const {
  const auto holds_one_of = [&](BatchId first, BatchId last) {
    return checkpoint.made_in <= last && first < checkpoint.replaced_in;
  };
  const Progress& progress = link_.progress;
  if (!progress.is_xlfs && link_.online) return false;
  if (progress.target && holds_one_of(progress.target->batch, progress.target->batch)) return true;
  if (progress.whole_cut && holds_one_of(*progress.whole_cut, *progress.whole_cut)) return true;
  // The saved watermark may be older than the one that the peer was told before a crash.
  if (!through_ && checkpoint.made_in <= started_at_) return true;
  if (!progress.watermark) return acknowledged_ && holds_one_of(*acknowledged_, *acknowledged_);
  const BatchId reached = progress.watermark->batch;
  const BatchId told = acknowledged_.value_or(reached);
  return holds_one_of(std::min(told, reached), std::max(told, reached));
}

BatchId Heartbeat::position() const {
  if (!link_.progress.is_xlfs) return kNoBatch;
  return std::max(through_.value_or(BatchId{}), link_.progress.delivered());
}

void Heartbeat::reach(Cut cut) {
  Progress& progress = link_.progress;
  const Gaps parked = progress.exceptions_at(cut.at);
  cut.exceptions.insert(cut.exceptions.end(), parked.begin(), parked.end());
  std::erase_if(progress.given_up, [&](const Gap& gap) { return gap.until <= cut.at; });
  if (cut.exceptions.empty()) progress.whole_cut.reset();
  // The old watermark is now the peer's only whole cut, so its checkpoints must stay.
  if (!cut.exceptions.empty() && progress.watermark && progress.watermark->exceptions.empty()) {
    progress.whole_cut = progress.watermark->batch;
  }
  if (cut.batch == acknowledged_) acknowledged_at_ = std::max(acknowledged_at_, cut.at);
  progress.watermark = std::move(cut);
  progress.is_first_copy = false;
}

void Heartbeat::move_watermark() {
  const std::lock_guard lock(link_.mutex);
  Progress& progress = link_.progress;
  if (progress.target && !progress.covers_but_parked(progress.target->batch)) return;
  if (progress.target) reach(*std::exchange(progress.target, std::nullopt));
  // The cut is read under the link's mutex, so that its checkpoints are pinned before any can go.
  const std::optional<Cut> latest = link_.site.cuts.latest();
  if (!latest || progress.has_unnamed_but_parked()) return;
  // A cut that the peer took as a proposal has arrived, even if the sender has yet to hear of that.
  const bool has_arrived = progress.watermark && progress.watermark->batch == latest->batch &&
                           proposed_ == latest->batch && acknowledged_ == proposed_;
  if (has_arrived || progress.covers_but_parked(latest->batch)) return reach(*latest);
  progress.target = latest;
}

bool Heartbeat::is_hurried() const {
  const Progress& progress = link_.progress;
  if (link_.names_first || (is_due_ && link_.online && link_.is_xlfs)) return true;
  if (!wanted_ || !link_.online || !link_.is_xlfs || !error_.empty()) return false;
  // A peer that is rewinding takes no watermark, however often it is told.
  if (progress.standing && progress.standing->is_rewinding) return false;
  return wanted_ != looked_for_ ||
         progress.covers_but_parked(progress.target ? progress.target->batch : *wanted_);
}

void Heartbeat::run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    if (!link_.online || (!link_.is_xlfs && steady_now() - beaten_ >= kIdleBeat)) {
      presence_.greet();
      beaten_ = steady_now();
    }
    name_backlog_first(stop);
    std::unique_lock lock(link_.mutex);
    const std::optional<BatchId> wanted = looked_for_ = wanted_;
    lock.unlock();
    const CutTracker::View view = link_.site.cuts.refresh();
    move_watermark();
    if (link_.online && link_.is_xlfs && beat(view)) continue;
    lock.lock();
    // Stop hurrying if the peer has the wanted cut, or if the mount has made no cut that late.
    if (acknowledged_ >= wanted_ ||
        (wanted == wanted_ && !(view.latest && view.latest->batch >= wanted))) {
      wanted_.reset();
    }
    link_.changed.wait_for(lock, stop, kTick, [this] { return is_hurried(); });
  }
}

void Heartbeat::name_backlog_first(const std::stop_token& stop) {
  {
    const std::lock_guard lock(link_.mutex);
    if (!link_.names_first) return;
  }
  // The peer's list is complete only up to the oldest change that is still in the mount's journal.
  if (link_.site.cuts.refresh().oldest_unsettled) link_.site.cuts.ask_for_cut();
  beaten_ = {};
  for (int left = kNoticesFirst; left > 0 && !stop.stop_requested(); --left) {
    if (!beat(link_.site.cuts.refresh())) break;
  }
  const std::lock_guard lock(link_.mutex);
  link_.names_first = false;
  link_.changed.notify_all();
}

void Heartbeat::add_names(wire::Notice& notice, const CutTracker::View& view) {
  LocalStore& store = link_.site.store;
  BatchId reached = std::max({scanned_, notice.after, notice.delivered});
  // The peer was told of batches that this site's drives have since lost.
  if (notice.after > store.last_batch()) reached = notice.through = notice.delivered;
  while (reached < view.last_change && notice.names.size() < kNamesAtOnce) {
    const auto batches = store.changes(reached, kNamesAtOnce);
    if (!batches || batches->empty()) {
      notice.has_gaps = true;
      break;
    }
    for (const CommittedBatch& batch : *batches) {
      for (const Change& change : batch.changes) {
        if (!concerns_peers(batch, change) || !link_.site.sends(place_of(change))) continue;
        notice.names.push_back(name_of(store, batch.id, change));
        notice.through = batch.id;
      }
    }
    reached = batches->back().id;
  }
  if (notice.names.empty() && !notice.has_gaps) scanned_ = reached;
  if (reached >= view.last_change && !notice.has_gaps) notice.complete_until = view.settled_until;
}

Result<bool> Heartbeat::add_timeline(wire::Notice& notice) {
  LocalStore& store = link_.site.store;
  TimelinePage page = XLFS_TRY(timeline_page_from(store, notice.sender, timeline_.start));
  // Only a full page is ever followed by another, so most cuts need no listing.
  if (page.start() == timeline_.start && page.revision() > timeline_.revision && !page.is_full()) {
    notice.timeline = std::move(page);
    return true;
  }
  if (page.start() == timeline_.start && page.revision() > timeline_.revision) {
    notice.timeline = std::move(page);
  } else {
    notice.timeline = XLFS_TRY(timeline_page_after(store, notice.sender, timeline_.start));
  }
  return !notice.timeline ||
         !XLFS_TRY(timeline_page_after(store, notice.sender, notice.timeline->start()));
}

std::optional<wire::Proposal> Heartbeat::propose(const Cut& cut, BatchId delivered) {
  using Kind = Change::Kind;
  const auto batches = link_.site.store.changes(delivered, kMaxProposedChanges);
  if (!batches || batches->empty() || batches->back().id < cut.batch) return std::nullopt;
  wire::Proposal proposal{cut};
  for (const CommittedBatch& batch : *batches) {
    for (const Change& change : batch.changes) {
      if (batch.id > cut.batch || !concerns_peers(batch, change) ||
          !link_.site.sends(place_of(change)))
        continue;
      // No cut shows a checkpoint that has been replaced, and it may never be sent.
      if (change.kind == Kind::kVersionRemoved && change.is_checkpoint &&
          batch.writer == Writer::kMount)
        continue;
      if ((change.kind != Kind::kVersionAdded && change.kind != Kind::kDeleteMarkerAdded) ||
          change.version.is_nil())
        return std::nullopt;
      std::erase_if(proposal.awaited, [&](const OwedChange& earlier) {
        return change.kind == Kind::kVersionAdded && earlier.change.is_checkpoint &&
               earlier.change.inode == change.inode && place_of(earlier.change) == place_of(change);
      });
      proposal.awaited.push_back({change, batch.id});
    }
  }
  return proposal;
}

Result<wire::NoticeReply> Heartbeat::deliver(const wire::Notice& notice) {
  const auto asked = steady_now();
  const auto answer = XLFS_TRY(link_.client->call({.method = "POST",
                                                   .path = std::string(wire::kNoticePath),
                                                   .body = wire::encode(notice),
                                                   .connect_timeout = 2s,
                                                   .stall_timeout = 15s}));
  const wire::NoticeReply reply = XLFS_TRY(wire::decode_notice_reply(answer.body));
  presence_.heard(asked, reply.now);
  XLFS_TRY(presence_.note_standing(reply.standing));
  XLFS_TRY(link_.site.snapshots.take(link_.peer.id, reply.snapshots));
  return reply;
}

bool Heartbeat::beat(const CutTracker::View& view) {
  wire::Notice notice{link_.site.store.deployment_id(), link_.peer.id};
  notice.standing = link_.site.terms.standing();
  std::unique_lock lock(link_.mutex);
  const Progress& progress = link_.progress;
  const bool is_first = !through_;
  notice.after = notice.through = through_.value_or(BatchId{});
  notice.has_gaps = progress.has_unnamed();
  notice.delivered = progress.delivered();
  notice.tried = progress.cursor;
  // After a crash the peer may have a later watermark, and only that one's checkpoints are left.
  if (!is_first && progress.watermark && progress.watermark->at != Timestamp() &&
      (progress.watermark->batch >= acknowledged_.value_or(BatchId{}) ||
       acknowledged_ > started_at_)) {
    notice.watermark = progress.watermark;
  }
  const std::optional<Cut> target = progress.target;
  const bool may_propose = target && target->batch > proposed_ && awaited_ > acknowledged_ &&
                           notice.watermark && target->batch > notice.watermark->batch &&
                           target->exceptions.empty() && notice.watermark->exceptions.empty() &&
                           progress.exceptions_at(target->at).empty() && !notice.has_gaps &&
                           !progress.is_resending() &&
                           notice.standing.writes_in == notice.standing.term;
  if (may_propose) proposed_ = target->batch;
  bool has_new_cut = notice.watermark && notice.watermark->batch != acknowledged_;
  const bool was_failing = !error_.empty();
  const bool is_asked_for = std::exchange(is_due_, false);
  notice.is_first_copy = progress.is_first_copy;
  const std::vector<ParkedChange> parked = progress.parked();
  lock.unlock();
  if (may_propose && parked.empty()) notice.proposal = propose(*target, notice.delivered);
  has_new_cut = has_new_cut || notice.proposal;
  notice.parked_count = parked.size();
  if (!parked.empty()) notice.parked_cause = parked.front().cause;
  const SiteStanding& own = notice.standing;
  const Told telling{own.writes_in,       own.is_passive,
                     own.is_rewinding,    notice.is_first_copy,
                     notice.parked_count, notice.watermark ? notice.watermark->exceptions : Gaps()};
  notice.snapshots = link_.snapshot_news(view);
  const bool is_news = has_new_cut || telling != told_ || notice.snapshots->list;

  if (!is_first) add_names(notice, view);
  const bool is_due = is_asked_for || steady_now() - beaten_ >= kIdleBeat;
  const bool is_complete = notice.complete_until.has_value();
  if (!is_due && (was_failing || (!is_first && !is_news && notice.names.empty() &&
                                  is_complete == told_complete_))) {
    return false;
  }

  // The peer needs the timeline up to the watermark, to show the past. But if the timeline cannot
  // be read, the watermark is sent all the same.
  const auto has_timeline = has_new_cut ? add_timeline(notice) : true;
  const bool has_more_pages = has_timeline && !*has_timeline;
  if (has_more_pages) {
    notice.watermark.reset();
    notice.proposal.reset();
  }
  const auto reply = deliver(notice);
  beaten_ = steady_now();
  if (reply.is(ErrorCode::kUnavailable, ErrorCode::kTimedOut)) {
    presence_.lose(reply.error());
    return false;
  }
  if (!reply && !presence_.greet()) return false;
  lock.lock();
  error_ = reply ? "" : reply.error().message;
  link_.changed.notify_all();
  if (!reply) return false;
  const bool is_in_step = !is_first && reply->through == notice.through;
  if (!is_in_step) scanned_ = {};
  through_ = reply->through;
  acknowledged_ = reply->watermark ? std::optional(reply->watermark->batch) : std::nullopt;
  if (reply->watermark) acknowledged_at_ = reply->watermark->at;
  const bool is_accepted = notice.proposal && acknowledged_ == target->batch;
  if (is_accepted && progress.target && progress.target->batch == target->batch)
    reach(*std::exchange(link_.progress.target, std::nullopt));
  told_complete_ = is_in_step && is_complete;
  timeline_ = reply->timeline;
  told_ = telling;
  link_.site.on_progress();
  return has_more_pages || !is_in_step || (is_accepted && wanted_ > acknowledged_) ||
         (!is_complete && !notice.names.empty());
}

}  // namespace xlfs
