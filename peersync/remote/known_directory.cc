#include "peersync/remote/known_directory.h"

#include <algorithm>

#include "engine/base/codec.h"

namespace xlfs::remote {
namespace {

constexpr uint64_t kPackedFormat = 1;
constexpr size_t kMaxRanges = 64;
constexpr SteadyTime kNever = SteadyTime::min();

// What a listing leaves out is taken from what was known of the same object.
ObjectPtr completed(const ObjectPtr& listed, const ObjectPtr& known) {
  if (!listed || !known || listed->etag != known->etag || listed->modified != known->modified) {
    return listed;
  }
  return (listed->fields ? listed->fields == known->fields : known->has_lasting_fields) ? known
                                                                                        : listed;
}

}  // namespace

const KnownDirectory::Range* KnownDirectory::range_of(std::string_view name) const {
  const auto found = std::find_if(ranges_.rbegin(), ranges_.rend(), [name](const Range& range) {
    return range.first <= name && name <= range.last;
  });
  return found == ranges_.rend() ? nullptr : &*found;
}

std::optional<KnownDirectory::Entry> KnownDirectory::find(std::string_view name,
                                                          SteadyTime since) const {
  if (const auto found = entries_.find(name); found != entries_.end()) {
    return found->second.seen.answered >= since ? std::optional(found->second) : std::nullopt;
  }
  const Range* const range = range_of(name);
  if (range == nullptr || range->seen.answered < since) return std::nullopt;
  return Entry{.seen = range->seen};
}

ObjectPtr KnownDirectory::last_known(std::string_view name) const {
  const auto found = entries_.find(name);
  return found == entries_.end() ? nullptr : found->second.object;
}

bool KnownDirectory::may_have(std::string_view name) const {
  const auto found = entries_.find(name);
  return found != entries_.end() && found->second.exists;
}

std::optional<bool> KnownDirectory::is_occupied(SteadyTime since) const {
  bool is_sure = is_complete(since);
  for (const auto& [name, entry] : entries_) {
    if (entry.seen.answered < since) {
      is_sure = false;
    } else if (entry.exists) {
      return true;
    }
  }
  return is_sure ? std::optional(false) : std::nullopt;
}

bool KnownDirectory::has_object(SteadyTime since) const {
  return std::ranges::any_of(entries_, [since](const auto& named) {
    return named.second.object && named.second.seen.answered >= since;
  });
}

bool KnownDirectory::is_complete(SteadyTime since) const {
  return std::ranges::any_of(ranges_, [since](const Range& range) {
    return range.first.empty() && range.last == kEnd && range.seen.answered >= since;
  });
}

std::vector<std::string> KnownDirectory::names() const {
  std::vector<std::string> names;
  for (const auto& [name, entry] : entries_) {
    if (entry.exists) names.push_back(name);
  }
  return names;
}

std::string KnownDirectory::name_before(std::string_view name) const {
  const auto found = entries_.lower_bound(name);
  return found == entries_.begin() ? "" : std::prev(found)->first;
}

void KnownDirectory::learn(std::string_view name, Entry entry) {
  const auto found = entries_.find(name);
  if (found == entries_.end()) {
    const Range* const range = range_of(name);
    if (range == nullptr || range->seen.asked <= entry.seen.asked) {
      entries_.emplace(name, std::move(entry));
    }
  } else if (found->second.seen.asked <= entry.seen.asked) {
    found->second = std::move(entry);
  }
}

void KnownDirectory::learn(const Listing& listing, std::string first, std::string last,
                           AnswerTimes seen) {
  if (last < first) return;
  for (auto it = entries_.lower_bound(first); it != entries_.end() && it->first <= last;) {
    const bool is_gone =
        it->second.seen.asked <= seen.asked && !listing.entries.contains(it->first);
    it = is_gone ? entries_.erase(it) : std::next(it);
  }
  for (const auto& [name, object] : listing.entries) {
    learn(name, {true, completed(object, last_known(name)), seen});
  }
  std::erase_if(ranges_, [&](const Range& old) {
    return first <= old.first && old.last <= last && old.seen.asked <= seen.asked;
  });
  if (ranges_.size() >= kMaxRanges) ranges_.erase(ranges_.begin());
  const auto later =
      std::ranges::find_if(ranges_, [&](const Range& old) { return old.seen.asked > seen.asked; });
  ranges_.insert(later, {std::move(first), std::move(last), seen});
}

void KnownDirectory::doubt(std::string_view name) {
  learn(name, {true, nullptr, {steady_now(), kNever}});
}

void KnownDirectory::doubt_mentions_of(std::string_view text) {
  for (const auto& [name, entry] : entries_) {
    const ObjectPtr& object = entry.object;
    if (object && object->fields && object->fields->find(text) != std::string::npos) doubt(name);
  }
}

std::string KnownDirectory::pack() const {
  Encoder out;
  out.number(kPackedFormat);
  for (const auto& [name, entry] : entries_) {
    const ObjectPtr& object = entry.object;
    if (!object || !object->fields || !object->has_lasting_fields) continue;
    out.bytes(name).number(object->size_bytes).time(object->modified);
    out.bytes(object->etag).bytes(*object->fields);
  }
  return out.take();
}

void KnownDirectory::unpack(std::string_view bytes) {
  Decoder in(bytes);
  if (in.number() != kPackedFormat) return;
  while (in.ok() && !in.at_end()) {
    const std::string_view name = in.bytes();
    RemoteObject object{.size_bytes = in.number(),
                        .modified = in.time(),
                        .etag = in.string(),
                        .fields = in.string(),
                        .has_lasting_fields = true};
    if (!in.ok()) return;
    learn(name, {true, std::make_shared<const RemoteObject>(std::move(object)), {kNever, kNever}});
  }
}

}  // namespace xlfs::remote
