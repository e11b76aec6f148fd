#pragma once

#include "peersync/replication/wire/peer_client.h"
#include "peersync/state/server_config.h"

// Each site tells its xlfs peers which webhook targets it has, so that a bucket's rules go on
// working after a failover. A target that a site has set itself always wins there. For any other
// name it takes the target from the site whose list was changed last.
namespace xlfs {

constexpr std::string_view kPeerTargetsPath = "/minio/xlfs/peer/v2/webhook-targets";

struct TargetList {
  Timestamp changed_at;
  ConfigTargets targets;
};
// By the deployment id of the site that has set them.
using TargetLists = std::map<std::string, TargetList, std::less<>>;

// As they are stored, and sent.
std::string format_target_lists(const TargetLists& lists);
Result<TargetLists> parse_target_lists(std::string_view text);

// Thread-safe.
class SharedTargets {
 public:
  using Apply = std::function<void(const ConfigTargets& in_force)>;

  // The references must outlive it. `apply` runs after each change, one call at a time.
  SharedTargets(LocalStore& store, const Clock& clock, const Logger& logger, Apply apply);

  // Takes the targets of this site's own settings.
  void set_own(ConfigTargets targets);
  // Takes what a peer's send() has sent.
  Result<void> take(std::string_view body);
  Result<void> send(PeerClient& peer);

 private:
  Result<void> save(const TargetLists& lists, std::string_view note);
  ConfigTargets in_force() const;

  LocalStore& store_;
  const Clock& clock_;
  const Logger& logger_;
  const Apply apply_;
  const std::string self_ = store_.deployment_id().str();
  // Held through a change and its `apply_`. It is taken after the lock of ServerConfig.
  std::mutex mutex_;
  TargetLists lists_;
  // Set if the stored lists cannot be read, in which case they must not be overwritten.
  std::optional<Error> unreadable_;
};

}  // namespace xlfs
