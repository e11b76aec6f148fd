#include "peersync/admin/administration.h"

#include <thread>

#include "engine/base/sleep.h"
#include "peersync/admin/config_routes.h"
#include "peersync/admin/heal_routes.h"
#include "peersync/admin/iam_routes.h"
#include "peersync/admin/server_routes.h"
#include "peersync/admin/trace_route.h"
#include "peersync/bucket/features.h"
#include "peersync/group/bucket_sender.h"
#include "peersync/group/group_changes.h"
#include "peersync/group/join.h"
#include "peersync/group/minio_identities.h"
#include "peersync/group/site_routes.h"
#include "peersync/iam/policy_directory.h"

namespace xlfs {
namespace {

constexpr std::chrono::seconds kRemindEvery(2);

class SiteAdministration : public Administration, private MetadataSender {
 public:
  SiteAdministration(LocalStore& store, const Clock& clock, const Logger& logger,
                     Identities& identities, Replicator& replicator, ServerConfig& config,
                     BucketFeatures& features)
      : store_(store),
        clock_(clock),
        logger_(logger),
        replicator_(replicator),
        config_(config),
        features_(features),
        heals_(store, clock),
        registry_(store, clock, logger, identities.root() ? identities.root()->access_key : ""),
        directory_(registry_, store, clock),
        membership_(store, clock, logger, identities, replicator),
        buckets_(store, clock),
        xlfs_identities_(registry_),
        minio_identities_(store, registry_) {}

  Result<void> load(Identities& identities) {
    XLFS_TRY(registry_.load());
    identities.set_directory(directory_);
    replicator_.set_metadata_sender(*this);
    return membership_.load();
  }

  void set_table_lookup(iam::TableLookup lookup) override {
    directory_.set_table_lookup(std::move(lookup));
  }
  void set_replica_probe(std::function<bool()> is_tables_replica) override {
    is_tables_replica_ = std::move(is_tables_replica);
  }

  void start(Gateway& gateway, Fence& fence) override {
    site_.emplace(SiteContext{store_, fence, clock_, logger_, membership_, replicator_, registry_,
                              [this] { return stopping_.load(); }, is_tables_replica_});
    add_server_routes(gateway, store_);
    add_config_routes(gateway, config_);
    add_trace_route(gateway, clock_);
    heals_.add_to(gateway);
    iam::add_user_routes(gateway, registry_);
    iam::add_policy_routes(gateway, registry_);
    iam::add_service_account_routes(gateway, registry_);
    iam::add_sts_route(gateway, clock_);
    iam::add_bucket_policy_routes(gateway, store_, clock_, replicator_);
    add_site_routes(gateway, *site_, xlfs_identities_);
    reminder_ = std::jthread([this](const std::stop_token& stop) {
      while (sleep_unless_stopped(stop, kRemindEvery)) deliver_notices(*site_);
    });
  }

  void stop() override {
    stopping_ = true;
    reminder_ = {};
    heals_.stop();
  }

  Group group() override { return membership_.group(); }
  Result<void> join(std::span<const Candidate> candidates) override {
    return join_sites(site(), candidates);
  }
  Result<void> edit_peer(const Uuid& peer, const PeerEdit& edit) override {
    return edit_site(site(), peer, edit);
  }
  Result<std::vector<std::string>> remove_peer(const Uuid& peer) override {
    return remove_sites(site(), {{XLFS_TRY(group().require(peer)).name}});
  }
  Result<ResyncStatus> resync_peer(const Uuid& peer) override { return resync_site(site(), peer); }

 private:
  const SiteContext& site() const {
    invariant(site_.has_value(), "the group was changed before the start");
    return *site_;
  }

  Result<void> send_bucket(PeerClient& peer, bool is_xlfs, const BucketInfo& bucket) override {
    return buckets_.send(peer, is_xlfs, bucket.name);
  }
  Result<void> send_identities(PeerClient& peer, bool is_xlfs) override {
    if (!is_xlfs) return minio_identities_.send(peer);
    XLFS_TRY(xlfs_identities_.send(peer));
    return features_.send_targets(peer);
  }

  LocalStore& store_;
  const Clock& clock_;
  const Logger& logger_;
  Replicator& replicator_;
  ServerConfig& config_;
  BucketFeatures& features_;
  HealRoutes heals_;
  iam::Registry registry_;
  iam::PolicyDirectory directory_;
  Membership membership_;
  BucketSender buckets_;
  IdentitySender xlfs_identities_;
  MinioIdentitySender minio_identities_;
  std::function<bool()> is_tables_replica_ = [] { return false; };
  std::atomic<bool> stopping_ = false;
  std::optional<SiteContext> site_;
  std::jthread reminder_;
};

}  // namespace

Result<std::unique_ptr<Administration>> Administration::open(
    LocalStore& store, const Clock& clock, const Logger& logger, Identities& identities,
    Replicator& replicator, ServerConfig& config, BucketFeatures& features) {
  auto administration = std::make_unique<SiteAdministration>(store, clock, logger, identities,
                                                             replicator, config, features);
  XLFS_TRY(administration->load(identities));
  return std::unique_ptr<Administration>(std::move(administration));
}

}  // namespace xlfs
