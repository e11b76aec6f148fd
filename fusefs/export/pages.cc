#include "fusefs/export/pages.h"

#include "engine/base/time_format.h"
#include "engine/meta/version_name.h"
#include "fusefs/settle/backings.h"
#include "fusefs/tree/history_reader.h"
#include "peersync/protocol/object_headers.h"
#include "peersync/remote/remote_past.h"

namespace xlfs {
namespace {

constexpr size_t kMaxPageEntries = 1000;
constexpr size_t kMaxPageBytes = 8 * kMiB;

// What a listing of plain S3 would show.
ObjectVersion outline_of(const ObjectVersion& version) {
  ObjectVersion outline{version.id, version.stamp, version.delete_marker, version.size_bytes};
  copy_value(version.user, outline.user, keys::kEtag);
  return outline;
}

ObjectVersion description_of(const ObjectVersion& version) {
  ObjectVersion description = outline_of(version);
  for (const auto& field : version.user) {
    if (s3::is_client_field(field.first)) description.user.insert(field);
  }
  if (is_encrypted(version)) set_value(description.user, kServerEncryption, "AES256");
  for (const std::string_view key :
       {keys::kInode, keys::kXattrs, keys::kDevice, keys::kName, kWriterToken, kStandIn})
    copy_value(version.system, description.system, key);
  return description;
}

// Gathers entries until the page is full.
class PageFiller {
 public:
  void add(site_wire::Entry entry) {
    if (entry.version) {
      for (const auto& field : entry.version->system) bytes_ += field.second.size();
    }
    page.entries.push_back(std::move(entry));
  }
  bool is_full(size_t limit) const {
    return page.entries.size() >= limit || (bytes_ > kMaxPageBytes && page.entries.size() > 1);
  }

  site_wire::Page page;

