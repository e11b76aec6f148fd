#include "peersync/remote/credential_cache.h"

namespace xlfs::remote {
namespace {

constexpr std::chrono::minutes kRereadPeriod(1);
constexpr std::chrono::minutes kExpiryMargin(10);
constexpr std::chrono::seconds kRenewalPause(1);
constexpr std::chrono::seconds kPauseAfterFailure(10);

bool are_same(const AwsProfile& one, const AwsProfile& other) {
  return one.credentials.access_key == other.credentials.access_key &&
         one.credentials.secret_key == other.credentials.secret_key &&
         one.session_token == other.session_token;
}

}  // namespace

CredentialCache::CredentialCache(std::optional<AwsSources> sources, AwsProfile first,
                                 const Clock& clock, const Logger& logger)
    : sources_(std::move(sources)),
      clock_(clock),
      logger_(logger),
      profile_(std::make_shared<AwsProfile>(std::move(first))),
      renew_at_(next_renewal_for(*profile_)) {}

SteadyTime CredentialCache::next_renewal_for(const AwsProfile& profile) const {
  if (!profile.is_fetched) return steady_now() + kRereadPeriod;
  if (!profile.expires_at) return SteadyTime::max();
  const std::chrono::nanoseconds left = *profile.expires_at - clock_.now();
  return steady_now() +
         std::max<std::chrono::nanoseconds>({left / 2, left - kExpiryMargin, kRenewalPause});
}

Result<CredentialCache::ProfilePtr> CredentialCache::current() {
  std::unique_lock lock(mutex_);
  const bool has_none = profile_->credentials.access_key.empty();
  if (!sources_ || (!has_none && steady_now() < renew_at_)) return profile_;
  lock.unlock();
  // While one caller renews them, the others go on with the old credentials.
  std::unique_lock renewing(renewal_mutex_, std::defer_lock);
  if (has_none) {
    renewing.lock();
    if (profile_->credentials.access_key.empty()) XLFS_TRY(renew());
  } else if (renewing.try_lock()) {
    std::ignore = renew();
  }
  lock.lock();
  return profile_;
}

bool CredentialCache::has_other_than(const ProfilePtr& refused, SteadyTime sent_at) {
  const std::lock_guard renewing(renewal_mutex_);
  if (sources_ && profile_ == refused && tried_at_ < sent_at) std::ignore = renew();
  return profile_ != refused;
}

Result<void> CredentialCache::renew() {
  tried_at_ = steady_now();
  Result<AwsProfile> loaded = sources_->load();
  const std::lock_guard lock(mutex_);
  if (!loaded) {
    renew_at_ = steady_now() + kPauseAfterFailure;
    if (std::exchange(last_failure_, loaded.error().message) != loaded.error().message)
      logger_.warn("cannot renew the credentials: ", last_failure_);
    return loaded.error();
  }
  last_failure_.clear();
  renew_at_ = next_renewal_for(*loaded);
  if (are_same(*loaded, *profile_)) return {};
  profile_ = std::make_shared<AwsProfile>(loaded.take());
  logger_.info("using the new credentials of ", profile_->origin);
  return {};
}

}  // namespace xlfs::remote
