#include "peersync/replication/replicator.h"

#include <algorithm>

#include "engine/base/text.h"
#include "engine/meta/replication_marks.h"
#include "engine/metadata_keys.h"

namespace xlfs {
namespace {

using std::chrono::steady_clock;

constexpr auto kCancelPoll = std::chrono::milliseconds(100);

Error still_owed(const PeerStatus& peer) {
  return {ErrorCode::kTimedOut,
          concat("the peer ", peer.name, peer.online ? "" : " is offline and",
                 peer.walking ? " has not had its full copy, and" : "", " is still owed ",
                 peer.walking ? "at least " : "", peer.owed_count, " changes",
                 peer.last_error.empty() ? "" : ": ", peer.last_error)};
}

}  // namespace

Replicator::Replicator(LocalStore& store, const Clock& clock, const Logger& logger)
    : store_(store), clock_(clock), logger_(logger) {
  store_.add_listener(*this);
}

Replicator::~Replicator() {
  stop();
  store_.remove_listener(*this);
}

Replicator::Links Replicator::links() {
  const std::lock_guard lock(mutex_);
  return links_;
}

void Replicator::release_log() {
  const std::lock_guard lock(release_mutex_);
  std::optional<BatchId> oldest;
  for (const auto& link : links()) {
    oldest = std::min(oldest.value_or(link->saved_cursor()), link->saved_cursor());
  }
  store_.release_changes(oldest);
}

void Replicator::set_peers(std::span<const SiteEntry> peers, const std::string& secret) {
  const Links old = links();
  std::vector<Uuid> ids;
  for (const SiteEntry& peer : peers) ids.push_back(peer.id);
  store_.set_peers(ids);

  Links next;
  Links added;
  for (const SiteEntry& peer : peers) {
    const auto same = std::find_if(old.begin(), old.end(), [&](const auto& link) {
      return link->settings().site.id == peer.id;
    });
    if (same != old.end() && (*same)->settings().site == peer &&
        (*same)->settings().secret == secret) {
      next.push_back(*same);
      continue;
    }
    if (same != old.end()) (*same)->stop();
    PeerLink::Settings settings{peer, secret, [this] { release_log(); }};
    next.push_back(added.emplace_back(
        std::make_shared<PeerLink>(store_, clock_, logger_, std::move(settings))));
  }
  for (const auto& link : old) {
    if (std::find(next.begin(), next.end(), link) == next.end()) link->stop();
  }
  {
    const std::lock_guard lock(mutex_);
    links_ = std::move(next);
  }
  release_log();
  if (!started_ || stopped_) return;
  for (const auto& link : added) link->start();
}

void Replicator::start() {
  started_ = true;
  for (const auto& link : links()) link->start();
}

void Replicator::stop() {
  stopped_ = true;
  for (const auto& link : links()) link->stop();
}

std::vector<PeerStatus> Replicator::statuses() {
  std::vector<PeerStatus> all;
  for (const auto& link : links()) all.push_back(link->status());
  std::sort(all.begin(), all.end(), [](const auto& a, const auto& b) { return a.name < b.name; });
  return all;
}

Result<void> Replicator::wait_for(BatchId batch, std::optional<Progress::Instant> deadline,
                                  const std::function<bool()>& cancelled) {
  const auto wait = [&](PeerLink& link, BatchId target) -> Result<void> {
    const Progress::Instant end = deadline.value_or(Progress::Instant::max());
    while (!link.wait_for(target, std::min(end, steady_clock::now() + kCancelPoll))) {
      if (steady_clock::now() >= end) return still_owed(link.status());
      const Links current = links();
      const bool linked = std::any_of(current.begin(), current.end(),
                                      [&](const auto& other) { return other.get() == &link; });
      if (stopped_ || !linked || (cancelled && cancelled())) {
        return Error{ErrorCode::kUnavailable, "the wait for the peers was interrupted"};
      }
    }
    return {};
  };
  for (const auto& link : links()) {
    XLFS_TRY(wait(*link, batch));
    XLFS_TRY(wait(*link, link->superseded_until()));
  }
  return {};
}

std::string_view Replicator::state_of(std::string_view bucket, std::string_view key,
                                      const ObjectVersion& version) {
  const Place place{std::string(bucket), std::string(key)};
  std::string_view worst;
  for (const auto& link : links()) {
    const std::string_view state = link->receipts().status(place, version);
    if (state == marks::kFailed) return state;
    if (worst != marks::kPending) worst = state;
  }
  return worst;
}

void Replicator::on_commit(const CommittedBatch&) {
  for (const auto& link : links()) link->wake();
}

void Replicator::visit(std::string_view bucket, std::string_view key,
                       std::span<const ObjectVersion> versions) {
  if (bucket == keys::kSystemBucket) return;
  for (const auto& link : links()) link->requeue({std::string(bucket), std::string(key)}, versions);
}

}  // namespace xlfs
