#include "peersync/remote/object_writer.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/api/shared_store.h"
#include "engine/patch/patch_codec.h"
#include "peersync/protocol/object_headers.h"
#include "peersync/protocol/tags.h"
#include "peersync/remote/bucket_list.h"
#include "peersync/remote/multipart_upload.h"
#include "peersync/remote/upload_body.h"

namespace xlfs::remote {
namespace {

using Condition = Abilities::Condition;

constexpr uint64_t kMaxSinglePutBytes = 16 * kMiB;
constexpr uint64_t kMaxSingleCopyBytes = 5 * kGiB;
// Reading and resending this few bytes takes fewer requests than a conditional copy does.
constexpr uint64_t kMaxResentBytes = 64 * kKiB;
constexpr int kRemovalTries = 5;
constexpr int kUploadTries = 3;
constexpr std::chrono::seconds kVersioningLifetime(2);

Error changed_elsewhere(std::string_view bucket, std::string_view key) {
  return Error(ErrorCode::kPreconditionFailed, bucket, '/', key, " was changed by another host");
}

bool says_changed(const Error& error) {
  return error.is(ErrorCode::kPreconditionFailed, ErrorCode::kNotFound, ErrorCode::kStale);
}

bool is_unenforced(Condition condition) {
  return condition == Condition::kIgnored || condition == Condition::kRefused;
}

}  // namespace

struct ObjectWriter::Write {
  const PutVersion& put;
  Expectation expected;
  http::Headers metadata;
  Abilities store;
  // What the key had a moment ago, if anything was expected there. It may be null.
  ObjectPtr replaced;
  // Set for the write of a spare copy. Readers of the open file must not be moved to that copy.
  bool is_spare = false;
  // Set if what the write replaces is lost, and so the store's weak spots need precautions.
  bool is_final = false;

