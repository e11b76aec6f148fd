#include "fusefs/admin/burst_watch.h"

#include "fusefs/admin/json_state.h"

namespace xlfs {
namespace {

constexpr std::string_view kBurstState = "bursts";

BurstDetector::Memory load_burst_memory(LocalStore& store) try {
  BurstDetector::Memory memory;
  const auto saved = load_json_state(store, kBurstState);
  if (!saved || saved->empty()) return memory;
  for (const Json& hour : saved->at("hourly_losses"))
    memory.hourly_losses[from_unix_ns(hour.at(0))] = hour.at(1);
  if (const Json& burst = saved->at("burst"); !burst.is_null())
    memory.burst = {from_unix_ns(burst.at("began")), from_unix_ns(burst.at("last_seen")),
                    burst.at("losses"), burst.at("habit")};
  return memory;
} catch (const Json::exception&) {
  return {};
}

}  // namespace

BurstWatch::BurstWatch(LocalStore& store, const Clock& clock)
    : store_(store), clock_(clock), detector_(load_burst_memory(store)) {
  store_.add_listener(*this);
}

BurstWatch::~BurstWatch() {
  store_.remove_listener(*this);
}

void BurstWatch::on_commit(const CommittedBatch& batch) {
  // Without snapshots there is nothing to go back to, and nobody has asked to be warned.
  if (batch.writer == Writer::kInternal || store_.snapshots()->empty()) return;
  const auto [losses, since] = losses_in(batch);
  if (losses == 0) return;
  const std::lock_guard lock(mutex_);
  const bool was_calm = !detector_.burst(batch.committed_at);
  detector_.count(losses, since, batch.committed_at);
  is_unsaved_ = true;
  is_burst_unsaved_ = is_burst_unsaved_ || (was_calm && detector_.burst(batch.committed_at));
}

std::optional<BurstDetector::Burst> BurstWatch::burst() {
  const std::lock_guard lock(mutex_);
  return detector_.burst(clock_.now());
}

std::shared_ptr<const Snapshot> BurstWatch::last_good_snapshot() {
  const auto seen = burst();
  const Snapshots all = store_.snapshots();
  for (auto next = all->rbegin(); seen && next != all->rend(); ++next) {
    if (next->is_whole() && next->taken_at < seen->began) return {all, &*next};
  }
  return nullptr;
}

Result<void> BurstWatch::dismiss() {
  {
    const std::lock_guard lock(mutex_);
    detector_.dismiss();
    is_unsaved_ = true;
  }
  return save();
}

Result<void> BurstWatch::save(bool only_news) {
  const std::lock_guard saving(save_mutex_);
  std::unique_lock lock(mutex_);
  if (!(only_news ? is_burst_unsaved_ : is_unsaved_)) return {};
  is_unsaved_ = is_burst_unsaved_ = false;
  const auto [hourly_losses, seen] = detector_.memory();
  lock.unlock();
  Json state = {{"hourly_losses", Json::array()}, {"burst", nullptr}};
  for (const auto& [hour, losses] : hourly_losses)
    state["hourly_losses"].push_back({unix_ns(hour), losses});
  if (seen)
    state["burst"] = {{"began", unix_ns(seen->began)},
                      {"last_seen", unix_ns(seen->last_seen)},
                      {"losses", seen->losses},
                      {"habit", seen->habit}};
  return save_json_state(store_, kBurstState, std::move(state));
}

}  // namespace xlfs
