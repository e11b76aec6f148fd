// The past of an xlfs site, which the site works out itself.

#include "engine/base/time_format.h"
#include "peersync/protocol/object_headers.h"
#include "peersync/remote/answer_cache.h"
#include "peersync/remote/remote_past.h"
#include "peersync/remote/site_lister.h"

namespace xlfs::remote {
namespace {

class SitePast final : public RemotePast {
 public:
  SitePast(S3Client& client, Lister& lister, OpenObjects& objects,
           std::chrono::milliseconds freshness)
      : RemotePast(client, lister, objects), freshness_(freshness) {}

  Result<std::vector<std::string>> child_names(std::string_view bucket, std::string_view prefix,
                                               Timestamp at) override {
    std::vector<std::string> names;
    for (const auto entries = XLFS_TRY(directory(bucket, prefix, at)); const auto& entry : *entries)
      names.push_back(entry.first);
    return names;
  }

  Result<Child> child(std::string_view bucket, std::string_view prefix, std::string_view name,
                      Timestamp at) override {
    Child child;
    const std::string key = concat(prefix, name);
    const auto files = XLFS_TRY(directory(bucket, prefix, at));
    if (const auto file = files->find(name); file != files->end())
      child.object = XLFS_TRY(version_in(bucket, key, file->second));
    if (const auto marker = files->find(concat(name, '/')); marker != files->end()) {
      child.is_directory = true;
      child.marker = XLFS_TRY(version_in(bucket, key + '/', marker->second));
    }
    return child;
  }

  Result<std::optional<ObjectVersion>> own_marker(std::string_view bucket, std::string_view prefix,
                                                  Timestamp at) override {
    const auto entries = XLFS_TRY(directory(bucket, prefix, at));
    const auto marker = entries->find("");
    if (marker == entries->end()) return std::optional<ObjectVersion>();
    return version_in(bucket, prefix, marker->second);
  }

  Result<std::vector<ObjectVersion>> versions(std::string_view bucket,
                                              std::string_view key) override {
    std::vector<ObjectVersion> all;
    const S3Request request{.bucket = std::string(bucket),
                            .query = {{site_wire::kVersions, ""}, {"prefix", std::string(key)}}};
    for (site_wire::Entry& entry : XLFS_TRY(call_for_page(client_, request)).entries) {
      if (!entry.version) continue;
      ObjectVersion& version = all.emplace_back(std::move(*entry.version));
      set_value(version.system, kVersionName, s3::format_version_id(version.id));
    }
    return all;
  }

 private:
  using Entries = std::map<std::string, site_wire::Entry, std::less<>>;

  Result<std::optional<ObjectVersion>> version_in(std::string_view bucket, std::string_view key,
                                                  const site_wire::Entry& entry) {
    if (!entry.fault.empty()) return Error(ErrorCode::kIo, printable(entry.fault));
    const ObjectPtr object = object_in(entry);
    if (!object) return std::optional<ObjectVersion>();
    return std::optional(version_of(key, *pin(bucket, key, *object)));
  }

  Result<std::shared_ptr<const Entries>> directory(std::string_view bucket, std::string_view prefix,
                                                   Timestamp at) {
    const auto ask = [&](uint64_t& count, std::chrono::milliseconds& lifetime) -> Result<Entries> {
      S3Request request{.bucket = std::string(bucket),
                        .query = {{site_wire::kList, ""},
                                  {"prefix", std::string(prefix)},
                                  {"delimiter", "/"},
                                  {"at", format_rfc3339(at)}}};
      Entries entries;
      do {
        site_wire::Page page = XLFS_TRY(call_for_page(client_, request));
        for (const site_wire::Entry& entry : page.entries) entries.emplace(entry.name, entry);
        request.query["after"] = std::move(page.next);
      } while (!request.query["after"].empty());
      if (const auto own = entries.find(""); own != entries.end() && !own->second.fault.empty())
        return Error(ErrorCode::kIo, printable(own->second.fault));
      count = entries.size();
      lifetime = lifetime_of_past(at, Clock().now(), freshness_);
      return entries;
    };
    return directories_.get(concat(unix_ns(at), ' ', bucket, '/', prefix), ask);
  }

  const std::chrono::milliseconds freshness_;
  AnswerCache<Entries> directories_;
};

}  // namespace

std::unique_ptr<SharedPast> make_site_past(S3Client& client, Lister& lister, OpenObjects& objects,
                                           std::chrono::milliseconds freshness) {
  return std::make_unique<SitePast>(client, lister, objects, freshness);
}

}  // namespace xlfs::remote
