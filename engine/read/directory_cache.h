#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <vector>

#include "engine/base/result.h"

namespace xlfs {

// Keeps the sorted names of a few large directories from one page of a listing to the next, which
// would otherwise each read and sort all of them. Names that have since died stay. Thread-safe.
class DirectoryCache {
 public:
  // Each name of a directory twice, as "NAME" and as "NAME/". Other names may sort between the two.
  struct Item {
    std::string text;
    bool may_have_marker = true;

    friend bool operator<(const Item& a, const Item& b) { return a.text < b.text; }
  };
  using Items = std::vector<Item>;
  // Gives all of them, sorted.
  using Reader = std::function<Result<Items>()>;

  struct Window {
    Items items;
    // The first item after those, if there is one.
    std::optional<std::string> more_from;
  };

  // Some of the items from `first` on. `directory` is an object path and a '/'.
  Result<Window> next(const std::string& directory, const std::string& first, const Reader& read);
  // For each key that is committed, once a Reader can see it.
  void note(std::string_view path);

 private:
  struct Entry {
    SteadyTime read_at;
    // Empty while they are being read.
    Items items;
    std::set<Item> added;
  };

  // Lets go of the entry at its last window.
  Window window_of(const std::string& directory, const Entry& entry, const std::string& first);
  void forget(const std::string& directory, const Entry& entry);

  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Entry>, std::less<>> entries_;
};

}  // namespace xlfs
