#include "engine/read/child_reader.h"

#include <algorithm>

#include "engine/meta/key_name.h"

namespace xlfs {
namespace {

constexpr size_t kMaxListings = 32;
constexpr size_t kMaxNamesKept = 4096;
constexpr size_t kMaxChildrenRead = 512;
constexpr size_t kMaxChildBytes = 4 * kKiB;
constexpr std::chrono::seconds kListingLifetime(2);

std::vector<std::string> texts_of(DirectoryCache::Items names) {
  std::vector<std::string> texts;
  texts.reserve(names.size());
  for (DirectoryCache::Item& name : names) texts.push_back(std::move(name.text));
  return texts;
}

size_t held_bytes(const XlMeta& meta) {
  return meta.size() == 0 ? 0 : meta.size_bytes();
}

}  // namespace

std::shared_ptr<ChildReader::Listing> ChildReader::find(const Bucket& bucket,
                                                        std::string_view directory) {
  const auto now = steady_now();
  listings_.remove_if([now](const auto& old) { return old->used_at < now - kListingLifetime; });
  for (const auto& listing : listings_) {
    if (listing->directory != directory || listing->bucket != bucket.trash) continue;
    if (!reader_.pending_keys().is_unchanged(directory, listing->ticket)) break;
    listing->used_at = now;
    return listing;
  }
  return nullptr;
}

Result<std::vector<std::string>> ChildReader::names(const Bucket& bucket, std::string_view prefix) {
  const std::string directory = concat(bucket.metadata.info.name, '/', prefix);
  std::unique_lock lock(mutex_);
  if (const auto known = find(bucket, directory)) {
    const std::shared_future<void> ended = known->ended;
    lock.unlock();
    ended.wait();
    lock.lock();
    if (known->names) return texts_of(*std::exchange(known->names, std::nullopt));
  }

  std::promise<void> end;
  const auto listing = std::make_shared<Listing>(
      Listing{bucket.trash, directory, reader_.pending_keys().ticket_for(directory),
              end.get_future(), steady_now()});
  listings_.push_front(listing);
  if (listings_.size() > kMaxListings) listings_.pop_back();
  lock.unlock();
  auto names = fill(*listing, prefix);
  end.set_value();
  return texts_of(XLFS_TRY(names));
}

bool ChildReader::is_cold(const std::string& directory,
                          std::span<const DirectoryCache::Item> names) {
  return !names.empty() &&
         !reader_.is_warm(concat(directory, names.back().text,
                                 names.back().may_have_marker ? kMarkerSuffix : ""));
}

Result<DirectoryCache::Items> ChildReader::fill(Listing& listing, std::string_view prefix) {
  const std::string& directory = listing.directory;
  DirectoryCache::Items names = XLFS_TRY(
      names_in(reader_, std::string_view(directory).substr(0, directory.find('/')), prefix));

  std::map<std::string, KeyReader::Name, std::less<>> children;
  const auto first = std::span(names).first(std::min(names.size(), kMaxChildrenRead));
  if (is_cold(directory, first)) {
    std::vector<std::string> paths;
    for (const auto& [name, may_have_marker] : first) {
      paths.push_back(directory + name);
      if (may_have_marker) paths.push_back(concat(directory, name, kMarkerSuffix));
    }
    reader_.warm(std::move(paths));
    for (const auto& [name, may_have_marker] : first) {
      // child() will meet any error again, and report it.
      auto read = reader_.read_name(directory + name, may_have_marker);
      if (read && held_bytes(read->object) + held_bytes(read->marker) <= kMaxChildBytes) {
        children.emplace_hint(children.end(), name, read.take());
      }
    }
  }

  std::set<std::string, std::less<>> with_marker;
  for (const auto& [name, may_have_marker] : names) {
    if (may_have_marker) with_marker.emplace_hint(with_marker.end(), name);
  }

  const std::lock_guard lock(mutex_);
  listing.children = std::move(children);
  if (with_marker.size() <= kMaxNamesKept) listing.with_marker = std::move(with_marker);
  if (names.size() <= kMaxNamesKept) listing.names = names;
  return names;
}

Result<Child> ChildReader::child(const Bucket& bucket, std::string_view prefix,
                                 std::string_view name, const std::optional<Moment>& at) {
  if (!is_valid_segment(name) || !is_valid_directory(prefix)) return Child();
  const std::string directory = concat(bucket.metadata.info.name, '/', prefix);
  std::optional<KeyReader::Name> found;
  bool may_have_marker = true;
  {
    const std::lock_guard lock(mutex_);
    if (const auto listing = find(bucket, directory)) {
      may_have_marker = !listing->with_marker || listing->with_marker->contains(name);
      if (const auto kept = listing->children.find(name); kept != listing->children.end()) {
        found = std::move(listing->children.extract(kept).mapped());
      }
    }
  }
  if (!found) found = XLFS_TRY(reader_.read_name(concat(directory, name), may_have_marker));
  return child_of(reader_, bucket.metadata.info.name, concat(prefix, name), *found, at);
}

}  // namespace xlfs
