#include "engine/parts/pins.h"

namespace xlfs {

Pin Pins::pin(const std::string& path) {
  {
    const std::lock_guard lock(counts_->mutex);
    ++counts_->by_path[path];
  }
  return Pin(counts_.get(), [counts = counts_, path](const void*) {
    const std::lock_guard lock(counts->mutex);
    const auto found = counts->by_path.find(path);
    if (--found->second == 0) counts->by_path.erase(found);
  });
}

bool Pins::is_pinned(const std::string& path) const {
  const std::lock_guard lock(counts_->mutex);
  return counts_->by_path.contains(path);
}

}  // namespace xlfs
