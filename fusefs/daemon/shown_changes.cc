#include "fusefs/daemon/shown_changes.h"

#include "engine/base/sleep.h"

namespace xlfs {
namespace {

constexpr std::string_view kChangeLogHolder = "mount";
// A batch counts as shown after one to two of these.
constexpr auto kShowingTime = 2s;

}  // namespace

ShownChanges::ShownChanges(LocalStore& store, KeptMemory& memory) : store_(store), memory_(memory) {
  if (!memory.is_inherited()) memory.last_batch_shown() = static_cast<uint64_t>(store.last_batch());
  store.hold_changes(kChangeLogHolder, BatchId{memory.last_batch_shown().load()});
}

void ShownChanges::start(Volume& volume) {
  if (memory_.is_inherited()) {
    auto batches = store_.changes(BatchId{memory_.last_batch_shown().load()}, SIZE_MAX);
    volume.repeat_changes(batches ? std::optional(batches.take()) : std::nullopt);
  }
  ticker_ = std::jthread([this](const std::stop_token& stop) {
    for (BatchId earlier = store_.last_batch(); sleep_unless_stopped(stop, kShowingTime);
         earlier = store_.last_batch()) {
      memory_.last_batch_shown() = static_cast<uint64_t>(earlier);
      store_.hold_changes(kChangeLogHolder, earlier);
    }
  });
}

}  // namespace xlfs
