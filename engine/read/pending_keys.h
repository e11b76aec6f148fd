#pragma once

#include <unordered_set>

#include "engine/read/directory_cache.h"
#include "engine/read/key_change.h"

namespace xlfs {

// The keys that are committed but that the drives may not show yet, or may show half written. It
// lets readers go without locks: they look here first, and afterwards check that what they then
// read from the drives was not changed meanwhile. Thread-safe.
class PendingKeys {
 public:
  struct Lookup {
    // Null if the drives have the last word.
    std::shared_ptr<const KeyChange> change;
    uint64_t ticket = 0;
  };

  void add(std::span<const std::shared_ptr<KeyChange>> keys);
  void clear();

  Lookup find(const std::string& path) const;
  // A prefix ends in '/', and changes with each key below it.
  uint64_t ticket_for(std::string_view path_or_prefix) const;
  bool is_unchanged(std::string_view path_or_prefix, uint64_t ticket) const {
    return ticket_for(path_or_prefix) == ticket;
  }
  // The directory names directly below `prefix`.
  std::vector<std::string> names_below(const std::string& prefix) const;
  bool has_below(const std::string& prefix) const;

  // Remembers, within a bound, that nothing below `prefix` was live when `ticket` was taken.
  void note_dead(const std::string& prefix, uint64_t ticket);
  bool is_dead(const std::string& prefix) const;

  DirectoryCache& directories() { return directories_; }

 private:
  static constexpr size_t kStripes = 8192;

  static size_t stripe_of(std::string_view path);

  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const KeyChange>, std::less<>> changes_;
  std::array<std::atomic<uint64_t>, kStripes> tickets_{};
  std::unordered_set<std::string> dead_prefixes_;
  size_t dead_bytes_ = 0;
  DirectoryCache directories_;
};

}  // namespace xlfs
