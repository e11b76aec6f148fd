#pragma once

#include <mutex>

#include "engine/base/logger.h"
#include "peersync/remote/aws_profile.h"

namespace xlfs::remote {

// Holds the credentials in use, and renews them: those of files every minute, fetched ones before
// they expire, and either kind when the store refuses them. Thread-safe.
class CredentialCache {
 public:
  using ProfilePtr = std::shared_ptr<const AwsProfile>;

  // Without `sources`, the first credentials are never renewed. The references must outlive it.
  CredentialCache(std::optional<AwsSources> sources, AwsProfile first, const Clock& clock,
                  const Logger& logger);

  // Fails only if no credentials have been fetched so far, and none can be now.
  Result<ProfilePtr> current();
  // Whether there are other credentials by now than those that a request was signed with at
  // `sent_at`. All the requests that were in flight share one renewal.
  bool has_other_than(const ProfilePtr& refused, SteadyTime sent_at);

 private:
  // Call these with renewal_mutex_ held.
  Result<void> renew();
  SteadyTime next_renewal_for(const AwsProfile& profile) const;

  const std::optional<AwsSources> sources_;
  const Clock& clock_;
  const Logger& logger_;

  std::mutex renewal_mutex_;
  SteadyTime tried_at_ = SteadyTime::min();
  std::string last_failure_;

  std::mutex mutex_;
  ProfilePtr profile_;
  SteadyTime renew_at_;
};

}  // namespace xlfs::remote
