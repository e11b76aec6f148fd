#include "peersync/remote/name_cache.h"

#include <algorithm>
#include <set>

#include "engine/api/metadata_keys.h"

namespace xlfs::remote {
namespace {

constexpr size_t kMaxEntries = 250000;
constexpr size_t kMinDirectories = 16;
// A directory with more names than this is not listed just to find one.
constexpr size_t kSmallDirectory = 256;
// Asked for only one key, MinIO gives the directory's marker and says that there are no more.
constexpr size_t kShortestPage = 2;
// After so many requests for single names within the freshness time, pages are cheaper.
constexpr int kMaxSingleLookups = 32;
// A listing that expires sooner than this would serve too few lookups.
constexpr auto kShortestUsefulFreshness = 250ms;

// A key's prefix and name. A directory's marker has the directory as prefix, and the name "".
std::pair<std::string_view, std::string_view> split_key(std::string_view key) {
  const size_t start = key.rfind('/') + 1;
  return {key.substr(0, start), key.substr(start)};
}

// The prefix above a directory, and its name there.
std::pair<std::string_view, std::string_view> split_prefix(std::string_view prefix) {
  const size_t start = split_key(prefix.substr(0, prefix.size() - 1)).first.size();
  return {prefix.substr(0, start), prefix.substr(start)};
}

std::string_view without_last_character(std::string_view name) {
  while (!name.empty() && (name.back() & 0xc0) == 0x80) name.remove_suffix(1);
  return name.substr(0, std::max<size_t>(name.size(), 1) - 1);
}

}  // namespace

struct NameCache::Directory {
  std::string bucket;
  std::string prefix;
  KnownDirectory known;
  bool is_large = false;
  int single_lookups = 0;
  SteadyTime counting_since;
  // Set if its listings lack the objects' fields, which are then worth keeping in the client cache.
  bool uses_client_cache = false;
  size_t counted_entries = 0;
  // How many entries the directory had when it was last known in full.
  size_t whole_entries = 0;
  // The names known here while a file of the same name hid the directory from listings, and when
  // that file was removed.
  std::set<std::string> hidden;
  SteadyTime uncovered_at = SteadyTime::min();
  // When it, or one above it, was last moved away or into place. Earlier answers are void.
  SteadyTime moved_at = SteadyTime::min();
  // When an object was last known to be somewhere below it.
  SteadyTime had_object_at = SteadyTime::min();

