#include "peersync/remote/steady_lister.h"

namespace xlfs::remote {
namespace {

// Far more than one batch has.
constexpr size_t kMaxSuspects = 100'000;

}  // namespace

Result<ObjectPtr> SteadyLister::describe(std::string_view bucket, std::string_view key,
                                         std::string_view version_id) {
  Result<ObjectPtr> found = inner_->describe(bucket, key, version_id);
  if (!version_id.empty() || !may_be_torn(bucket, key)) return found;
  Result<Listing> listing = inner_->list(bucket, key, {.limit = 2});
  if (!listing && is_outage(listing.error())) return listing.error();
  const ObjectPtr listed = listing ? listing->entries[""] : nullptr;
  for (int tries = 1; listed && tries < kTries; ++tries) {
    if (found ? (*found)->etag == listed->etag : !found.is(ErrorCode::kNotFound)) break;
    found = inner_->describe(bucket, key, version_id);
  }
  return found;
}

void SteadyLister::suspect(std::string_view bucket, std::string_view key) {
  const std::lock_guard lock(mutex_);
  if (suspects_.size() == kMaxSuspects) suspects_.clear();
  suspects_.insert(concat(bucket, '/', key));
}

bool SteadyLister::may_be_torn(std::string_view bucket, std::string_view key) const {
  const std::lock_guard lock(mutex_);
  return !suspects_.empty() && suspects_.contains(concat(bucket, '/', key));
}

void SteadyLister::trust(std::string_view bucket, std::string_view key) {
  const std::lock_guard lock(mutex_);
  if (!suspects_.empty()) suspects_.erase(concat(bucket, '/', key));
}

}  // namespace xlfs::remote
