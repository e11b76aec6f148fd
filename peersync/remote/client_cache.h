#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace xlfs::remote {

// Keeps copies of what the store has, across mounts. It may forget any of them at any time, but
// never gives bytes that were not put under that key. Thread-safe.
class ClientCache {
 public:
  virtual ~ClientCache() = default;

  // One of the values that were put under `key`, not always the last.
  virtual std::optional<std::string> get(std::string_view key) = 0;
  // Does not wait for a disk.
  virtual void put(std::string key, std::shared_ptr<const std::string> value) = 0;
};

}  // namespace xlfs::remote
