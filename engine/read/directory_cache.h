#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "engine/base/result.h"

namespace xlfs {

// Keeps the sorted names of a few large directories from one page of a listing to the next.
// Otherwise each page would read and sort all of them. Deleted names are not removed. Thread-safe.
class DirectoryCache {
 public:
  // Each name in a directory gives two items, "NAME" and "NAME/". Others may sort between the two.
  struct Item {
    std::string text;
    bool may_have_marker = true;

    friend bool operator<(const Item& a, const Item& b) { return a.text < b.text; }
  };
  using Items = std::vector<Item>;
  // Reads all the items of a directory, sorted.
  using Reader = std::function<Result<Items>()>;

  struct Window {
    Items items;
    // The first item after this window, if there is one.
    std::optional<std::string> more_from;
  };

  // Some of the items from `first` on. `directory` is an object path and a '/'.
  Result<Window> next(const std::string& directory, const std::string& first, const Reader& read);
  // Call this for each key that is committed, once a Reader would see it.
  void note(std::string_view path);

 private:
  struct Entry {
    SteadyTime read_at;
    // Empty while the directory is being read.
    Items items;
    std::set<Item> added;
  };

  // Drops the entry from the cache if this is its last window.
  Window window_of(const std::string& directory, const Entry& entry, const std::string& first);
  void forget(const std::string& directory, const Entry& entry);

  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Entry>, std::less<>> entries_;
};

}  // namespace xlfs
