#include "peersync/remote/endpoint_store.h"

#include "engine/api/metadata_keys.h"
#include "engine/parts/part_kinds.h"
#include "peersync/protocol/object_headers.h"
#include "peersync/remote/state_reserve.h"

namespace xlfs::remote {
namespace {

constexpr auto kStatusPatience = 1s;

// An object from the client cache has its class among its fields, but no other mark.
bool may_be_archived(const RemoteObject& object) {
  return object.is_archived ||
         is_archive_class(value_of(unpacked_fields(object), s3::kStorageClass));
}

}  // namespace

EndpointStore::EndpointStore(Ingredients given, std::unique_ptr<Lister> (*make_lister)(S3Client&))
    : freshness_(given.options.freshness),
      straggler_wait_(given.options.straggler_wait),
      bucket_(given.options.bucket),
      prefix_(given.options.prefix),
      state_(given.state),
      clock_(given.clock),
      logger_(given.logger),
      staged_(std::move(given.staged)),
      client_(std::move(given.options.client), clock_, logger_),
      buckets_(client_, bucket_, freshness_),
      lister_(make_lister(client_)),
      names_(lister_, given.cache, freshness_),
      blocks_(client_, given.cache),
      objects_(blocks_, *staged_, logger_),
      writer_(client_, probe_, lister_, names_, objects_, state_.drive(), clock_, logger_) {}

Result<BucketInfo> EndpointStore::bucket(std::string_view name) {
  for (BucketInfo& one : XLFS_TRY(buckets_.all())) {
    if (one.name == name) return std::move(one);
  }
  return Error(ErrorCode::kNoSuchBucket, "there is no bucket ", name);
}

Result<ObjectVersion> EndpointStore::stat(std::string_view bucket, std::string_view key) {
  const Location found = XLFS_TRY(require(bucket, key));
  return version_of(found.key, *found.object);
}

Result<std::shared_ptr<const OpenVersion>> EndpointStore::open(std::string_view bucket,
                                                               std::string_view key) {
  return objects_.open(XLFS_TRY(require(bucket, key)), key);
}

Result<std::vector<std::string>> EndpointStore::child_names(std::string_view bucket,
                                                            std::string_view prefix) {
  std::vector<std::string> names = XLFS_TRY(names_.names(bucket, prefix));
  for (size_t i = 0, listed = names.size(); i < listed; ++i) {
    if (names[i].ends_with(kRcloneLinkSuffix))
      names.push_back(names[i].substr(0, names[i].size() - kRcloneLinkSuffix.size()));
  }
  return segments_among(std::move(names));
}

Result<Child> EndpointStore::child(std::string_view bucket, std::string_view prefix,
                                   std::string_view name) {
  if (prefix.starts_with(prefix_)) return read_child(bucket, prefix, name);
  // The account may not be allowed to see the directories above the mount's root. The root is there
  // even if it is empty.
  const std::string marker_key = concat(prefix, name, '/');
  Child child{.is_directory = prefix_.starts_with(marker_key)};
  if (marker_key == prefix_) child.marker = XLFS_TRY(root_marker(bucket, marker_key));
  return child;
}

Result<std::optional<ObjectVersion>> EndpointStore::root_marker(std::string_view bucket,
                                                                std::string_view key) {
  auto found = names_.object(bucket, key);
  const ObjectPtr marker = !found && is_refusal(found.error()) ? nullptr : XLFS_TRY(found);
  return marker ? std::optional(version_of(key, *marker)) : std::nullopt;
}

Result<Child> EndpointStore::read_child(std::string_view bucket, std::string_view prefix,
                                        std::string_view name) {
  const std::string key = concat(prefix, name);
  const std::string marker_key = key + '/';
  Child child;
  if (marker_key == keys::kBucketMarker) {
    child.marker = XLFS_TRY(root_marker(bucket, marker_key));
    child.is_directory = child.marker.has_value();
    return child;
  }
  if (!can_be_a_name(name) || !check_fits(key, {}, {})) return child;
  if (const Location file = XLFS_TRY(locate(bucket, key)); file.object)
    child.object = version_of(file.key, *file.object);
  if (!check_fits(marker_key, {}, {})) return child;
  const NameCache::DirectoryFacts directory = XLFS_TRY(names_.directory(bucket, marker_key));
  child.is_directory = directory.exists;
  if (directory.marker) child.marker = version_of(marker_key, *directory.marker);
  return child;
}

Result<Location> EndpointStore::locate(std::string_view bucket, std::string_view key) {
  Location own{std::string(bucket), std::string(key)};
  own.object = XLFS_TRY(names_.object(bucket, key));
  if (own.object && is_rclone_link(key, *own.object)) {
    const std::string_view shown = key.substr(0, key.size() - kRcloneLinkSuffix.size());
    const bool is_shown =
        !shown.empty() && !shown.ends_with('/') && !XLFS_TRY(names_.object(bucket, shown));
    if (is_shown) own.object = nullptr;
    return own;
  }
  Location link{own.bucket, concat(key, kRcloneLinkSuffix)};
  if (own.object || key.ends_with('/') || !can_be_a_name(last_segment_of(link.key)) ||
      !check_fits(link.key, {}, {})) {
    return own;
  }
  link.object = XLFS_TRY(names_.object(bucket, link.key));
  return link.object && is_rclone_link(link.key, *link.object) ? link : own;
}

Result<Location> EndpointStore::require(std::string_view bucket, std::string_view key) {
  Location found = XLFS_TRY(locate(bucket, key));
  if (found.object) return found;
  return Error(ErrorCode::kNotFound, "there is no ", bucket, '/', key);
}

Result<std::string> EndpointStore::stored_key(const std::string& bucket, const std::string& key,
                                              const ObjectWriter::Expectation& expected) {
  if (!expected || expected->empty() || names_.last_known(bucket, key)) return key;
  return XLFS_TRY(locate(bucket, key)).key;
}

PartPtr EndpointStore::hold(std::string bytes, std::optional<PartId> id) {
  return std::make_shared<MemoryPart>(std::make_shared<const std::string>(std::move(bytes)),
                                      id.value_or(PartId{Uuid::random()}));
}

PartPtr EndpointStore::zeros(uint64_t size_bytes) {
  return std::make_shared<ZeroPart>(size_bytes);
}

Result<PartPtr> EndpointStore::restage(const PartPtr& part) {
  if (!part->reference().empty()) return part;
  const auto writer = XLFS_TRY(staged_->stage(false));
  std::string block;
  for (uint64_t at = 0; at < part->size_bytes(); at += block.size()) {
    block.resize(std::min(kBlockBytes, part->size_bytes() - at));
    XLFS_TRY(part->read(at, block));
    XLFS_TRY(writer->append(block));
  }
  return writer->finish();
}

Result<CommittedBatch> EndpointStore::commit(Batch batch) {
  keep_reserve(state_.drive());
  CommittedBatch done{.writer = batch.writer, .committed_at = clock_.now(), .cut = batch.cut};
  done.id = BatchId{++last_batch_};
  Result<std::vector<Change>> changes = apply_all(std::move(batch.operations));
  was_cut_off_ = !changes && is_outage(changes.error());
  if (was_cut_off_) quiet_at_ = steady_now() + straggler_wait_;
  done.changes = XLFS_TRY(changes);
  return done;
}

Result<Change> EndpointStore::change_bucket(const Operation& operation) {
  if (const auto* make = std::get_if<MakeBucket>(&operation)) {
    XLFS_TRY(buckets_.make(make->bucket));
    return Change{Change::Kind::kBucketMade, make->bucket};
  }
  if (const auto* removal = std::get_if<RemoveBucket>(&operation)) {
    XLFS_TRY(buckets_.remove(removal->bucket));
    names_.note_removed(removal->bucket, keys::kBucketMarker);
    return Change{Change::Kind::kBucketRemoved, removal->bucket};
  }
  return Error(ErrorCode::kUnsupported,
               "a mount of a URL removes no versions and changes no bucket settings");
}

Result<void> EndpointStore::check_room(uint64_t bytes, uint64_t files) {
  XLFS_TRY(state_.check_online());
  return bytes == 0 && files == 0 ? Result<void>() : staged_->check_room(bytes);
}

Result<void> EndpointStore::refresh(std::string_view bucket, std::string_view key, Next next) {
  const Location known{std::string(bucket), std::string(key), names_.last_known(bucket, key)};
  if (const std::string link = concat(key, kRcloneLinkSuffix);
      !known.object && names_.last_known(bucket, link)) {
    XLFS_TRY(names_.head(bucket, link));
  }
  if (next == Next::kRead && known.object && known.object->size_bytes > 0 &&
      !blocks_.has_first_block(known)) {
    const SteadyTime asked = steady_now();
    const Result<ObjectPtr> current = blocks_.fetch_current(bucket, key);
    if (!current && is_outage(current.error())) return current.error();
    if (current && learn_from_read(known, *current, asked)) return {};
  }
  XLFS_TRY(names_.head(bucket, key));
  return {};
}

Result<void> EndpointStore::recover() {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(quiet_at_.load() - steady_now());
  if (left > 0ms) XLFS_TRY(pause_for(left));
  return writer_.clear_leftovers();
}

Result<void> EndpointStore::check_copyable(std::string_view bucket, std::string_view key) {
  std::vector<std::string> suspects;
  if (key.ends_with('/')) {
    suspects = XLFS_TRY(S3Lister(client_).archived_below(bucket, key));
  } else if (const ObjectPtr known = names_.last_known(bucket, key);
             known && may_be_archived(*known)) {
    suspects.emplace_back(key);
  }
  for (const std::string& suspect : suspects) {
    if (const ObjectPtr object = XLFS_TRY(names_.head(bucket, suspect));
        object && object->is_archived) {
      const Error refusal(ErrorCode::kNotPermitted, bucket, '/', suspect,
                          " is archived, so it can be neither renamed nor changed; ",
                          "have the store restore it first");
      logger_.warn(refusal.message);
      return refusal;
    }
  }
  return {};
}

ClientStatus EndpointStore::status() {
  if (client_.status().offline_since) {
    const Interruption limit = impatience();
    std::ignore = buckets_.check(prefix_);
  }
  return client_.status();
}

std::string_view EndpointStore::root_key() const {
  return prefix_.empty() ? keys::kBucketMarker : prefix_;
}

void EndpointStore::warn_of_root(std::string_view cause) {
  if (!has_warned_of_root_.exchange(true))
    logger_.warn("the mode, owner and times of a bucket's root are not kept: ", cause);
}

ObjectWriter::Expectation EndpointStore::expectation_in(const Metadata& system) {
  const auto found = system.find(kExpectedEtag);
  return found == system.end() ? std::nullopt : std::optional(found->second);
}

Change EndpointStore::added(const std::string& bucket, const std::string& key,
                            const RemoteObject& object) {
  return {.kind = Change::Kind::kVersionAdded,
          .bucket = bucket,
          .key = key,
          .stamp = object.modified,
          .size_bytes = object.size_bytes,
          .etag = object.etag};
}

bool EndpointStore::is_refusal(const Error& error) {
  return error.is(ErrorCode::kAccessDenied, ErrorCode::kNotPermitted, ErrorCode::kInvalidName,
                  ErrorCode::kInvalidArgument);
}

Interruption EndpointStore::impatience() {
  return Interruption([end = steady_now() + kStatusPatience] { return steady_now() > end; });
}

}  // namespace xlfs::remote
