#pragma once

#include <list>
#include <string>
#include <unordered_map>

namespace xlfs {

// A map that knows the order in which its entries were last used, and what they cost together. Its
// owner decides when to evict, and guards it against other threads.
template <typename Value>
class LruMap {
 public:
  struct Entry {
    std::string key;
    Value value;
    uint64_t cost = 0;
  };
  using Iterator = typename std::list<Entry>::iterator;

  // The least recently used entry is first.
  Iterator begin() { return entries_.begin(); }
  Iterator end() { return entries_.end(); }
  size_t size() const { return entries_.size(); }
  uint64_t cost() const { return cost_; }
  bool contains(std::string_view key) const { return by_key_.contains(key); }

  // Marks the entry as just used. Gives null if there is none.
  Value* use(std::string_view key) {
    const auto found = by_key_.find(key);
    if (found == by_key_.end()) return nullptr;
    entries_.splice(entries_.end(), entries_, found->second);
    return &found->second->value;
  }
  void put(std::string key, Value value, uint64_t cost = 0) {
    erase(key);
    const Iterator added = entries_.insert(end(), {std::move(key), std::move(value), cost});
    by_key_.emplace(added->key, added);
    cost_ += cost;
  }
  void erase(std::string_view key) {
    if (const auto found = by_key_.find(key); found != by_key_.end()) erase(found->second);
  }
  Iterator erase(Iterator entry) {
    cost_ -= entry->cost;
    by_key_.erase(entry->key);
    return entries_.erase(entry);
  }

 private:
  std::list<Entry> entries_;
  std::unordered_map<std::string_view, Iterator> by_key_;
  uint64_t cost_ = 0;
};

}  // namespace xlfs