  std::string cache_key() const { return concat("listing ", bucket, '/', prefix); }
};

NameCache::~NameCache() {
  for (const auto& entry : directories_) save(*entry.value);
}

Result<ObjectPtr> NameCache::object(std::string_view bucket, std::string_view key) {
  const SteadyTime since = oldest_fresh();
  const auto [prefix, name] = split_key(key);
  std::unique_lock lock(mutex_);
  const DirectoryPtr directory = directory_at(bucket, prefix);
  auto entry = directory->known.find(name, since);
  // An xlfs site does not list the file system's records.
  if (!entry && !key.starts_with(keys::kRecordPrefix)) {
    if (const auto page = page_for(*directory, name)) {
      lock.unlock();
      XLFS_TRY(list_page(*directory, *page));
      lock.lock();
      entry = directory->known.find(name, since);
    }
  }
  if (entry && !entry->object && !name.empty() && is_behind_a_file(bucket, prefix)) entry.reset();
  lock.unlock();
  if (entry && (!entry->object || entry->object->fields)) return entry->object;
  return head(bucket, key);
}

Result<NameCache::DirectoryFacts> NameCache::directory(std::string_view bucket,
                                                       std::string_view prefix) {
  const SteadyTime since = oldest_fresh();
  const auto [above, name] = split_prefix(prefix);
  std::unique_lock lock(mutex_);
  const DirectoryPtr parent = directory_at(bucket, above);
  const auto listed = parent->known.find(name, since);
  if (listed && !listed->exists && !is_behind_a_file(bucket, above)) return DirectoryFacts();

  // The page that has the directory's marker also serves the walk that is likely to follow.
  const DirectoryPtr directory = directory_at(bucket, prefix);
  std::optional<bool> is_occupied = directory->known.is_occupied(since);
  if (!is_occupied || !directory->known.find("", since)) {
    const size_t limit = directory->is_large ? kShortestPage : kSmallDirectory;
    lock.unlock();
    XLFS_TRY(list_page(*directory, {.limit = limit}));
    lock.lock();
    is_occupied = directory->known.is_occupied(since);
  }
  const bool is_proven = directory->had_object_at >= since || directory->known.has_object(since);
  lock.unlock();
  if (is_occupied == false) return DirectoryFacts();
  // MinIO goes on listing a prefix below which there are only delete markers, or leftovers.
  if (!is_proven) {
    const SteadyTime asked = steady_now();
    const bool has_object_below = XLFS_TRY(lister_.has_any(bucket, prefix));
    const std::lock_guard relocked(mutex_);
    parent->known.learn(name, {has_object_below, nullptr, {asked, steady_now()}});
    if (!has_object_below) return DirectoryFacts();
    directory->had_object_at = asked;
  }
  auto marker = XLFS_TRY(object(bucket, prefix));
  return DirectoryFacts{true, std::move(marker)};
}

Result<std::vector<std::string>> NameCache::names(std::string_view bucket,
                                                  std::string_view prefix) {
  std::unique_lock lock(mutex_);
  const DirectoryPtr directory = directory_at(bucket, prefix);
  for (bool is_known = directory->known.is_complete(oldest_fresh()); !is_known;) {
    lock.unlock();
    const SteadyTime asked = steady_now();
    Listing whole;
    do {
      Listing page = XLFS_TRY(lister_.list(bucket, prefix, {.token = whole.next_token}));
      whole.entries.merge(page.entries);
      whole.next_token = std::move(page.next_token);
    } while (!whole.next_token.empty());
    is_known = merge_listing(*directory, whole, "", asked);
    lock.lock();
  }
  std::vector<std::string> names = directory->known.names();
  names.insert(names.end(), directory->hidden.begin(), directory->hidden.end());
  return names;
}

Result<ObjectPtr> NameCache::head(std::string_view bucket, std::string_view key) {
  std::unique_lock lock(mutex_);
  const DirectoryPtr held = directory_at(bucket, split_key(key).first);
  lock.unlock();
  const SteadyTime asked = steady_now();
  auto reply = lister_.describe(bucket, key, {});
  const bool is_absent = reply.is(ErrorCode::kNotFound, ErrorCode::kNoSuchBucket);
  const ObjectPtr found = is_absent ? nullptr : XLFS_TRY(reply);
  learn(bucket, key, found, asked);
  return found;
}

ObjectPtr NameCache::last_known(std::string_view bucket, std::string_view key) {
  const auto [prefix, name] = split_key(key);
  const std::lock_guard lock(mutex_);
  return directory_at(bucket, prefix)->known.last_known(name);
}

void NameCache::learn(std::string_view bucket, std::string_view key, const ObjectPtr& object,
                      SteadyTime asked) {
  const auto [prefix, name] = split_key(key);
  const AnswerTimes seen{asked, steady_now()};
  const std::lock_guard lock(mutex_);
  const DirectoryPtr directory = directory_at(bucket, prefix);
  if (asked < directory->moved_at) return;
  if (object) note_ancestors(bucket, key, seen);
  directory->known.learn(name, {object != nullptr, object, seen});
  recount(*directory);
}

void NameCache::doubt(std::string_view bucket, std::string_view key) {
  const auto [prefix, name] = split_key(key);
  const std::lock_guard lock(mutex_);
  directory_at(bucket, prefix)->known.doubt(name);
  doubt_ancestors(bucket, prefix);
}

void NameCache::doubt_all(std::string_view bucket, std::string_view prefix) {
  const std::string path = concat(bucket, '/', prefix);
  const std::lock_guard lock(mutex_);
  for (const auto& entry : directories_) {
    Directory& directory = *entry.value;
    // A hard link elsewhere lists the file's other names.
    directory.known.doubt_mentions_of(prefix);
    if (!entry.key.starts_with(path)) continue;
    directory.known = {};
    directory.hidden.clear();
    directory.had_object_at = SteadyTime::min();
    directory.uncovered_at = directory.moved_at = steady_now();
  }
  doubt_ancestors(bucket, prefix);
}

void NameCache::note_removed(std::string_view bucket, std::string_view key) {
  learn(bucket, key, nullptr, steady_now());
  const std::lock_guard lock(mutex_);
  doubt_ancestors(bucket, split_key(key).first);
  // A directory that the removed file hid shows in listings again.
  if (const std::string prefix = concat(key, '/');
      directories_.contains(concat(bucket, '/', prefix))) {
    const DirectoryPtr uncovered = directory_at(bucket, prefix);
    uncovered->known.forget_listings();
    uncovered->uncovered_at = steady_now();
    doubt_ancestors(bucket, prefix);
  }
}

// While there is an object NAME, MinIO lists nothing below NAME/.
bool NameCache::is_behind_a_file(std::string_view bucket, std::string_view prefix) {
  if (prefix.empty()) return false;
  const auto [above, name] = split_prefix(prefix);
  return name.size() > 1 &&
         directory_at(bucket, above)->known.may_have(name.substr(0, name.size() - 1));
}

// A directory exists only while something is in it, so a removal puts all above it in doubt.
void NameCache::doubt_ancestors(std::string_view bucket, std::string_view prefix) {
  for (std::string_view below = prefix; !below.empty(); below = split_prefix(below).first) {
    const auto [above, directory_name] = split_prefix(below);
    directory_at(bucket, above)->known.doubt(directory_name);
    directory_at(bucket, below)->had_object_at = SteadyTime::min();
  }
}

Result<void> NameCache::list_page(Directory& directory, const Lister::Page& page) {
  for (;;) {
    const SteadyTime asked = steady_now();
    Listing listing = XLFS_TRY(lister_.list(directory.bucket, directory.prefix, page));
    while (listing.entries.empty() && !listing.next_token.empty()) {
      listing = XLFS_TRY(lister_.list(directory.bucket, directory.prefix,
                                      {.limit = page.limit, .token = listing.next_token}));
    }
    if (merge_listing(directory, listing, page.after.empty() ? "" : page.after + '\0', asked))
      return {};
  }
}

bool NameCache::merge_listing(Directory& directory, const Listing& listing, std::string first,
                              SteadyTime asked) {
  const bool lacks_fields = std::ranges::any_of(
      listing.entries, [](const auto& entry) { return entry.second && !entry.second->fields; });
  std::unique_lock lock(mutex_);
  if (lacks_fields && !std::exchange(directory.uses_client_cache, true)) {
    lock.unlock();
    const std::optional<std::string> saved = cache_.get(directory.cache_key());
    lock.lock();
    if (saved) directory.known.unpack(*saved);
    directory.whole_entries = directory.known.size();
  }
  if (asked < directory.uncovered_at) return false;
  if (is_behind_a_file(directory.bucket, directory.prefix)) {
    for (std::string& name : directory.known.names()) directory.hidden.insert(std::move(name));
  } else {
    directory.hidden.clear();
  }
  const bool is_last = listing.next_token.empty();
  if (first.empty() && is_last) directory.whole_entries = listing.entries.size();
  if (first.empty()) directory.is_large = !is_last || listing.entries.size() > kSmallDirectory;
  directory.known.learn(
      listing, std::move(first),
      is_last ? std::string(KnownDirectory::kEnd) : listing.entries.rbegin()->first,
      {asked, steady_now()});
  recount(directory);
  return true;
}

NameCache::DirectoryPtr NameCache::directory_at(std::string_view bucket, std::string_view prefix) {
  std::string path = concat(bucket, '/', prefix);
  if (const DirectoryPtr* const known = directories_.use(path)) {
    DirectoryPtr found = *known;
    // A busy directory is never evicted but gains an entry for each name tried, so it is reset.
    const bool is_held = found.use_count() > 2;
    if (!is_held && found->known.size() > found->whole_entries + kMaxEntries) {
      found->known = {};
      found->whole_entries = 0;
      recount(*found);
    }
    return found;
  }
  auto made = std::make_shared<Directory>(Directory{std::string(bucket), std::string(prefix)});
  directories_.put(std::move(path), made);
  recount(*made);
  return made;
}

// The page to list in order to find `name`, or nothing if a HEAD for the name is cheaper.
std::optional<Lister::Page> NameCache::page_for(Directory& directory, std::string_view name) {
  if (freshness_ < kShortestUsefulFreshness) return std::nullopt;
  if (!directory.is_large) return Lister::Page{.limit = kSmallDirectory};
  if (directory.counting_since < oldest_fresh()) {
    directory.counting_since = steady_now();
    directory.single_lookups = 0;
  }
  if (++directory.single_lookups <= kMaxSingleLookups) return std::nullopt;
  return Lister::Page{.after = std::max(directory.known.name_before(name),
                                        std::string(without_last_character(name)))};
}

void NameCache::note_ancestors(std::string_view bucket, std::string_view key, AnswerTimes seen) {
  const SteadyTime since = oldest_fresh();
  for (size_t start = 0, slash = 0; (slash = key.find('/', start)) != std::string_view::npos;
       start = slash + 1) {
    const std::string_view name = key.substr(start, slash + 1 - start);
    const DirectoryPtr parent = directory_at(bucket, key.substr(0, start));
    // A directory that was absent a moment ago holds only what has been put there since.
    if (const auto was = parent->known.find(name, since); was && !was->exists) {
      directory_at(bucket, key.substr(0, slash + 1))
          ->known.learn({}, "", std::string(KnownDirectory::kEnd), was->seen);
    }
    parent->known.learn(name, {true, nullptr, seen});
    parent->had_object_at = seen.answered;
    recount(*parent);
  }
}

void NameCache::recount(Directory& directory) {
  const size_t count = directory.known.size() + directory.hidden.size() + 1;
  entry_count_ += count - std::exchange(directory.counted_entries, count);
  // A few directories always stay, so one that exceeds the limit alone survives a walk through it.
  for (auto it = directories_.begin(); entry_count_ > kMaxEntries &&
                                       directories_.size() > kMinDirectories &&
                                       it != directories_.end();) {
    if (it->value.use_count() > 1) {
      ++it;
      continue;
    }
    save(*it->value);
    entry_count_ -= it->value->counted_entries;
    it = directories_.erase(it);
  }
}

void NameCache::save(const Directory& directory) {
  if (!directory.uses_client_cache) return;
  cache_.put(directory.cache_key(), std::make_shared<const std::string>(directory.known.pack()));
}

}  // namespace xlfs::remote
