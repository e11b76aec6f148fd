#include "peersync/remote/site_lister.h"

#include "engine/meta/metadata_codec.h"

namespace xlfs::remote {

Result<site_wire::Page> call_for_page(S3Client& client, const S3Request& request) {
  auto page = site_wire::decode_page(XLFS_TRY(client.call(request)).body);
  if (!page) return Error(ErrorCode::kIo, page.error().message);
  return page;
}

ObjectPtr object_in(const site_wire::Entry& entry) {
  if (!entry.version || entry.version->delete_marker) return nullptr;
  const ObjectVersion& version = *entry.version;
  RemoteObject object{.size_bytes = version.size_bytes,
                      .modified = version.stamp,
                      .etag = std::string(value_of(version.user, keys::kEtag)),
                      .version_id = version.id.is_nil() ? "" : version.id.str(),
                      .is_encrypted = version.user.contains(kServerEncryption)};
  if (entry.fault.empty()) {
    Metadata fields = version.user;
    fields.insert(version.system.begin(), version.system.end());
    Encoder out;
    encode_metadata(out, fields);
    object.fields = out.take();
  }
  return std::make_shared<const RemoteObject>(std::move(object));
}

Result<Listing> SiteLister::list(std::string_view bucket, std::string_view prefix,
                                 const Page& page) {
  site_wire::Page found =
      XLFS_TRY(call_for_page(client_, {.bucket = std::string(bucket),
                                       .query = {{site_wire::kList, ""},
                                                 {"prefix", std::string(prefix)},
                                                 {"delimiter", "/"},
                                                 {"after", std::max(page.after, page.token)},
                                                 {"max-keys", concat(page.limit)}}}));
  Listing listing{.next_token = std::move(found.next)};
  for (const site_wire::Entry& entry : found.entries)
    listing.entries.emplace(entry.name, object_in(entry));
  return listing;
}

Result<bool> SiteLister::has_any(std::string_view bucket, std::string_view prefix) {
  return !XLFS_TRY(list(bucket, prefix, {.limit = 2})).entries.empty();
}

Result<ObjectPtr> SiteLister::describe(std::string_view bucket, std::string_view key,
                                       std::string_view version_id) {
  S3Request request{.bucket = std::string(bucket),
                    .key = std::string(key),
                    .query = {{site_wire::kDescribe, ""}}};
  if (!version_id.empty()) request.query["versionId"] = version_id;
  const site_wire::Page found = XLFS_TRY(call_for_page(client_, request));
  if (ObjectPtr object = found.entries.empty() ? nullptr : object_in(found.entries[0]))
    return object;
  return Error(ErrorCode::kNotFound, "there is no ", bucket, '/', key);
}

Result<std::optional<Capacity>> ask_site_for_space(S3Client& client) {
  const auto reply =
      client.call({.key = std::string(site_wire::kSpacePath.substr(1)), .waits = false});
  if (!reply && is_outage(reply.error())) return reply.error();
  const auto capacity = reply ? site_wire::decode_capacity(reply->body) : reply.error();
  return capacity ? std::optional(*capacity) : std::nullopt;
}

}  // namespace xlfs::remote
