// The past of a bucket on any S3 store, worked out from its versions.

#include "engine/base/time_format.h"
#include "peersync/http/syntax.h"
#include "peersync/remote/answer_cache.h"
#include "peersync/remote/remote_past.h"

namespace xlfs::remote {
namespace {

using Version = VersionListing::Version;
using Versions = std::vector<Version>;

constexpr std::chrono::minutes kSettingsLifetime(1);

// What a key's versions, newest first, say of one time.
struct State {
  // Null if the key had no object then.
  const Version* version = nullptr;
  bool is_known = true;
};

State state_at(const Versions& versions, Timestamp at) {
  for (const Version& version : versions) {
    if (version.object.modified <= at) return {version.is_delete_marker ? nullptr : &version};
  }
  // A null version replaced whatever was there without a trace, and a delete marker hid something.
  return {.is_known = versions.empty() || (versions.back().object.version_id != "null" &&
                                           !versions.back().is_delete_marker)};
}

// How long the lifecycle rules leave a replaced version at least, if they expire any.
std::optional<std::chrono::days> shortest_life_in(const XmlElement& rules) {
  std::optional<std::chrono::days> shortest;
  for (const XmlElement& rule : rules.children) {
    const XmlElement* const expiry = rule.find("NoncurrentVersionExpiration");
    if (expiry == nullptr || rule.text_of("Status") != "Enabled") continue;
    const std::chrono::days life(
        parse_integer<uint16_t>(trim(expiry->text_of("NoncurrentDays"))).value_or(0));
    shortest = std::min(life, shortest.value_or(life));
  }
  return shortest;
}

class VersionedPast final : public RemotePast {
 public:
  VersionedPast(S3Client& client, Lister& lister, OpenObjects& objects,
                std::chrono::milliseconds freshness)
      : RemotePast(client, lister, objects), freshness_(freshness) {}

  Result<std::vector<std::string>> child_names(std::string_view bucket, std::string_view prefix,
                                               Timestamp at) override {
    std::vector<std::string> names;
    for (const auto listing = XLFS_TRY(directory(bucket, prefix, at));
         const auto& [name, versions] : listing->entries) {
      const State state = state_at(versions, at);
      if (name.ends_with('/') || state.version != nullptr || !state.is_known) names.push_back(name);
    }
    return names;
  }

  Result<Child> child(std::string_view bucket, std::string_view prefix, std::string_view name,
                      Timestamp at) override {
    const auto listing = XLFS_TRY(directory(bucket, prefix, at));
    const std::string key = concat(prefix, name);
    Child child;
    if (const auto file = listing->entries.find(name); file != listing->entries.end()) {
      const State state = state_at(file->second, at);
      if (!state.is_known) {
        return Error(ErrorCode::kIo, "what ", bucket, '/', key, " was at ", format_rfc3339(at),
                     " is not known, since its versions do not reach that far");
      }
      if (state.version != nullptr) child.object = XLFS_TRY(describe(bucket, key, *state.version));
    }
    child.is_directory =
        listing->entries.contains(concat(name, '/')) && XLFS_TRY(had_entry(bucket, key + '/', at));
    if (child.is_directory) child.marker = XLFS_TRY(own_marker(bucket, key + '/', at));
    return child;
  }

  // MinIO keeps no earlier versions of a marker, and none at all of one that has been deleted.
  Result<std::optional<ObjectVersion>> own_marker(std::string_view bucket, std::string_view prefix,
                                                  Timestamp at) override {
    const std::string_view key = prefix.empty() ? keys::kBucketMarker : prefix;
    if (prefix.empty()) XLFS_TRY(check_reaches(bucket, at));
    auto found = directory(bucket, key, at);
    if (prefix.empty() && found.is(ErrorCode::kAccessDenied)) return std::optional<ObjectVersion>();
    const auto listing = XLFS_TRY(found);
    const auto own = listing->entries.find("");
    const Versions markers = own == listing->entries.end() ? Versions() : own->second;
    if (const Version* const then = state_at(markers, at).version)
      return std::optional(XLFS_TRY(describe(bucket, key, *then)));
    const auto later = std::ranges::find(markers, false, &Version::is_delete_marker);
    if (later != markers.end()) {
      const ObjectVersion marker = XLFS_TRY(describe(bucket, key, *later));
      return std::optional(stand_in_marker(&marker, at));
    }
    // A directory that is still there without a marker is as open now as it can have been then.
    if (prefix.empty() || XLFS_TRY(S3Lister(client_).has_any(bucket, prefix)))
      return std::optional<ObjectVersion>();
    return std::optional(stand_in_marker(nullptr, at));
  }

