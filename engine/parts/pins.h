#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

namespace xlfs {

// Keeps a path from being swept while any copy of the pin lives.
using Pin = std::shared_ptr<const void>;

// The paths in the staged, pending and trash directories that are still needed. A pin may outlive
// the registry. Thread-safe.
class Pins {
 public:
  Pin pin(const std::string& path);
  bool is_pinned(const std::string& path) const;

 private:
  struct Counts {
    std::mutex mutex;
    std::unordered_map<std::string, size_t> by_path;
  };

  std::shared_ptr<Counts> counts_ = std::make_shared<Counts>();
};

}  // namespace xlfs
