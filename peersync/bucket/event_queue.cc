#include "peersync/bucket/event_queue.h"

#include <algorithm>

namespace xlfs {
namespace {

constexpr uint64_t kFormatVersion = 1;
// This is also the most events that a target is sent twice after a crash.
constexpr size_t kEventsPerPage = 100;

std::string encode_page(std::span<const Event> events) {
  Encoder out;
  out.number(kFormatVersion).number(events.size());
  for (const Event& event : events) event.encode(out);
  return out.take();
}

// Gives no events if the page is damaged.
std::vector<Event> decode_page(std::string_view bytes) {
  Decoder in(bytes);
  if (in.number() != kFormatVersion) return {};
  std::vector<Event> events;
  for (size_t left = in.count(); left > 0 && in.ok(); --left) events.push_back(Event::decode(in));
  return in.ok() ? events : std::vector<Event>();
}

}  // namespace

EventQueue::EventQueue(std::string_view target, LocalStore& store, const Clock& clock,
                       const Logger& logger)
    : target_(target), store_(store), clock_(clock), logger_(logger) {}

Result<std::unique_ptr<EventQueue>> EventQueue::open(std::string_view target, LocalStore& store,
                                                     const Clock& clock, const Logger& logger) {
  std::unique_ptr<EventQueue> queue(new EventQueue(target, store, clock, logger));
  const auto stored = store.load_state(queue->name_of({}));
  if (stored.is(ErrorCode::kNotFound)) return queue;
  if (!stored) return stored.error();
  Decoder in(*stored);
  if (in.number() != kFormatVersion) {
    return Error(ErrorCode::kUnsupported, "a newer xlfs wrote its queue; run that version");
  }
  State& state = queue->state_;
  state = {in.number(), in.number(), in.number(), BatchId{in.number()}, {in.number(), in.number()}};
  if (!in.ok()) return Error(ErrorCode::kCorrupt, "its queue is damaged");
  // The batches are counted anew if the logs were set aside.
  if (state.last_batch > store.last_batch()) state.last_batch = {};
  return queue;
}

std::string EventQueue::name_of(std::optional<uint64_t> page) const {
  return concat("events/", to_hex(target_), '/', page ? concat(*page) : "queue");
}

EventQueue::State EventQueue::state() {
  const std::lock_guard lock(mutex_);
  return state_;
}

QueueCounts EventQueue::counts() {
  return state().counts;
}

Result<void> EventQueue::commit(StateBatch& batch, const State& next) {
  Encoder out;
  out.number(kFormatVersion).number(next.first_page).number(next.next_page).number(next.taken);
  out.number(static_cast<uint64_t>(next.last_batch));
  batch.save(name_of({}), out.number(next.counts.queued).number(next.counts.dropped).take());
  XLFS_TRY(batch.commit());
  const std::lock_guard lock(mutex_);
  state_ = next;
  return {};
}

Result<void> EventQueue::push(std::vector<Event> logged, std::vector<Event> unlogged,
                              uint64_t limit) {
  const std::lock_guard change(change_mutex_);
  State next = state();
  std::erase_if(logged, [&next](const Event& event) { return event.batch <= next.last_batch; });
  if (!logged.empty()) next.last_batch = logged.back().batch;
  // The event of a read carries the last batch before it, and so goes after that batch's events.
  std::vector<Event> events;
  std::ranges::merge(logged, unlogged, std::back_inserter(events), {}, &Event::batch,
                     &Event::batch);
  if (events.empty()) return {};

  const size_t kept =
      std::min<uint64_t>(events.size(), limit - std::min(limit, next.counts.queued));
  if (kept < events.size() && !next.counts.is_full) {
    logger_.error("the queue of notify_webhook:", target_, " is full, so new events are ",
                  "dropped; bring its endpoint back or raise queue_limit");
  }
  next.counts = {next.counts.queued + kept, next.counts.dropped + events.size() - kept,
                 kept < events.size()};
  StateBatch batch(store_, clock_);
  for (size_t start = 0; start < kept; start += kEventsPerPage) {
    const size_t count = std::min(kEventsPerPage, kept - start);
    batch.save(name_of(next.next_page++), encode_page(std::span(events).subspan(start, count)));
  }
  return commit(batch, next);
}

Result<std::vector<Event>> EventQueue::front() {
  for (State now = state(); now.first_page < now.next_page; now = state()) {
    const auto stored = store_.load_state(name_of(now.first_page));
    if (!stored && !stored.is(ErrorCode::kNotFound, ErrorCode::kCorrupt)) {
      return stored.error();
    }
    std::vector<Event> events = stored ? decode_page(*stored) : std::vector<Event>();
    if (now.taken < events.size()) {
      events.erase(events.begin(), events.begin() + static_cast<ptrdiff_t>(now.taken));
      return events;
    }
    logger_.error("some events for notify_webhook:", target_, " are damaged and lost");
    XLFS_TRY(pop(0, 0));
  }
  return std::vector<Event>();
}

Result<void> EventQueue::pop(size_t count, size_t out_of) {
  const std::lock_guard change(change_mutex_);
  State next = state();
  StateBatch batch(store_, clock_);
  next.taken += count;
  if (count == out_of) {
    batch.remove(name_of(next.first_page++));
    next.taken = 0;
  }
  next.counts.queued -= next.first_page == next.next_page
                            ? next.counts.queued
                            : std::min<uint64_t>(count, next.counts.queued);
  next.counts.is_full = false;
  return commit(batch, next);
}

}  // namespace xlfs
