#include "engine/read/directory_cache.h"

#include <algorithm>

#include "engine/meta/key_name.h"

namespace xlfs {
namespace {

// Two items for each key of a full S3 page, and then some.
constexpr ptrdiff_t kWindow = 2048;
constexpr size_t kMaxDirectories = 8;
constexpr size_t kMaxAdded = 65536;
// Bounds how many deleted names pile up, and how long an abandoned listing takes memory.
constexpr auto kMaxAge = 1min;

}  // namespace

void DirectoryCache::forget(const std::string& directory, const Entry& entry) {
  const auto found = entries_.find(directory);
  if (found != entries_.end() && found->second.get() == &entry) entries_.erase(found);
}

DirectoryCache::Window DirectoryCache::window_of(const std::string& directory, const Entry& entry,
                                                 const std::string& first) {
  const auto begin = std::lower_bound(entry.items.begin(), entry.items.end(), Item{first});
  const auto end = begin + std::min(kWindow, entry.items.end() - begin);
  const bool is_last = end == entry.items.end();
  Window window;
  // Of two equal items, set_union keeps the added one, which may have a marker.
  std::set_union(entry.added.lower_bound({first}),
                 is_last ? entry.added.end() : entry.added.lower_bound(*end), begin, end,
                 std::back_inserter(window.items));
  if (is_last) {
    forget(directory, entry);
  } else {
    window.more_from = end->text;
  }
  return window;
}

Result<DirectoryCache::Window> DirectoryCache::next(const std::string& directory,
                                                    const std::string& first, const Reader& read) {
  const auto now = steady_now();
  std::unique_lock lock(mutex_);
  std::erase_if(entries_, [now](const auto& old) { return old.second->read_at < now - kMaxAge; });
  if (const auto found = entries_.find(directory);
      found != entries_.end() && !found->second->items.empty()) {
    return window_of(directory, *std::shared_ptr(found->second), first);
  }
  // The entry is added before the read begins, so that note() gives it whatever the read misses.
  const auto entry = std::make_shared<Entry>(Entry{now});
  entries_.emplace(directory, entry);
  lock.unlock();
  auto items = read();
  lock.lock();
  if (!items) {
    forget(directory, *entry);
    return items.error();
  }
  entry->items = items.take();
  Window window = window_of(directory, *entry, first);
  if (entries_.size() > kMaxDirectories) {
    const auto read_at = [](const auto& cached) { return cached.second->read_at; };
    entries_.erase(std::ranges::min_element(entries_, {}, read_at));
  }
  return window;
}

void DirectoryCache::note(std::string_view path) {
  const std::lock_guard lock(mutex_);
  std::erase_if(entries_, [path](const auto& cached) {
    if (!path.starts_with(cached.first)) return false;
    std::string_view name = path.substr(cached.first.size());
    name = name.substr(0, name.find('/'));
    if (name.ends_with(kMarkerSuffix)) name.remove_suffix(kMarkerSuffix.size());
    cached.second->added.insert({Item{std::string(name)}, Item{concat(name, '/')}});
    return cached.second->added.size() > kMaxAdded;
  });
}

}  // namespace xlfs
