#include "peersync/bucket/event_queue.h"

#include <doctest/doctest.h>

#include "engine/base/text.h"
#include "tests/support/engine/test_store.h"

namespace xlfs {
namespace {

TEST_CASE("an event queue keeps its order and its bound through power loss") {
  TestStore store;
  store.make_bucket("bkt");
  const auto open = [&store] {
    return EventQueue::open("hook", store.store(), store.clock(), store.logger()).take();
  };
  std::vector<Event> events;
  for (int i = 0; i < 250; ++i) events.push_back({.batch = store->last_batch(), .key = concat(i)});
  {
    const auto queue = open();
    queue->push(events, {}, 240).take();
    queue->pop(30, queue->front()->size()).take();
  }
  store.cut_power();
  store.restart();

  const auto queue = open();
  // As after a crash, when the change log is read again.
  queue->push(events, {}, 240).take();
  CHECK(queue->counts().queued == 210);
  CHECK(queue->counts().dropped == 10);
  int next = 30;
  for (auto page = queue->front().take(); !page.empty(); page = queue->front().take()) {
    for (const Event& event : page) CHECK(event.key == concat(next++));
    queue->pop(page.size(), page.size()).take();
  }
  CHECK(next == 240);
  CHECK(state_names(store.store(), "events/")->size() == 1);
}

}  // namespace
}  // namespace xlfs
