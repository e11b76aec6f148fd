#pragma once

#include "engine/scan/scanner.h"
#include "peersync/bucket/webhook_status.h"
#include "peersync/state/server_config.h"

// A bucket's quota, lifecycle, CORS and events. RuleCache keeps each bucket's settings parsed. A
// write guard enforces the quota, and the scanner carries out lifecycle rules through
// LifecycleVisitor.
//
// The events of changes come from commits, so the mount raises them just as S3 does. Notifier
// follows the change log and puts them in a durable EventQueue for each Webhook, which posts each
// at least once. Only a full or damaged queue, or a lost change log, drops such an event. Watchers
// streams events to `mc watch`, and keeps none on the drives.
namespace xlfs {

class Gateway;
class PeerClient;
struct Call;
namespace s3 {
struct Context;
}

// Thread-safe, but start() and stop() must not overlap.
class BucketFeatures {
 public:
  // Call it before anything commits or releases the change log. The references must outlive it.
  static Result<std::unique_ptr<BucketFeatures>> open(LocalStore& store, ServerConfig& config,
                                                      const Clock& clock, const Logger& logger);
  virtual ~BucketFeatures() = default;

  // Adds its routes, and gives the context its `expiration`, `event_note` and `accessed`. The
  // context must last until stop(), and its fence as long as the scanner runs.
  virtual void start(Gateway& gateway, s3::Context& context) = 0;
  // Call it once no request is being served. Events of later commits are sent after the next start.
  virtual void stop() = 0;

  // Sends an xlfs peer the webhook targets of the group's sites.
  virtual Result<void> send_targets(PeerClient& peer) = 0;
  // As s3::Context::event_note.
  virtual std::string event_note(const Call& call, std::string_view operation) = 0;
  virtual ScanVisitor& lifecycle_visitor() = 0;
  // Whether a lifecycle rule expires any of the bucket's non-current versions.
  virtual bool expires_old_versions(std::string_view bucket) = 0;
  // The limit that `mc quota set` has given the bucket, or 0.
  virtual uint64_t quota_bytes(std::string_view bucket) = 0;
  virtual std::vector<WebhookStatus> webhooks() = 0;
  // One line for each setting that is not wholly in force.
  virtual std::vector<std::string> warnings() = 0;
};

}  // namespace xlfs
