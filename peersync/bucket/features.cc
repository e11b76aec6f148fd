#include "peersync/bucket/features.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "peersync/bucket/cors.h"
#include "peersync/bucket/lifecycle_visitor.h"
#include "peersync/bucket/setting_routes.h"
#include "peersync/bucket/watchers.h"
#include "peersync/http/syntax.h"
#include "peersync/replication/wire/pairing.h"

namespace xlfs {
namespace {

Cause cause_of(const Call& call, std::string_view operation) {
  return {std::string(operation), call.caller.credentials.access_key, call.request.remote_address,
          std::string(call.header("User-Agent"))};
}

// Encodes a rule's id, if it could not otherwise stand between quotes in a header.
std::string quotable(const std::string& id) {
  const bool is_plain =
      std::ranges::all_of(id, [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; });
  return is_plain ? id : http::encode_component(id);
}

class Features : public BucketFeatures, WriteGuard {
 public:
  Features(LocalStore& store, const Clock& clock, const Logger& logger)
      : store_(store),
        clock_(clock),
        logger_(logger),
        rules_(store),
        cors_(rules_, store),
        lifecycle_(rules_, store, clock, logger),
        watchers_(store),
        notifier_(rules_, store, clock, logger) {
    store_.add_guard(*this);
  }

  ~Features() override { store_.remove_guard(*this); }

  Result<void> add_settings(ServerConfig& config) {
    XLFS_TRY(config.add(cors_.subsystem()));
    return config.add(notifier_.subsystem());
  }

  void start(Gateway& gateway, s3::Context& context) override {
    add_setting_routes(gateway, context, notifier_);
    cors_.add_to(gateway);
    add_peer_route(gateway, "PUT", kPeerTargetsPath, [this](Call& call) -> Result<http::Response> {
      XLFS_TRY(sealer_of(call));
      XLFS_TRY(notifier_.shared_targets().take(call.body));
      return http::Response();
    });
    const auto watch = [this](Call& call) { return watchers_.watch(call); };
    const std::vector<std::string_view> filters = {"prefix", "suffix", "ping"};
    gateway.add(
        {"GET", Route::Target::kBucket, "events", "s3:ListenBucketNotification", watch, filters});
    gateway.add(
        {"GET", Route::Target::kService, "events", "s3:ListenNotification", watch, filters});

    context.expiration = std::bind_front(&Features::expiration, this);
    context.event_note = std::bind_front(&Features::event_note, this);
    context.accessed = std::bind_front(&Features::accessed, this);
    lifecycle_.attach(context.fence, [this, &context](std::string_view bucket, const auto& is_due) {
      if (const auto aborted = context.uploads.expire(bucket, is_due); !aborted) {
        logger_.debug("cannot abort uploads in ", bucket, ": ", aborted.error().message);
      }
    });
    notifier_.start();
  }

  void stop() override {
    lifecycle_.detach();
    notifier_.stop();
  }

  Result<void> send_targets(PeerClient& peer) override {
    return notifier_.shared_targets().send(peer);
  }
  ScanVisitor& lifecycle_visitor() override { return lifecycle_; }
  std::vector<WebhookStatus> webhooks() override { return notifier_.statuses(); }

  bool expires_old_versions(std::string_view bucket) override {
    const RuleCache::Rules rules = rules_.of(bucket);
    return rules && std::ranges::any_of(rules->lifecycle.rules, [](const LifecycleRule& rule) {
             return rule.noncurrent_days || rule.noncurrent_versions_kept;
           });
  }

  std::vector<std::string> warnings() override {
    std::vector<std::string> lines = notifier_.warnings();
    for (const auto& [bucket, rules] : rules_.all()) {
      lines.insert(lines.end(), rules->warnings.begin(), rules->warnings.end());
    }
    return lines;
  }

  uint64_t quota_bytes(std::string_view bucket) override {
    const RuleCache::Rules rules = rules_.of(bucket);
    return rules ? rules->quota_bytes : 0;
  }

 private:
  // Enforces the quota, but never against a peer's write, or the sites could never agree.
  Result<void> admit(const WriteIntent& intent) override {
    if (intent.added_bytes == 0 || intent.writer == Writer::kPeer ||
        intent.key.starts_with(keys::kRecordPrefix)) {
      return {};
    }
    const RuleCache::Rules rules = rules_.of(intent.bucket);
    if (!rules || rules->quota_bytes == 0) return {};
    const uint64_t used = store_.used_bytes(intent.bucket);
    if (used <= rules->quota_bytes && intent.added_bytes <= rules->quota_bytes - used) return {};
    return Error(ErrorCode::kOverQuota, "bucket ", intent.bucket, " holds ", used, " of its ",
                 rules->quota_bytes,
                 " bytes, old versions included; free some or raise it with `mc quota set`");
  }

  std::string expiration(std::string_view bucket, std::string_view key,
                         const ObjectVersion& current) {
    const RuleCache::Rules rules = rules_.of(bucket);
    const auto expiry = rules ? rules->lifecycle.expiry_of(key, current) : std::nullopt;
    if (!expiry) return {};
    return concat("expiry-date=\"", http::format_date(expiry->at), "\", rule-id=\"",
                  quotable(expiry->rule_id), '"');
  }

  bool wants_events(std::string_view bucket) {
    const RuleCache::Rules rules = rules_.of(bucket);
    return watchers_.any() || (rules && !rules->notifications.rules.empty());
  }

  std::string event_note(const Call& call, std::string_view operation) override {
    return wants_events(call.bucket) ? cause_of(call, operation).to_note() : std::string();
  }

  void accessed(const Call& call, std::string_view operation, const ObjectVersion& version) {
    if (!wants_events(call.bucket)) return;
    Event event{.name = concat("s3:ObjectAccessed:", operation),
                .time = clock_.now(),
                .batch = store_.last_batch(),
                .bucket = call.bucket,
                .key = call.key,
                .version = version.id,
                .stamp = version.stamp,
                .size_bytes = version.size_bytes,
                .cause = cause_of(call, operation)};
    if (!is_encrypted(version)) event.etag = value_of(version.user, keys::kEtag);
    watchers_.raise(event);
    notifier_.raise(std::move(event));
  }

  LocalStore& store_;
  const Clock& clock_;
  const Logger& logger_;
  RuleCache rules_;
  Cors cors_;
  LifecycleVisitor lifecycle_;
  Watchers watchers_;
  Notifier notifier_;
};

}  // namespace

Result<std::unique_ptr<BucketFeatures>> BucketFeatures::open(LocalStore& store,
                                                             ServerConfig& config,
                                                             const Clock& clock,
                                                             const Logger& logger) {
  auto features = std::make_unique<Features>(store, clock, logger);
  XLFS_TRY(features->add_settings(config));
  return std::unique_ptr<BucketFeatures>(std::move(features));
}

}  // namespace xlfs