 private:
  size_t bytes_ = 0;
};

}  // namespace

Result<void> check_exported_key(std::string_view key) {
  if (key.size() > site_wire::kMaxKeyBytes)
    return Error(ErrorCode::kNameTooLong, "a path from another host may have 16,000 bytes");
  if (!key.empty() && is_utf8(key) && key.find('\0') == key.npos) return {};
  return Error(ErrorCode::kInvalidName, "a key must be UTF-8 text without NUL");
}

Pages::Pages(const ExportParts& parts, const Call& call)
    : parts_(parts), call_(call), backing_(backing_for(parts.store)) {}

bool Pages::may_read(std::string_view key, std::string_view version_id) const {
  return call_.may(Access{"s3:GetObject", call_.bucket, key, version_id});
}

Result<site_wire::Entry> Pages::entry_for(std::string name, const std::string& key,
                                          const ObjectVersion& version) {
  if (!may_read(key))
    return site_wire::Entry{std::move(name), outline_of(version), "access denied"};
  site_wire::Entry entry{std::move(name), description_of(version)};
  if (!has_link_records_) has_link_records_ = reader_.has_link_records(call_.bucket);
  if (!*has_link_records_ || key.ends_with('/')) return entry;
  if (auto record = XLFS_TRY(reader_.links_of(concat(call_.bucket, '/', key), version))) {
    std::erase_if(record->keys, [this](const std::string& other) { return !may_read(other); });
    set_value(entry.version->system, kLinkedKeys, encode_link_record(*record));
  }
  return entry;
}

Result<site_wire::Page> Pages::list() {
  const std::string prefix(call_.parameter("prefix"));
  const std::string after(call_.parameter("after"));
  if (call_.parameter("delimiter") != "/" || (!prefix.empty() && !prefix.ends_with('/')))
    return invalid("the delimiter must be '/', and the prefix empty or end in it");
  if (prefix.starts_with(keys::kRecordPrefix)) return site_wire::Page();
  if (!call_.request.query.contains("at")) return list_present(prefix, after);

  XLFS_TRY(call_.authorize("s3:ListBucketVersions", call_.bucket));
  if (!parse_rfc3339(call_.parameter("at"))) return invalid("at must be a time with a zone");
  const HistoryView view = XLFS_TRY(parts_.volume.past(call_.parameter("at")));
  XLFS_TRY(view.check_is_past(parts_.clock.now()));
  auto page = list_past(prefix, after, view);
  // A state that is not known is an answer, and no fault that another try could cure.
  if (page.is(ErrorCode::kIo)) return site_wire::Page{{{.fault = page.error().message}}};
  return page;
}

Result<site_wire::Page> Pages::list_present(const std::string& prefix, const std::string& after) {
  const size_t limit = std::clamp<size_t>(
      parse_integer<size_t>(call_.parameter("max-keys")).value_or(kMaxPageEntries), 2,
      kMaxPageEntries);
  XLFS_TRY(parts_.volume.fence().settle({call_.bucket, prefix, true}));
  const ListPage found =
      XLFS_TRY(parts_.store.list({.bucket = call_.bucket,
                                  .prefix = prefix,
                                  .delimiter = "/",
                                  .after_key = after.empty() ? "" : prefix + after,
                                  .limit = limit}));
  PageFiller filler;
  for (const ListEntry& listed : found.entries) {
    if (filler.is_full(limit)) return std::move(filler.page);
    std::string name = listed.key.substr(prefix.size());
    filler.page.next = name;
    if (listed.key.starts_with(keys::kRecordPrefix) ||
        (listed.version && listed.version->delete_marker))
      continue;
    filler.add(listed.version ? XLFS_TRY(entry_for(std::move(name), listed.key, *listed.version))
                              : site_wire::Entry{std::move(name)});
  }
  if (!found.truncated) filler.page.next.clear();
  return std::move(filler.page);
}

site_wire::Entry Pages::past_file(std::string name, const std::string& key,
                                  const ObjectVersion& version) const {
  if (may_read(key, version_name(version.id))) return {std::move(name), description_of(version)};
  return {.name = std::move(name), .fault = "this account may not read that version"};
}

Result<site_wire::Entry> Pages::past_directory(std::string name, const std::string& key,
                                               const Child& child, Timestamp at) const {
  if (!may_read(key))
    return site_wire::Entry{std::move(name), remote::stand_in_marker(nullptr, at)};
  if (child.marker) return site_wire::Entry{std::move(name), description_of(*child.marker)};
  site_wire::Entry entry{std::move(name)};
  for (const ObjectVersion& later : XLFS_TRY(parts_.store.versions(call_.bucket, key))) {
    if (!later.delete_marker) entry.version = remote::stand_in_marker(&later, at);
  }
  return entry;
}

Result<site_wire::Page> Pages::list_past(const std::string& prefix, const std::string& after,
                                         const HistoryView& view) {
  const Timestamp at = view.moment().time;
  const HistoryReader past = XLFS_TRY(HistoryReader::open(parts_.store, view, call_.bucket));
  const std::vector<std::string> names = XLFS_TRY(past.child_names(prefix));
  PageFiller filler;
  if (after.empty()) {
    const std::string key = prefix.empty() ? std::string(keys::kBucketMarker) : prefix;
    const Child own = XLFS_TRY(parts_.store.child(call_.bucket, directory_above(key),
                                                  last_segment_of(key), view.moment()));
    filler.add(XLFS_TRY(past_directory("", key, own, at)));
  }
  for (auto name = std::ranges::upper_bound(names, after); name != names.end(); ++name) {
    if (filler.is_full(kMaxPageEntries)) return std::move(filler.page);
    filler.page.next = *name;
    const std::string key = prefix + *name;
    if (key + '/' == keys::kRecordPrefix) continue;
    const Result<Child> child = past.child(prefix, *name);
    if (!child) filler.add({.name = *name, .fault = child.error().message});
    if (child && child->object) filler.add(past_file(*name, key, *child->object));
    if (child && child->is_directory)
      filler.add(XLFS_TRY(past_directory(*name + '/', key + '/', *child, at)));
  }
  filler.page.next.clear();
  return std::move(filler.page);
}

Result<site_wire::Page> Pages::versions() {
  const std::string key(call_.parameter("prefix"));
  site_wire::Page page;
  if (key.empty() || (key.starts_with(keys::kRecordPrefix) && key != keys::kBucketMarker))
    return page;
  XLFS_TRY(parts_.volume.fence().settle({call_.bucket, key}));
  for (const ObjectVersion& version : XLFS_TRY(parts_.store.versions(call_.bucket, key)))
    page.entries.push_back({.version = outline_of(version)});
  return page;
}

Result<site_wire::Page> Pages::describe() {
  const std::string_view wanted = call_.parameter("versionId");
  const auto id =
      wanted.empty() ? std::nullopt : std::optional(XLFS_TRY(s3::parse_version_id(wanted)));
  XLFS_TRY(parts_.volume.fence().settle({call_.bucket, call_.key}));
  auto found = parts_.store.stat(call_.bucket, call_.key, id);
  if (found.is(ErrorCode::kCorrupt) && parts_.store.repair().mend_key(call_.bucket, call_.key))
    found = parts_.store.stat(call_.bucket, call_.key, id);
  if (found.is(ErrorCode::kNotFound, ErrorCode::kNoSuchVersion) ||
      (found && found->delete_marker)) {
    // An anonymous caller learns that a key is absent only if it may list the bucket.
    if (call_.caller.kind == Caller::Kind::kAnonymous)
      XLFS_TRY(call_.authorize("s3:ListBucket", call_.bucket));
    return site_wire::Page();
  }
  const ObjectVersion version = XLFS_TRY(found);
  if (id) return site_wire::Page{{{.version = description_of(version)}}};
  return site_wire::Page{{XLFS_TRY(entry_for("", call_.key, version))}};
}

}  // namespace xlfs
