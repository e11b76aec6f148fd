#pragma once

#include <list>

#include "engine/read/directory_cache.h"
#include "engine/read/key_change.h"

namespace xlfs {

// The keys that are committed but that the drives may not show yet, or may show half written. This
// lets readers go without locks. They look here first and take a *ticket*, a number that changes
// whenever the key does. After reading the drives they check that the ticket is the same.
// Thread-safe.
class PendingKeys {
 public:
  struct Lookup {
    // Null if the key is not pending, so that the drives have its latest state.
    std::shared_ptr<const KeyChange> change;
    uint64_t ticket = 0;
  };

  // Collects the directory names directly below a prefix under which keys move between sets.
  class Watch {
   public:
    Watch(PendingKeys& keys, const std::string& prefix);
    ~Watch();
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;

    std::vector<std::string> names() const;

   private:
    PendingKeys& keys_;
    std::list<std::pair<std::string, std::vector<std::string>>>::iterator own_;
  };

  void add(std::span<const std::shared_ptr<KeyChange>> keys);
  void clear();

  Lookup find(const std::string& path) const;
  // A prefix ends in '/', and its ticket changes with each key below it.
  uint64_t ticket_for(std::string_view path_or_prefix) const;
  bool is_unchanged(std::string_view path_or_prefix, uint64_t ticket) const {
    return ticket_for(path_or_prefix) == ticket;
  }
  // The directory names directly below `prefix`.
  std::vector<std::string> names_below(const std::string& prefix) const;
  bool has_below(const std::string& prefix) const;

  DirectoryCache& directories() { return directories_; }

 private:
  static constexpr size_t kStripes = 8192;

  static size_t stripe_of(std::string_view path);

  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<const KeyChange>, std::less<>> changes_;
  std::array<std::atomic<uint64_t>, kStripes> tickets_{};
  // The prefix and the names of each Watch.
  std::list<std::pair<std::string, std::vector<std::string>>> watches_;
  DirectoryCache directories_;
};

}  // namespace xlfs
