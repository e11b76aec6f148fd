#include "catalog/records/pointers.h"

#include <algorithm>
#include <set>

namespace xlfs::catalog {
namespace {

bool is_within(const Namespace& inner, const Namespace& outer) {
  return inner.size() >= outer.size() && std::equal(outer.begin(), outer.end(), inner.begin());
}

template <typename Index, typename Key>
void unlist(Index& index, const Key& key, const Uuid& id) {
  const auto found = index.find(key);
  if (found == index.end()) return;
  std::erase(found->second, id);
  if (found->second.empty()) index.erase(found);
}

}  // namespace

void Pointers::put(const Entry& entry) {
  if (const auto old = entries_.find(entry.id); old != entries_.end()) {
    unlist(names_, old->second.name, entry.id);
    unlist(homes_, old->second.home, entry.id);
    for (const std::string& directory : old->second.directories())
      unlist(directories_, directory, entry.id);
    entries_.erase(old);
  }
  if (entry.is_dropped) return;
  entries_[entry.id] = entry;
  names_[entry.name].push_back(entry.id);
  if (!entry.home.empty()) homes_[entry.home].push_back(entry.id);
  for (const std::string& directory : entry.directories())
    directories_[directory].push_back(entry.id);
}

void Pointers::apply(std::span<const Entry> changes) {
  const std::lock_guard lock(mutex_);
  for (const Entry& entry : changes) put(entry);
}

void Pointers::replace(std::span<const Entry> entries) {
  const std::lock_guard lock(mutex_);
  entries_.clear();
  names_.clear();
  homes_.clear();
  directories_.clear();
  for (const Entry& entry : entries) put(entry);
}

const Entry& Pointers::holder(const std::vector<Uuid>& claims) const {
  const auto named_at = [this](const Uuid& id) { return entries_.at(id).named_at; };
  return entries_.at(*std::ranges::max_element(claims, {}, named_at));
}

std::optional<Entry> Pointers::find(const Name& name) const {
  const std::lock_guard lock(mutex_);
  const auto found = names_.find(name);
  return found == names_.end() ? std::nullopt : std::optional(holder(found->second));
}

std::optional<Entry> Pointers::find(const Uuid& id) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(id);
  return found == entries_.end() ? std::nullopt : std::optional(found->second);
}

bool Pointers::has_namespace(const Namespace& space) const {
  const std::lock_guard lock(mutex_);
  const auto first = names_.lower_bound({space});
  return first != names_.end() && is_within(first->first.space, space);
}

bool Pointers::has_contents(const Namespace& space) const {
  const std::lock_guard lock(mutex_);
  const auto first = names_.upper_bound({space});
  return first != names_.end() && is_within(first->first.space, space);
}

std::vector<std::string> Pointers::list(const Namespace& space, Kind kind, std::string_view after,
                                        size_t limit) const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> found;
  if (kind != Kind::kNamespace) {
    for (auto next = names_.upper_bound({space, std::string(after)});
         next != names_.end() && next->first.space == space && found.size() < limit; ++next) {
      if (holder(next->second).kind == kind) found.push_back(next->first.leaf);
    }
    return found;
  }
  Name from{space};
  from.space.emplace_back(after);
  while (found.size() < limit) {
    // Skip to the first name after this child and all that is in it.
    from.space.back() += '\0';
    const auto next = names_.lower_bound(from);
    if (next == names_.end() || !is_within(next->first.space, space)) break;
    from.space.back() = found.emplace_back(next->first.space[space.size()]);
  }
  return found;
}

std::vector<Entry> Pointers::look_up(const DirectoryIndex& index, std::string_view key,
                                     bool is_prefix) const {
  const std::lock_guard lock(mutex_);
  std::vector<Entry> found;
  std::set<Uuid> seen;
  const auto take = [&](const std::vector<Uuid>& ids) {
    for (const Uuid& id : ids) {
      if (seen.insert(id).second) found.push_back(entries_.at(id));
    }
  };
  for (size_t end = key.find('/'); end != std::string_view::npos; end = key.find('/', end + 1)) {
    if (const auto outer = index.find(key.substr(0, end + 1)); outer != index.end()) {
      take(outer->second);
    }
  }
  for (auto inner = index.upper_bound(key);
       is_prefix && inner != index.end() && inner->first.starts_with(key); ++inner) {
    take(inner->second);
  }
  return found;
}

std::vector<Entry> Pointers::owners_of(std::string_view key) const {
  return look_up(homes_, key, key.ends_with('/'));
}

std::vector<Entry> Pointers::users_of(std::string_view key) const {
  return look_up(directories_, key, true);
}

std::vector<Entry> Pointers::all() const {
  const std::lock_guard lock(mutex_);
  std::vector<Entry> entries;
  for (const auto& [name, ids] : names_) {
    for (const Uuid& id : ids) entries.push_back(entries_.at(id));
  }
  return entries;
}

}  // namespace xlfs::catalog
