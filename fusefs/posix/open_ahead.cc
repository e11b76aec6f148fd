#include "fusefs/posix/open_ahead.h"

#include <algorithm>

#include "engine/base/slow_call_watch.h"
#include "fusefs/mapping/store_path.h"

namespace xlfs {
namespace {

constexpr size_t kMaxFilesAhead = 16;
// Slots expire soon, because an open version keeps its bytes on the drives even after deletion.
constexpr std::chrono::seconds kSlotLifetime(1);

}  // namespace

OpenAhead::~OpenAhead() {
  const std::lock_guard lock(mutex_);
  slots_.clear();
  stopped_.notify_all();
}

void OpenAhead::note_open(const Node& file) {
  if (store_ == nullptr || file.links.empty() || file.at) return;
  const auto& siblings = file.links[0].parent->directory->children;
  const auto self = siblings.find(file.links[0].name);
  if (file.id == expected_) {
    ++streak_;
  } else if (expected_ != kTopNode) {
    streak_ /= 2;
  }

  expected_ = kTopNode;
  const size_t wanted = std::min(streak_, kMaxFilesAhead);
  std::vector<const StoredName*> names;
  size_t seen = 0;
  for (auto it = std::next(self); it != siblings.end() && seen < 2 * kMaxFilesAhead; ++it, ++seen) {
    const Node& next = *it->second;
    if (!S_ISREG(next.attributes.mode)) continue;
    if (expected_ == kTopNode) expected_ = next.id;
    if (names.size() == wanted) break;
    if (!next.file && !next.unsettled && !next.stored.empty()) names.push_back(next.stored.data());
  }
  if (!names.empty()) request(names);
}

void OpenAhead::request(const std::vector<const StoredName*>& names) {
  const std::lock_guard lock(mutex_);
  for (const StoredName* name : names) {
    if (std::ranges::find(slots_, name->path, &Slot::path) != slots_.end()) continue;
    if (slots_.size() == 4 * kMaxFilesAhead) slots_.pop_front();
    slots_.push_back(std::make_shared<Slot>(Slot{name->path, name->version}));
    pool_.submit([this] { open_next(); });
  }
  if (!std::exchange(is_watching_, true)) pool_.submit([this] { drop_unused(); });
}

std::shared_ptr<const OpenVersion> OpenAhead::take(const StoredName& name) {
  std::unique_lock lock(mutex_);
  const auto found = std::ranges::find(slots_, name.path, &Slot::path);
  if (found == slots_.end()) return nullptr;
  const std::shared_ptr<Slot> slot = *found;
  slots_.erase(found);
  if (slot->is_begun && !slot->done_at) SlowCallWatch::announce();
  opened_.wait(lock, [&] { return slot->done_at || !slot->is_begun; });
  const auto& open = slot->version;
  return open && open->version.stamp == name.stamp && open->version.id == name.version ? open
                                                                                       : nullptr;
}

void OpenAhead::open_next() {
  std::unique_lock lock(mutex_);
  const auto next = std::ranges::find_if(slots_, [](const auto& slot) { return !slot->is_begun; });
  if (next == slots_.end()) return;
  const std::shared_ptr<Slot> slot = *next;
  slot->is_begun = true;
  lock.unlock();
  // Errors are ignored, since the real open of the file will meet and report them.
  auto opened = store_->open(bucket_of(slot->path), key_of(slot->path), slot->id);
  lock.lock();
  if (opened) slot->version = opened.take();
  slot->done_at = steady_now();
  opened_.notify_all();
}

void OpenAhead::drop_unused() {
  std::unique_lock lock(mutex_);
  while (!stopped_.wait_for(lock, kSlotLifetime, [this] { return slots_.empty(); })) {
    slots_.remove_if([old = steady_now() - kSlotLifetime](const auto& slot) {
      return slot->done_at && *slot->done_at < old;
    });
  }
  is_watching_ = false;
}

}  // namespace xlfs