  Result<std::vector<ObjectVersion>> versions(std::string_view bucket,
                                              std::string_view key) override {
    std::vector<ObjectVersion> all;
    VersionListing listing = XLFS_TRY(list(bucket, key, true));
    for (const auto& [object, is_delete_marker, is_latest] : listing.entries[""]) {
      all.push_back({.id = id_for(object.version_id),
                     .stamp = object.modified,
                     .delete_marker = is_delete_marker,
                     .size_bytes = object.size_bytes,
                     .user = {{std::string(keys::kEtag), object.etag}},
                     .system = {{std::string(kVersionName), object.version_id}}});
    }
    return all;
  }

 private:
  using Reach = std::optional<std::chrono::days>;

  Result<ObjectVersion> describe(std::string_view bucket, std::string_view key,
                                 const Version& listed) {
    const ObjectPtr object = XLFS_TRY(pinned(bucket, key, listed.object.version_id));
    if (object->etag == listed.object.etag) return version_of(key, *object);
    return Error(ErrorCode::kStale, bucket, '/', key, " has just been replaced");
  }

  // An entry whose state is not known counts, so that looking it up gives the error.
  Result<bool> had_entry(std::string_view bucket, const std::string& prefix, Timestamp at) {
    const auto listing = XLFS_TRY(directory(bucket, prefix, at));
    for (const auto& [name, versions] : listing->entries) {
      const State state = state_at(versions, at);
      if (state.version != nullptr || (!state.is_known && !name.empty())) return true;
    }
    for (const auto& [name, versions] : listing->entries) {
      if (name.ends_with('/') && XLFS_TRY(had_entry(bucket, prefix + name, at))) return true;
    }
    return false;
  }

  // A version that has expired leaves no trace, so a state is known only as far as none can have.
  Result<void> check_reaches(std::string_view bucket, Timestamp at) {
    const auto ask = [&](uint64_t&, std::chrono::milliseconds& lifetime) -> Result<Reach> {
      XLFS_TRY(check_versioned(bucket));
      lifetime = kSettingsLifetime;
      const auto reply =
          client_.call({.bucket = std::string(bucket), .query = {{"lifecycle", ""}}});
      if (!reply && is_outage(reply.error())) return reply.error();
      const auto rules = reply ? parse_xml(reply->body, "LifecycleConfiguration") : reply.error();
      return rules ? shortest_life_in(*rules) : Reach();
    };
    const Reach reach = *XLFS_TRY(reaches_.get(std::string(bucket), ask));
    if (!reach || at + *reach >= Clock().now()) return {};
    return Error(ErrorCode::kIo, "the state of ", bucket, " at ", format_rfc3339(at),
                 " is not known, since a lifecycle rule expires versions after ", reach->count(),
                 " days");
  }

