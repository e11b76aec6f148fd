#include "engine/read/pending_keys.h"

namespace xlfs {

size_t PendingKeys::stripe_of(std::string_view path) {
  return std::hash<std::string_view>()(path) % kStripes;
}

PendingKeys::Watch::Watch(PendingKeys& keys, const std::string& prefix) : keys_(keys) {
  const std::lock_guard lock(keys_.mutex_);
  own_ = keys_.watches_.emplace(keys_.watches_.end(), prefix, std::vector<std::string>());
}

PendingKeys::Watch::~Watch() {
  const std::lock_guard lock(keys_.mutex_);
  keys_.watches_.erase(own_);
}

std::vector<std::string> PendingKeys::Watch::names() const {
  const std::lock_guard lock(keys_.mutex_);
  return own_->second;
}

void PendingKeys::add(std::span<const std::shared_ptr<KeyChange>> keys) {
  const std::lock_guard lock(mutex_);
  for (const auto& key : keys) {
    const std::string_view path = key->path;
    changes_[key->path] = key;
    directories_.note(path);
    for (auto& [prefix, names] : watches_) {
      if (key->left_sets.empty() || !path.starts_with(prefix)) continue;
      const std::string_view rest = path.substr(prefix.size());
      names.emplace_back(rest.substr(0, rest.find('/')));
    }
    ++tickets_[stripe_of(path)];
    for (size_t slash = path.find('/'); slash != path.npos; slash = path.find('/', slash + 1)) {
      ++tickets_[stripe_of(path.substr(0, slash + 1))];
    }
  }
}

void PendingKeys::clear() {
  decltype(changes_) done;
  const std::lock_guard lock(mutex_);
  done.swap(changes_);
}

PendingKeys::Lookup PendingKeys::find(const std::string& path) const {
  const std::lock_guard lock(mutex_);
  const auto found = changes_.find(path);
  return {found == changes_.end() ? nullptr : found->second, ticket_for(path)};
}

uint64_t PendingKeys::ticket_for(std::string_view path_or_prefix) const {
  return tickets_[stripe_of(path_or_prefix)];
}

std::vector<std::string> PendingKeys::names_below(const std::string& prefix) const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  for (auto next = changes_.lower_bound(prefix);
       next != changes_.end() && next->first.starts_with(prefix); ++next) {
    const std::string_view rest = std::string_view(next->first).substr(prefix.size());
    const std::string_view name = rest.substr(0, rest.find('/'));
    if (names.empty() || names.back() != name) names.emplace_back(name);
  }
  return names;
}

bool PendingKeys::has_below(const std::string& prefix) const {
  const std::lock_guard lock(mutex_);
  const auto next = changes_.lower_bound(prefix);
  return next != changes_.end() && next->first.starts_with(prefix);
}

}  // namespace xlfs
