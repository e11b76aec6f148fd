#include "peersync/s3/upload_table.h"

#include "peersync/api/api_error.h"

namespace xlfs::s3 {
namespace {

using std::chrono::steady_clock;

constexpr size_t kMaxUploads = 10000;
constexpr auto kPatience = std::chrono::hours(24);

Error no_such_upload() {
  return api_error(ApiCode::kNoSuchUpload,
                   "the upload has ended, expired or was lost in a restart; begin it again");
}

}  // namespace

Result<std::string> UploadTable::begin(const std::string& bucket, const std::string& key,
                                       Upload upload) {
  std::string id = Uuid::random().str();
  const std::lock_guard lock(mutex_);
  if (uploads_.size() >= kMaxUploads) {
    return Error{ErrorCode::kBusy, "10,000 uploads are open; complete or abort some"};
  }
  uploads_[{bucket, key, id}] = {std::move(upload), steady_clock::now()};
  return id;
}

Result<void> UploadTable::with(const UploadName& name, const std::function<void(Upload&)>& visit) {
  const std::lock_guard lock(mutex_);
  const auto found = uploads_.find(name);
  if (found == uploads_.end()) return no_such_upload();
  found->second.used_at = steady_clock::now();
  visit(found->second.upload);
  return {};
}

Result<Upload> UploadTable::copy_of(const UploadName& name) {
  Upload copy;
  XLFS_TRY(with(name, [&copy](const Upload& upload) { copy = upload; }));
  return copy;
}

Result<void> UploadTable::drop(const UploadName& name) {
  const std::lock_guard lock(mutex_);
  if (uploads_.erase(name) == 0) return no_such_upload();
  return {};
}

std::vector<std::pair<UploadName, Timestamp>> UploadTable::list(std::string_view bucket) {
  std::vector<std::pair<UploadName, Timestamp>> found;
  const std::lock_guard lock(mutex_);
  for (const auto& [name, entry] : uploads_) {
    if (name.bucket == bucket) found.emplace_back(name, entry.upload.begun_at);
  }
  return found;
}

void UploadTable::drop_bucket(std::string_view bucket) {
  const std::lock_guard lock(mutex_);
  std::erase_if(uploads_, [&](const auto& entry) { return entry.first.bucket == bucket; });
}

void UploadTable::drop_abandoned() {
  const auto cutoff = steady_clock::now() - kPatience;
  const std::lock_guard lock(mutex_);
  std::erase_if(uploads_, [&](const auto& entry) { return entry.second.used_at < cutoff; });
}

}  // namespace xlfs::s3