  // With `is_one_key`, it ends once it has all versions of the key that equals the prefix.
  Result<VersionListing> list(std::string_view bucket, std::string_view prefix, bool is_one_key) {
    S3Request request{.bucket = std::string(bucket),
                      .query = {{"versions", ""},
                                {"delimiter", "/"},
                                {"encoding-type", "url"},
                                {"prefix", std::string(prefix)}}};
    VersionListing whole;
    do {
      VersionListing page =
          XLFS_TRY(parse_version_listing(XLFS_TRY(client_.call(request)).body, prefix));
      if (!page.next.empty() && page.next == whole.next)
        return Error(ErrorCode::kCorrupt, "the store sent a listing without end");
      for (auto& [name, versions] : page.entries)
        std::ranges::move(versions, std::back_inserter(whole.entries[name]));
      whole.next = std::move(page.next);
      request.query.erase("version-id-marker");
      for (const auto& [name, value] : whole.next) request.query[name] = value;
    } while (!whole.next.empty() && (!is_one_key || whole.next["key-marker"] == prefix));
    // Some stores give all delete markers apart from the versions.
    for (auto& [name, versions] : whole.entries) {
      std::ranges::stable_sort(versions, std::greater(), [](const Version& version) {
        return std::pair(version.is_latest, version.object.modified);
      });
    }
    return whole;
  }

  Result<std::shared_ptr<const VersionListing>> directory(std::string_view bucket,
                                                          std::string_view prefix, Timestamp at) {
    XLFS_TRY(check_reaches(bucket, at));
    const auto ask = [&](uint64_t& count,
                         std::chrono::milliseconds& lifetime) -> Result<VersionListing> {
      VersionListing listing = XLFS_TRY(list(bucket, prefix, false));
      for (const auto& entry : listing.entries) count += 1 + entry.second.size();
      lifetime = lifetime_of_past(at, Clock().now(), freshness_);
      return listing;
    };
    return directories_.get(concat(unix_ns(at), ' ', bucket, '/', prefix), ask);
  }

  const std::chrono::milliseconds freshness_;
  AnswerCache<Reach> reaches_;
  AnswerCache<VersionListing> directories_;
};

}  // namespace

Result<VersionListing> parse_version_listing(std::string_view document, std::string_view prefix) {
  const auto root = parse_xml(document, "ListVersionsResult");
  if (!root) return Error(ErrorCode::kCorrupt, "the store sent no listing of versions");
  VersionListing listing;
  for (const XmlElement& element : root->children) {
    const bool is_directory = element.name == "CommonPrefixes";
    Version version{.is_delete_marker = element.name == "DeleteMarker",
                    .is_latest = trim(element.text_of("IsLatest")) == "true"};
    if (!is_directory && !version.is_delete_marker && element.name != "Version") continue;
    const std::string name =
        XLFS_TRY(listed_name(*root, element.text_of(is_directory ? "Prefix" : "Key"), prefix));
    // MinIO lists the marker of a directory among the versions of the directory above.
    if (const size_t slash = name.find('/'); slash != name.npos || is_directory) {
      listing.entries.try_emplace(name.substr(0, slash + 1));
      continue;
    }
    const auto time = parse_rfc3339(trim(element.text_of("LastModified")));
    if (!time) return Error(ErrorCode::kCorrupt, "the store listed a version without its time");
    if (!version.is_delete_marker) version.object = XLFS_TRY(listed_object(element));
    version.object.modified = *time;
    version.object.version_id = element.text_of("VersionId");
    if (version.object.version_id.empty()) version.object.version_id = "null";
    listing.entries[name].push_back(std::move(version));
  }
  if (trim(root->text_of("IsTruncated")) != "true") return listing;
  const std::string_view marker = root->text_of("NextKeyMarker");
  // Some stores leave the marker as it is, although they encode the keys.
  const auto decoded = listed_name(*root, marker, prefix);
  listing.next["key-marker"] = decoded ? concat(prefix, *decoded) : std::string(marker);
  if (const std::string_view id = root->text_of("NextVersionIdMarker"); !id.empty())
    listing.next["version-id-marker"] = id;
  return listing;
}

std::unique_ptr<SharedPast> make_versioned_past(S3Client& client, Lister& lister,
                                                OpenObjects& objects,
                                                std::chrono::milliseconds freshness) {
  return std::make_unique<VersionedPast>(client, lister, objects, freshness);
}

}  // namespace xlfs::remote
