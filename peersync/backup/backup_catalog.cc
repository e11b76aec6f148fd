#include "peersync/backup/backup_catalog.h"

#include <algorithm>

#include "engine/base/digest.h"
#include "engine/base/time_format.h"
#include "peersync/remote/waiting.h"

namespace xlfs::backup {
namespace {

constexpr size_t kManifestsAtOnce = 16;

}  // namespace

Result<std::unique_ptr<BackupCatalog>> BackupCatalog::read(Destination& destination) {
  std::unique_ptr<BackupCatalog> catalog(new BackupCatalog(destination));
  for (const std::string_view directory : {kSentManifests, kMergedManifests})
    XLFS_TRY(catalog->find_manifests(directory));
  XLFS_TRY(catalog->read_manifests());
  XLFS_TRY(catalog->find_loose_pages());
  catalog->link();
  return catalog;
}

Result<void> BackupCatalog::find_manifests(std::string_view directory) {
  return destination_.list(directory, [&](const ListedVersion& listed) {
    const auto position =
        Position::parse(std::string_view(listed.object.key).substr(directory.size()));
    if (listed.is_delete_marker || !position ||
        listed.object.key != concat(directory, position->name()))
      return;
    if (!all_.empty() && all_.back().object.key == listed.object.key) all_.pop_back();
    all_.push_back({*position, listed.object, listed.stored_at});
  });
}

Result<void> BackupCatalog::read_manifests() {
  std::vector<FoundManifest*> unread;
  for (FoundManifest& found : all_) unread.push_back(&found);
  return remote::run_in_parallel(unread.size(), kManifestsAtOnce, [&](size_t i) -> Result<void> {
    FoundManifest& found = *unread[i];
    const auto bytes = destination_.read(found.object);
    if (!bytes && !is_lost_object(bytes.error())) return bytes.error();
    auto manifest = bytes ? decode_manifest(*bytes) : bytes.error();
    if (manifest) {
      found.manifest = manifest.take();
    } else {
      found.failure = manifest.error().message;
    }
    return {};
  });
}

// The pages of a manifest that is lost still say what they list. Those of the last attempt are
// taken.
Result<void> BackupCatalog::find_loose_pages() {
  std::map<Position, std::map<std::string, ListedVersion>> pages;
  XLFS_TRY(destination_.list(kPages, [&](const ListedVersion& listed) {
    const auto position =
        Position::parse(std::string_view(listed.object.key).substr(kPages.size()));
    if (position && !listed.is_delete_marker) pages[*position][listed.object.key] = listed;
  }));
  std::map<Position, FoundManifest*> known;
  for (FoundManifest& found : all_) known[found.position] = &found;
  for (const auto& [position, listed] : pages) {
    FoundManifest*& found = known[position];
    const ListedVersion& last = std::ranges::max_element(listed, {}, [](const auto& page) {
                                  return page.second.stored_at;
                                })->second;
    if (found == nullptr)
      found = &all_.emplace_back(FoundManifest{position,
                                               {concat(kSentManifests, position.name())},
                                               last.stored_at,
                                               {},
                                               "it is missing, or its run never ended"});
    const std::string attempt = last.object.key.substr(0, last.object.key.rfind('-'));
    for (const auto& [key, page] : listed) {
      if (!found->failure.empty() && key.starts_with(attempt))
        found->manifest.pages.push_back({page.object});
    }
  }
  return {};
}

// A prune that was interrupted leaves two manifests for a snapshot. Of those that are whole, the
// older one is taken, since a later one could be forged.
void BackupCatalog::link() {
  all_.sort([](const FoundManifest& a, const FoundManifest& b) {
    return std::tie(a.position.chain, a.position.number, a.stored_at) <
           std::tie(b.position.chain, b.position.number, b.stored_at);
  });
  std::map<std::pair<Uuid, uint64_t>, FoundManifest*> chosen;
  const auto rank = [](const FoundManifest& found) {
    return std::pair(found.is_whole, found.failure.empty());
  };
  for (FoundManifest& found : all_) {
    const auto [chain, number, base] = found.position;
    auto before = chosen.upper_bound({chain, base});
    if (base != 0 && before != chosen.begin() && (--before)->first.first == chain)
      found.previous = before->second;
    found.is_whole = found.failure.empty() &&
                     (base == 0 || (found.previous != nullptr && found.previous->is_whole &&
                                    found.previous->position.number == base));
    FoundManifest*& best = chosen[{chain, number}];
    if (best == nullptr || rank(found) > rank(*best)) best = &found;
  }
  for (const auto& [place, found] : chosen) {
    if (found->object.key.starts_with(kMergedManifests) && found->failure.empty())
      found->stored_at = std::min(found->stored_at, found->manifest.first_stored_at);
    if (!found->object.version.empty()) snapshots_.push_back(found);
  }
  std::ranges::stable_sort(snapshots_, {}, &FoundManifest::stored_at);
}

Result<const FoundManifest*> BackupCatalog::choose(std::string_view name) const {
  if (all_.empty())
    return Error(ErrorCode::kNotFound,
                 "there is no backup at this URL; give it as `xlfs backup list SITE` shows it");
  if (name.empty()) return snapshots_.empty() ? &all_.back() : snapshots_.back();
  std::vector<const FoundManifest*> matches;
  std::string choices;
  for (const FoundManifest* found : snapshots_) {
    if (found->position.name() == name) return found;
    if (!found->failure.empty() || found->manifest.name != name) continue;
    matches.push_back(found);
    choices += concat(choices.empty() ? "" : ", ", found->position.name(), " (stored ",
                      format_rfc3339(found->stored_at), ')');
  }
  if (matches.size() == 1) return matches.front();
  if (matches.empty())
    return Error(ErrorCode::kNotFound, "the backup has no readable snapshot ", printable(name),
                 "; see `xlfs backup list URL`");
  return invalid("several snapshots are called ", printable(name),
                 "; give one of these ids instead: ", choices);
}

Result<void> BackupCatalog::read_records(const FoundManifest& found,
                                         const std::function<void(Record)>& visit,
                                         const ProblemSink& on_problem) const {
  const auto [chain, number, base] = found.position;
  if (base != 0 && (found.previous == nullptr || found.previous->position.number != base))
    on_problem(concat("the manifest ", kSentManifests, Position{chain, base, base - 1}.name()),
               "it is missing");
  if (!found.failure.empty()) on_problem("the manifest " + found.object.key, found.failure);
  for (const Manifest::Page& page : found.manifest.pages) {
    auto bytes = destination_.read(page.object);
    if (!bytes && !is_lost_object(bytes.error())) return bytes.error();
    if (bytes && !page.digest.empty() && sha256(*bytes) != page.digest)
      bytes = Error(ErrorCode::kCorrupt, "it is damaged");
    auto records = bytes ? decode_page(*bytes) : bytes.error();
    if (!records) {
      on_problem("the manifest's page " + page.object.key,
                 records.error().message + ", so some files may be lacking or older");
      continue;
    }
    for (Record& record : *records) visit(std::move(record));
  }
  return {};
}

Result<Records> BackupCatalog::tree_of(const FoundManifest& found,
                                       const ProblemSink& on_problem) const {
  std::vector<const FoundManifest*> chain;
  for (const FoundManifest* next = &found; next != nullptr; next = next->previous)
    chain.push_back(next);
  Records tree;
  for (auto next = chain.rbegin(); next != chain.rend(); ++next)
    XLFS_TRY(read_records(
        **next, [&tree](Record record) { backup::apply(std::move(record), tree); }, on_problem));
  return tree;
}

}  // namespace xlfs::backup
