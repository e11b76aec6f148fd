#include "fusefs/posix/list_ahead.h"

#include <algorithm>

namespace xlfs {
namespace {

constexpr size_t kMaxDirectoriesAhead = 8;

}  // namespace

ListAhead::~ListAhead() {
  const std::lock_guard lock(mutex_);
  upcoming_.clear();
}

void ListAhead::note_begun(const std::string& directory) {
  const std::lock_guard lock(mutex_);
  const auto found = std::ranges::find(upcoming_, directory, &Upcoming::directory);
  streak_ = found != upcoming_.end() && found == upcoming_.begin() ? streak_ + 1 : streak_ / 2;
  streak_ = std::min(streak_, kMaxDirectoriesAhead);
  if (found != upcoming_.end()) upcoming_.erase(found);
  start_lister_if_due();
}

void ListAhead::note_subdirectories(std::vector<std::string> directories) {
  const std::lock_guard lock(mutex_);
  for (auto next = directories.rbegin(); next != directories.rend(); ++next) {
    upcoming_.push_front({std::move(*next)});
  }
  if (upcoming_.size() > kMaxUpcoming) upcoming_.resize(kMaxUpcoming);
  start_lister_if_due();
}

ListAhead::Upcoming* ListAhead::next_due() {
  for (size_t i = 0; i < std::min(streak_, upcoming_.size()); ++i) {
    if (!upcoming_[i].is_begun) return &upcoming_[i];
  }
  return nullptr;
}

void ListAhead::start_lister_if_due() {
  if (next_due() == nullptr || listers_ == kListingThreads) return;
  ++listers_;
  pool_.submit([this] { list_while_due(); });
}

void ListAhead::list_while_due() {
  std::unique_lock lock(mutex_);
  while (Upcoming* const next = next_due()) {
    next->is_begun = true;
    const std::string directory = next->directory;
    lock.unlock();
    list_(directory);
    lock.lock();
  }
  --listers_;
}

}  // namespace xlfs
