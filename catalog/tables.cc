#include "catalog/tables.h"

#include "catalog/admin/failover.h"
#include "catalog/admin/reports.h"
#include "catalog/rest/oauth.h"
#include "catalog/rest/permissions.h"
#include "catalog/rest/routes.h"
#include "peersync/admin/administration.h"

namespace xlfs::catalog {
namespace {

class SiteTables final : public Tables {
 public:
  SiteTables(LocalStore& store, Service& service, const Clock& clock, const Logger& logger)
      : context_(store, clock, logger),
        warehouses_(context_, [this] { poller_.wake(); }),
        sites_(context_, warehouses_, service.replicator()),
        poller_(context_, warehouses_,
                [this](const std::string& warehouse, const std::vector<std::string>& keys) {
                  ask_again(warehouse, keys);
                }),
        failover_(context_, warehouses_, poller_, sites_, service.config()) {}

  ~SiteTables() override { stop(); }

  Result<void> attach(Service& service) {
    XLFS_TRY(failover_.load());
    XLFS_TRY(warehouses_.attach());

    Replicator& replicator = service.replicator();
    replicator.set_filter([this](std::string_view bucket) { return warehouses_.sends(bucket); });
    replicator.set_exemption(
        [this](std::string_view bucket) { return warehouses_.find(bucket) != nullptr; });
    replicator.set_deletion_check(
        [this](std::string_view bucket, std::string_view key, std::optional<VersionId> removed) {
          return warehouses_.admit_removal(bucket, key, removed);
        });
    service.administration().set_replica_probe([this] { return context_.role != Role::kPrimary; });
    service.administration().set_table_lookup(
        [this](std::string_view bucket, std::string_view key) { return tables_of(bucket, key); });

    add_rest_routes(service.gateway(), warehouses_,
                    [&replicator](BatchId batch, std::string_view bucket, const Call& call) {
                      return replicator.confirm_write(batch, bucket, "", call.request.abandoned);
                    });
    add_oauth_route(service.gateway(), context_);
    add_admin_routes(service.gateway(), context_, warehouses_, poller_, failover_);
    sites_.add_routes(service.gateway());
    return {};
  }

  void start(Fence& fence) override {
    context_.fence = &fence;
    poller_.start();
    failover_.start();
  }

  void interrupt() override { context_.stopping = true; }

  void stop() override {
    interrupt();
    failover_.stop();
    poller_.stop();
    warehouses_.detach();
  }

  Result<void> take_over() override { return failover_.take_over(); }

  TablesStatus status() override {
    TablesStatus status{name_of(context_.role)};
    for (const auto& warehouse : warehouses_.all()) {
      WarehouseLag& sum = status.warehouses.emplace_back(WarehouseLag{warehouse->name()});
      for (const Lag& lag : warehouse->report().lags) {
        if (lag.latest.kind == Kind::kNamespace) continue;
        ++sum.tables_behind;
        sum.versions_behind +=
            lag.latest.version - std::min(lag.latest.version, lag.verified_version);
        sum.missing_files += lag.finding.missing_count;
        sum.waiting_since =
            std::min(sum.waiting_since.value_or(lag.discovered_at), lag.discovered_at);
      }
    }
    return status;
  }

  std::vector<std::string> warnings() override { return failover_.warnings(); }

 private:
  void ask_again(const std::string& warehouse, const std::vector<std::string>& keys) {
    for (const PeerStatus& peer : sites_.all()) {
      if (!peer.online) continue;
      const auto asked = sites_.ask_to_resend(peer, warehouse, keys);
      if (!asked) context_.logger.warn(asked.error().message);
    }
  }

  std::vector<iam::TableResource> tables_of(std::string_view bucket, std::string_view key) {
    const auto warehouse = warehouses_.find(bucket);
    // A commit asks while it holds the lock that prepare() takes when the role has changed.
    if (!warehouse || !(warehouse->is_loaded() || warehouse->prepare())) return {};
    return tables_at(*warehouse, key);
  }

  Context context_;
  Warehouses warehouses_;
  PeerSites sites_;
  ReplicaPoller poller_;
  Failover failover_;
};

}  // namespace
}  // namespace xlfs::catalog

namespace xlfs {

Result<std::unique_ptr<Tables>> Tables::open(LocalStore& store, Service& service,
                                             const Clock& clock, const Logger& logger) {
  auto tables = std::make_unique<catalog::SiteTables>(store, service, clock, logger);
  XLFS_TRY(tables->attach(service));
  return std::unique_ptr<Tables>(std::move(tables));
}

}  // namespace xlfs
