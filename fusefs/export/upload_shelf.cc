#include "fusefs/export/upload_shelf.h"

#include "peersync/protocol/part_streams.h"
#include "peersync/remote/site_wire.h"

namespace xlfs {
namespace {

constexpr std::chrono::minutes kUploadLifetime(15);
constexpr uint64_t kMaxUploadBytes = 8 * kGiB;
constexpr uint64_t kMaxUploadsOfBatch = 1'000'000;

std::string shelf_name(const Call& call, const Uuid& batch) {
  return concat(batch.bytes(), call.bucket, '/', call.caller.user);
}

}  // namespace

Result<void> UploadShelf::take(LocalStore& store, Call& call) {
  const auto batch = Uuid::parse(call.parameter(site_wire::kUpload));
  const auto number = parse_integer<uint64_t>(call.parameter("number"));
  const auto part_number = parse_integer<uint32_t>(call.parameter("partNumber"));
  const auto size_bytes = call.payload.size_bytes();
  if (!batch || !number || *number >= kMaxUploadsOfBatch || !part_number || !size_bytes ||
      *size_bytes > kMaxUploadBytes)
    return invalid("an upload needs its batch's id, its numbers and a length of at most 8 GiB");
  XLFS_TRY(store.check_write({Writer::kClient, call.bucket, call.key, *size_bytes}));
  XLFS_TRY(store.check_room(*size_bytes, 1));
  expire();

  const std::string name = shelf_name(call, *batch);
  StageOptions options{.encrypt = call.request.headers.has(kServerEncryption) ||
                                  XLFS_TRY(store.bucket(call.bucket)).encrypts,
                       .part_number = *part_number,
                       .key_name = concat(batch->str(), ' ', call.key)};
  const PartPtr model = XLFS_TRY(store.stage(options))->written();
  std::unique_lock lock(mutex_);
  batches_[name].used_at = steady_now();
  options.like = batches_[name].models.try_emplace(call.key, model).first->second;
  lock.unlock();
  PartPtr part = XLFS_TRY(stage_part(store, call.payload, *size_bytes, options));
  XLFS_TRY(expect_end(call.payload));
  lock.lock();
  batches_[name].used_at = steady_now();
  batches_[name].parts[*number] = {call.key, std::move(part)};
  return {};
}

Result<PartPtr> UploadShelf::find(const Call& call, const Uuid& batch, uint64_t number,
                                  std::string_view key) {
  const std::lock_guard lock(mutex_);
  if (const auto uploads = batches_.find(shelf_name(call, batch)); uploads != batches_.end()) {
    const auto found = uploads->second.parts.find(number);
    if (found != uploads->second.parts.end() && found->second.first == key)
      return found->second.second;
  }
  return Error(ErrorCode::kNoSuchVersion,
               "the site no longer has the bytes that were uploaded for ", key);
}

void UploadShelf::drop(const Call& call, const Uuid& batch) {
  const std::lock_guard lock(mutex_);
  batches_.erase(shelf_name(call, batch));
}

void UploadShelf::expire() {
  const std::lock_guard lock(mutex_);
  std::erase_if(batches_, [oldest = steady_now() - kUploadLifetime](const auto& entry) {
    return entry.second.used_at < oldest;
  });
}

}  // namespace xlfs