  OpenObjects::Replacement replacement() const {
    return {put.bucket, put.key, expected.value_or(""), is_spare ? nullptr : &put};
  }
  // Whether an earlier attempt, whose answer was lost, made this object.
  bool made(const ObjectPtr& object) const {
    const std::string_view token = value_of(put.system, keys::kBatch);
    return object && !token.empty() &&
           value_of(version_of(put.key, *object).system, keys::kBatch) == token;
  }
};

Result<Metadata> ObjectWriter::fields_of(const Location& location) {
  Metadata fields = version_of(location.key, *location.object).user;
  if (!location.object->may_have_tags) return fields;
  S3Request request{.bucket = location.bucket, .key = location.key, .query = {{"tagging", ""}}};
  if (location.object->is_pinned) request.query["versionId"] = location.object->version_id;
  const auto reply = client_.call(request);
  if (reply.is(ErrorCode::kUnsupported, ErrorCode::kNotFound)) return fields;
  if (!reply) return reply.error();
  const s3::Tags tags = XLFS_TRY(s3::parse_tagging(reply->body, SIZE_MAX));
  if (!tags.empty()) fields.emplace(keys::kTagging, s3::format_tag_header(tags));
  return fields;
}

Result<Metadata> ObjectWriter::all_fields(std::string_view bucket, std::string_view key) {
  const ObjectPtr object = XLFS_TRY(names_.head(bucket, key));
  return object ? fields_of({std::string(bucket), std::string(key), object}) : Metadata();
}

// An object from before versioning was turned on has no version id, but is kept all the same.
Result<bool> ObjectWriter::keeps_versions(const std::string& bucket, const ObjectPtr& object) {
  if (object && !object->version_id.empty()) return true;
  std::unique_lock lock(mutex_);
  const auto known = versioning_.find(bucket);
  if (known != versioning_.end() && known->second.second > steady_now() - kVersioningLifetime)
    return known->second.first;
  // The other writes go on with the old answer meanwhile.
  if (known != versioning_.end()) known->second.second = steady_now();
  lock.unlock();
  const bool is_on = XLFS_TRY(is_versioned(client_, bucket));
  lock.lock();
  versioning_[bucket] = {is_on, steady_now()};
  return is_on;
}

template <typename Action>
auto ObjectWriter::with_notice(const std::string& bucket, const std::string& key,
                               const Abilities& store, const Action& action) -> decltype(action()) {
  const Result<Leftover> notice = notices_.post(bucket, key, store);
  auto outcome = notice ? action() : notice.error();
  if (!notice || !notices_.withdraw(*notice, true)) may_have_leftovers_ = true;
  return outcome;
}

// The store is asked afresh, since listings omit some settings and other clients may change them.
Result<void> ObjectWriter::inspect_old_object(Write& write) {
  const PutVersion& put = write.put;
  if (put.key.ends_with('/') && !names_.last_known(put.bucket, value_of(put.system, kContinuedKey)))
    return {};
  if (write.expected && !write.expected->empty())
    write.replaced = XLFS_TRY(names_.head(put.bucket, put.key));
  const Abilities& store = write.store;
  const bool honours_all =
      store.on_put == Condition::kHonoured && store.on_completion == Condition::kHonoured;
  const bool is_careless = !store.replaces_atomically() || store.on_delete != Condition::kHonoured;
  if (write.expected && (!honours_all || (write.replaced && is_careless)))
    write.is_final = !XLFS_TRY(keeps_versions(put.bucket, write.replaced));
  Location source{put.bucket, std::string(value_of(put.system, kContinuedKey))};
  if (!source.key.empty()) {
    const bool is_asked = source.key == put.key && write.replaced;
    source.object = is_asked ? write.replaced : XLFS_TRY(names_.head(source.bucket, source.key));
  }
  if (const auto origin = objects_.source_of(put); origin && origin->object->is_pinned)
    source = *origin;
  if (source.object) {
    for (const auto& [name, value] : XLFS_TRY(fields_of(source))) {
      if (is_storage_setting(name)) write.metadata.set(name, value);
    }
  }
  // Many programs save a file by renaming a new one over it.
  if (write.replaced && !write.metadata.has(kServerEncryption)) {
    for (const auto& [name, value] : version_of(put.key, *write.replaced).user) {
      if (name.starts_with(kServerEncryption)) write.metadata.set(name, value);
    }
  }
  return {};
}

Result<ObjectPtr> ObjectWriter::send(const Write& write, Leftover& spare) {
  const bool needs_spare = write.put.system.contains(kNeedsReplaced) && write.replaced &&
                           write.is_final && !write.store.replaces_atomically() &&
                           !is_copy_onto_itself(write);
  return needs_spare ? upload_by_way_of_spare(write, spare) : upload(write);
}

Result<void> ObjectWriter::run_batch(const std::function<Result<void>()>& writes) {
  {
    const std::lock_guard lock(batches_mutex_);
    XLFS_TRY(clear_leftovers_if_idle());
    ++batches_running_;
  }
  Result<void> written = writes();
  --batches_running_;
  return written;
}

Result<ObjectPtr> ObjectWriter::put(const PutVersion& put, const Expectation& expected) {
  const bool may_be_torn = lister_.may_be_torn(put.bucket, put.key) ||
                           lister_.may_be_torn(put.bucket, value_of(put.system, kContinuedKey));
  Result<ObjectPtr> written = nullptr;
  for (int left = SteadyLister::kTries; left > 0; --left) {
    written = put_once(put, expected);
    if (!written.is(ErrorCode::kPreconditionFailed) || !may_be_torn) break;
    const ObjectPtr now = XLFS_TRY(names_.head(put.bucket, put.key));
    if (now && expected && now->etag != *expected) break;
  }
  if (written) lister_.trust(put.bucket, put.key);
  return written;
}

Result<ObjectPtr> ObjectWriter::put_once(const PutVersion& put, const Expectation& expected) {
  // A bucket's marker is itself among the scratch objects of the bucket's root.
  const std::string_view place = put.key == keys::kBucketMarker ? "" : std::string_view(put.key);
  const Abilities store = XLFS_TRY(probe_.find_out(put.bucket, place));
  Write write{put, expected, headers_for(put.key, put.user, put.system), store};
  XLFS_TRY(inspect_old_object(write));
  XLFS_TRY(objects_.copy_for_readers({write.replacement()}));
  Leftover spare;
  Result<ObjectPtr> stored = send(write, spare);
  if (stored.is(ErrorCode::kTooLarge)) {
    write.metadata = without_foreign_metadata(write.metadata);
    stored = send(write, spare);
    if (stored) {
      logger_.warn(put.bucket, '/', put.key, " lost the metadata that another tool gave it, ",
                   "which left no room for its mode, owner and times");
    }
  }
  if (const auto kept = stored ? check_still_stored(write, **stored) : Result<void>(); !kept)
    stored = kept.error();
  if (!spare.path.empty() && (!stored || !clear_spare(spare, false))) may_have_leftovers_ = true;
  if (stored || !says_changed(stored.error())) return stored;
  return changed_elsewhere(put.bucket, put.key);
}

Result<void> ObjectWriter::check_still_stored(const Write& write, const RemoteObject& stored) {
  const PutVersion& put = write.put;
  const Abilities& store = write.store;
  // Another host can have been deleting the key only if the key existed before.
  const bool may_be_deleted = write.replaced && store.on_delete != Condition::kHonoured;
  const bool may_be_replaced = is_unenforced(store.on_completion);
  if (!write.is_final || is_unenforced(store.on_put) || (!may_be_deleted && !may_be_replaced))
    return {};
  // Even if no notice is there now, one may have come and gone since the write.
  XLFS_TRY(notices_.wait_until_gone(put.bucket, put.key));
  const ObjectPtr current = XLFS_TRY(names_.head(put.bucket, put.key));
  if (current && (!may_be_replaced || current->etag == stored.etag)) return {};
  return changed_elsewhere(put.bucket, put.key);
}

Result<ObjectPtr> ObjectWriter::upload_by_way_of_spare(const Write& write, Leftover& spare) {
  const PutVersion& put = write.put;
  if (spare.path.empty()) {
    spare = {Leftover::Kind::kSpareCopy, put.bucket, put.key,
             concat(scratch_prefix_for(put.key), "sending-", Uuid::random().str())};
    XLFS_TRY(spare.save(state_));
  }
  const PutVersion same{.bucket = put.bucket, .key = spare.name, .parts = bytes_of(put)};
  const auto kept = upload({same, {}, write.metadata, write.store, nullptr, true});
  if (kept.is(ErrorCode::kAccessDenied)) {
    return needs_versioning(put.bucket,
                            concat("this account may not use ", scratch_prefix_for(put.key)));
  }
  if (!kept) return kept;
  return upload_in_parts(write, objects_.parts_of({put.bucket, spare.name, *kept}));
}

Result<void> ObjectWriter::clear_spare(const Leftover& spare, bool may_be_needed) {
  Location copy{spare.bucket, spare.name};
  if (may_be_needed) copy.object = XLFS_TRY(names_.head(spare.bucket, spare.name));
  if (copy.object) XLFS_TRY(notices_.wait_until_gone(spare.bucket, spare.key));
  if (copy.object && !XLFS_TRY(names_.head(spare.bucket, spare.key))) {
    // The spare has the metadata that was meant for the key, by which the mount knows its write.
    const PutVersion put{
        .bucket = spare.bucket, .key = spare.key, .parts = objects_.parts_of(copy)};
    const Abilities store = XLFS_TRY(probe_.find_out(spare.bucket, spare.key));
    Write write{.put = put, .expected = "", .store = store, .is_final = true};
    for (const auto& [name, value] : unpacked_fields(*copy.object)) write.metadata.set(name, value);
    const Metadata fields = XLFS_TRY(fields_of(copy));
    if (fields.contains(keys::kTagging))
      write.metadata.set(keys::kTagging, value_of(fields, keys::kTagging));
    const auto restored = upload_in_parts(write, put.parts);
    if (!restored && !restored.is(ErrorCode::kPreconditionFailed)) return restored.error();
    logger_.warn("the store lost ", spare.bucket, '/', spare.key, " during a write; it is back");
  }
  const auto removed =
      client_.call({.method = "DELETE", .bucket = spare.bucket, .key = spare.name});
  if (!removed && is_outage(removed.error())) return removed.error();
  names_.note_removed(spare.bucket, spare.name);
  spare.forget(state_);
  return {};
}

// Whether the write can be a copy of the object onto itself. Stores ignore the conditions on a
// copy's target, but here the condition on its source does the same job. A store rewrites all of an
// encrypted object for such a copy, so that is avoided where a broken write could lose the object.
bool ObjectWriter::is_copy_onto_itself(const Write& write) {
  const PutVersion& put = write.put;
  const ObjectPtr& old = write.replaced;
  if (!write.store.checks_copy_source || !put.same_bytes_as || put.same_bytes_as->key != put.key ||
      !old || old->etag != write.expected ||
      value_of(put.same_bytes_as->version.user, keys::kEtag) != old->etag)
    return false;
  const bool may_be_lost = write.is_final && !write.store.replaces_atomically();
  return old->size_bytes <= kMaxSingleCopyBytes &&
         !(old->is_encrypted && old->size_bytes > 0 && may_be_lost);
}

PartPtr ObjectWriter::patch_for(const Write& write) {
  const PutVersion& put = write.put;
  if (!client_.takes_patches() || !write.replaced || write.replaced->etag != write.expected ||
      put.same_bytes_as)
    return nullptr;
  // The server knows which version is meant, so any id will do.
  const PartPtr base = std::make_shared<BasePart>(ContentId{Uuid::random()});
  Slices slices;
  for (Slice& slice : flattened(whole_slices(put.parts))) {
    const auto origin = slice.part ? objects_.origin_of(*slice.part) : std::nullopt;
    const bool is_unchanged = origin && origin->location.bucket == put.bucket &&
                              origin->location.key == put.key &&
                              origin->location.object->etag == write.replaced->etag &&
                              origin->offset + slice.source_offset == slice.offset;
    append_slice(slices,
                 is_unchanged ? Slice{0, slice.length, base, slice.offset} : std::move(slice));
  }
  if (slices.size() > s3::kMaxPatchRuns) return nullptr;
  EncodedPatch patch = encode_patch(slices, LargeParts::kPacked);
  return patch.bases.empty() || patch.own_bytes() > s3::kMaxPatchBodyBytes ? nullptr
                                                                           : patch.parts.back();
}

Result<ObjectPtr> ObjectWriter::upload(const Write& write) {
  const PutVersion& put = write.put;
  const std::vector<PartPtr>& parts = bytes_of(put);
  const uint64_t size_bytes = total_bytes(parts);
  S3Request request{
      .method = "PUT", .bucket = put.bucket, .key = put.key, .headers = write.metadata};

  const bool copies = std::ranges::any_of(
      parts, [this](const PartPtr& part) { return objects_.origin_of(*part).has_value(); });
  if (is_copy_onto_itself(write)) {
    set_copy_source(request, {put.bucket, put.key, write.replaced});
    request.headers.set(s3::kMetadataDirective, "REPLACE");
    if (request.headers.has(keys::kTagging)) request.headers.set(s3::kTaggingDirective, "REPLACE");
    return finish_write(write, std::move(request), "CopyObjectResult", write.store.on_put);
  }

  if (const PartPtr pack = patch_for(write)) {
    request.headers.set(s3::kPatchedSize, concat(size_bytes));
    XLFS_TRY(set_body(request, {pack}, BodyCheck::kCrc32c));
    return finish_write(write, std::move(request), "", write.store.on_put);
  }
  if (size_bytes <= (copies ? kMaxResentBytes : kMaxSinglePutBytes)) {
    const bool is_long = size_bytes > kBlockBytes && write.store.verifies_crc32c;
    XLFS_TRY(set_body(request, parts, is_long ? BodyCheck::kCrc32c : BodyCheck::kMd5));
    return finish_write(write, std::move(request), "", write.store.on_put);
  }

  return upload_in_parts(write, parts);
}

Result<ObjectPtr> ObjectWriter::upload_in_parts(const Write& write,
                                                const std::vector<PartPtr>& parts) {
  const PutVersion& put = write.put;
  Abilities store = write.store;
  // An upload is lost if the client moves to another site, or after a conflict in its completion.
  for (int tries = 1;; ++tries) {
    MultipartUpload multipart(client_, objects_, state_, store, put.bucket, put.key);
    const Result<void> sent = multipart.send(write.metadata, parts);
    Result<ObjectPtr> stored =
        sent ? finish_write(write, multipart.completion(), "CompleteMultipartUploadResult",
                            store.on_completion)
             : sent.error();
    if (stored) {
      multipart.note_completed();
      return stored;
    }
    may_have_leftovers_ = true;
    if (!is_outage(stored.error())) multipart.abort();
    // This cannot be tried beforehand at a small cost, since it takes two parts of 5 MiB.
    const bool may_need_equal_parts =
        sent && !store.needs_equal_parts &&
        stored.error().message.find("InvalidPart") != std::string::npos &&
        stored.error().message.find("same length") != std::string::npos;
    if (may_need_equal_parts) {
      store.needs_equal_parts = true;
      probe_.correct([](Abilities& known) { known.needs_equal_parts = true; });
    } else if (!stored.is(ErrorCode::kStale)) {
      return stored;
    }
    if (tries == kUploadTries) return Error(ErrorCode::kUnavailable, stored.error().message);
  }
}

// Sends the request that makes the object appear.
Result<ObjectPtr> ObjectWriter::finish_write(const Write& write, S3Request request,
                                             std::string_view reply_root, Condition condition) {
  const PutVersion& put = write.put;
  // Where it keeps versions, Ceph can fail an If-Match that holds. The object is checked first.
  if (write.store.product == Product::kCeph && write.replaced && !write.is_final)
    condition = Condition::kRefused;
  if (write.expected && condition != Condition::kRefused) {
    write.expected->empty() ? request.headers.set("If-None-Match", "*")
                            : request.headers.set("If-Match", write.store.spell(*write.expected));
  }
  const auto send_request = [&] {
    return send_conditionally(write, request, reply_root, condition != Condition::kHonoured);
  };
  Result<ObjectPtr> stored = nullptr;
  const auto outcome =
      objects_.replace({write.replacement()}, [&]() -> Result<OpenObjects::Stored> {
        const bool needs_notice =
            write.is_final && (is_unenforced(condition) || is_unenforced(write.store.on_put));
        stored = needs_notice ? with_notice(put.bucket, put.key, write.store, send_request)
                              : send_request();
        if (!stored) return stored.error();
        return OpenObjects::Stored{{put.key, *stored}};
      });
  if (!outcome && !says_changed(outcome.error())) names_.doubt(put.bucket, put.key);
  if (outcome.is(ErrorCode::kUnsupported) && write.expected && condition == Condition::kUnknown) {
    probe_.correct([](Abilities& known) {
      known.on_put = known.on_completion = known.on_delete = Condition::kRefused;
    });
  }
  return stored;
}

Result<ObjectPtr> ObjectWriter::send_conditionally(const Write& write, const S3Request& request,
                                                   std::string_view reply_root, bool checks_first) {
  const PutVersion& put = write.put;
  if (checks_first && write.expected) {
    const ObjectPtr current = XLFS_TRY(names_.head(put.bucket, put.key));
    if (current && current->etag != *write.expected && !write.made(current)) {
      return changed_elsewhere(put.bucket, put.key);
    }
  }
  const Result<http::ClientResponse> reply = client_.call(request);
  if (!reply && !says_changed(reply.error())) return reply.error();
  // Ceph may complete an upload without saying what ETag it got.
  auto etag = reply ? etag_in(*reply, reply_root) : reply.error();
  if (!etag) {
    const ObjectPtr current = XLFS_TRY(names_.head(put.bucket, put.key));
    if (write.made(current) || (reply && current && !put.system.contains(keys::kBatch)))
      return current;
    return reply ? changed_elsewhere(put.bucket, put.key) : reply.error();
  }
  RemoteObject object{total_bytes(bytes_of(put)),
                      std::chrono::floor<std::chrono::seconds>(clock_.now()), etag.take(),
                      write.store.invents_version_ids ? "" : version_id_in(*reply)};
  object.set_fields(write.metadata);
  const auto stored = std::make_shared<const RemoteObject>(std::move(object));
  names_.learn(put.bucket, put.key, stored, steady_now());
  return stored;
}

Result<void> ObjectWriter::remove(const std::string& bucket, const std::string& key,
                                  const Expectation& expected) {
  for (int left = SteadyLister::kTries; left > 0; --left) {
    XLFS_TRY(remove_once(bucket, key, expected));
    if (!lister_.may_be_torn(bucket, key) || !XLFS_TRY(names_.head(bucket, key))) break;
  }
  lister_.trust(bucket, key);
  return {};
}

Result<void> ObjectWriter::remove_once(const std::string& bucket, const std::string& key,
                                       const Expectation& expected) {
  XLFS_TRY(objects_.copy_for_readers({{bucket, key, expected.value_or("")}}));
  S3Request request{.method = "DELETE", .bucket = bucket, .key = key};
  if (!expected) return send_removal(request);
  const Abilities store = XLFS_TRY(probe_.find_out(bucket, key));
  const auto look = [&]() -> Result<ObjectPtr> {
    ObjectPtr current = XLFS_TRY(names_.head(bucket, key));
    if (current && current->etag != *expected) return changed_elsewhere(bucket, key);
    return current;
  };
  const ObjectPtr current = XLFS_TRY(look());
  if (!current) return {};
  if (store.on_delete != Condition::kRefused)
    request.headers.set("If-Match", store.spell(*expected));
  const bool needs_notice = store.on_delete != Condition::kHonoured || is_unenforced(store.on_put);
  if (!needs_notice || XLFS_TRY(keeps_versions(bucket, current))) return send_removal(request);

  // A second DELETE could take a file that was made after the first.
  request.repeats = false;
  return with_notice(bucket, key, store, [&]() -> Result<void> {
    for (int tries = 1;; ++tries) {
      if (!XLFS_TRY(look())) return {};
      Result<void> removed = send_removal(request);
      if (!removed.is(ErrorCode::kUnavailable) || tries == kRemovalTries) return removed;
    }
  });
}

Result<void> ObjectWriter::send_removal(const S3Request& request) {
  const auto reply = client_.call(request);
  if (!reply && !reply.is(ErrorCode::kNotFound, ErrorCode::kNoSuchBucket)) {
    names_.doubt(request.bucket, request.key);
    return reply.error();
  }
  names_.note_removed(request.bucket, request.key);
  return {};
}

Result<void> ObjectWriter::clear_leftovers() {
  const std::lock_guard lock(batches_mutex_);
  return clear_leftovers_if_idle();
}

Result<void> ObjectWriter::clear_leftovers_if_idle() {
  if (batches_running_ > 0 || !may_have_leftovers_.exchange(false)) return {};
  const auto clear = [this](const Leftover& leftover) -> Result<void> {
    if (leftover.kind == Leftover::Kind::kSpareCopy) return clear_spare(leftover, true);
    if (leftover.kind != Leftover::Kind::kUpload) return notices_.withdraw(leftover, false);
    XLFS_TRY(MultipartUpload::abort(client_, leftover));
    leftover.forget(state_);
    return {};
  };
  auto leftovers = Leftover::all_in(state_);
  if (!leftovers) {
    may_have_leftovers_ = true;
    return leftovers.error();
  }
  // Spares go last, since clearing one waits for notices, which may be this host's own.
  std::stable_partition(leftovers->begin(), leftovers->end(),
                        [](const Leftover& one) { return one.kind != Leftover::Kind::kSpareCopy; });
  for (const Leftover& leftover : *leftovers) {
    const Result<void> cleared = clear(leftover);
    if (cleared) continue;
    may_have_leftovers_ = true;
    if (leftover.kind == Leftover::Kind::kSpareCopy) return cleared;
  }
  return {};
}

}  // namespace xlfs::remote
