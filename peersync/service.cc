#include "peersync/service.h"

#include "engine/base/sleep.h"
#include "peersync/admin/administration.h"
#include "peersync/bucket/features.h"
#include "peersync/failover/conflicts.h"
#include "peersync/failover/inventory.h"
#include "peersync/failover/peer_copies.h"
#include "peersync/http/sockets.h"
#include "peersync/s3/routes.h"
#include "peersync/state/role.h"
#include "peersync/state/server_config.h"

namespace xlfs {
namespace {

constexpr auto kSweepEvery = 5min;

bool is_loopback(std::string_view address) {
  return address.starts_with("127.") || address == "::1" || address == "localhost";
}

// The parts that need the fence, and so exist only between start() and stop().
struct Handlers {
  Handlers(LocalStore& store, Fence& fence, const Clock& clock, Replicator& replicator)
      : uploads(store, clock),
        s3{store, fence, clock, uploads, replicator},
        sweeper([this](const std::stop_token& stop) {
          while (sleep_unless_stopped(stop, kSweepEvery)) uploads.drop_abandoned();
        }) {}

  s3::UploadTable uploads;
  s3::Context s3;
  std::jthread sweeper;
};

class SiteService : public Service {
 public:
  SiteService(LocalStore& store, const Clock& clock, const Logger& logger, ServiceOptions options)
      : store_(store),
        clock_(clock),
        logger_(logger),
        options_(std::move(options)),
        host_(options_.listener ? options_.listener->host() : ""),
        port_(options_.listener ? options_.listener->port() : 0),
        is_secure_(options_.listener && options_.listener->certificate() != nullptr),
        identities_(options_.root),
        config_(store, clock, logger),
        role_(store),
        conflicts_(store, clock, logger),
        replicator_(Replicator::make(store, role_, options_.outage_wait, clock, logger)),
        gateway_(identities_, clock, logger) {}

  ~SiteService() override { SiteService::stop(); }

  Result<void> load() {
    XLFS_TRY(config_.load());
    XLFS_TRY(replicator_->load());
    identities_.set_minio_probe([this] { return replicator_->may_have_minio_peer(); });
    identities_.set_passive_probe([this] { return role_.role() == Role::kPassive; });
    buckets_ = XLFS_TRY(BucketFeatures::open(store_, config_, clock_, logger_));
    XLFS_TRY(replicator_->add_settings(config_));
    administration_ = XLFS_TRY(Administration::open(store_, clock_, logger_, identities_,
                                                    *replicator_, config_, *buckets_));
    return {};
  }

  Administration& administration() override { return *administration_; }
  Gateway& gateway() override { return gateway_; }
  ServerConfig& config() override { return config_; }
  Replicator& replicator() override { return *replicator_; }
  BucketFeatures& buckets() override { return *buckets_; }
  Conflicts& conflicts() override { return conflicts_; }
  RoleGuard& role() override { return role_; }

  void add_admin_route(AdminRoute route) override {
    invariant(!handlers_, "an admin route was added after the start");
    gateway_.add({.method = std::move(route.method),
                  .selector = std::move(route.path),
                  .action = route.action,
                  .handler = [handler = std::move(route.handler)](
                                 Call& call) { return handler(call.request, call.body); },
                  .checks_own_caller = route.checks_own_caller,
                  .controls_standby = route.controls_standby});
  }

  void start(Fence& fence, MountProbe mount) override {
    handlers_.emplace(store_, fence, clock_, *replicator_);
    buckets_->start(gateway_, handlers_->s3);
    s3::add_routes(gateway_, handlers_->s3);
    add_inventory_route(gateway_, store_, *replicator_);
    add_copy_routes(gateway_, store_, *replicator_);
    conflicts_.start();
    administration_->start(gateway_, fence);
    replicator_->start(gateway_, fence, std::move(mount));
    if (options_.listener) serve(std::move(*options_.listener));
  }

  void serve_local(http::Listener listener) override { serve(std::move(listener)); }

  void drain(SteadyTime deadline) override {
    for (const auto& server : servers_) server->drain(deadline);
  }

  void stop() override {
    if (administration_) administration_->stop();
    servers_.clear();
    replicator_->stop();
    conflicts_.stop();
    if (buckets_) buckets_->stop();
    handlers_.reset();
  }

  uint16_t port() const override { return port_; }

  Result<void> add_peer(const PeerRequest& request) override {
    if (port_ == 0 || !handlers_) {
      return invalid("a peer must be able to reach this site; start it with -o listen=HOST:PORT");
    }
    const Credentials& root = *options_.root;
    Candidate self{request.own_name, request.own_url, root};
    const Group group = administration_->group();
    if (const SiteEntry* known = group.find(store_.deployment_id())) {
      self = {known->name, known->url, root};
    }
    if (self.url.empty()) self.url = XLFS_TRY(url_facing(request.url));
    if (self.name.empty()) self.name = XLFS_TRY(http::Endpoint::parse(self.url)).authority();
    const std::vector<Candidate> both = {
        self, {request.name, request.url, request.credentials.value_or(root)}};
    return administration_->join(both);
  }

 private:
  void serve(http::Listener listener) {
    const auto handle = [this](http::Request& request) { return gateway_.handle(request); };
    servers_.push_back(http::Server::start(std::move(listener), handle, logger_, options_.limits));
  }

  Result<std::string> url_facing(std::string_view peer_url) const {
    const http::Endpoint peer = XLFS_TRY(http::Endpoint::parse(peer_url));
    const std::string facing =
        XLFS_TRY(http::address_facing(http::HostAndPort::parse(peer.authority())->host));
    if (is_loopback(host_) && !is_loopback(facing)) {
      return invalid("this site listens only on ", host_, ", which ", peer.url,
                     " cannot reach; listen on ", facing, " instead");
    }
    const bool wildcard = host_.empty() || host_ == "0.0.0.0" || host_ == "::";
    return (is_secure_ ? "https://" : "http://") +
           http::HostAndPort{wildcard ? facing : host_, port_}.str();
  }

  LocalStore& store_;
  const Clock& clock_;
  const Logger& logger_;
  ServiceOptions options_;
  const std::string host_;
  const uint16_t port_;
  const bool is_secure_;
  Identities identities_;
  ServerConfig config_;
  RoleGuard role_;
  Conflicts conflicts_;
  std::unique_ptr<BucketFeatures> buckets_;
  const std::unique_ptr<Replicator> replicator_;
  std::unique_ptr<Administration> administration_;
  Gateway gateway_;
  std::optional<Handlers> handlers_;
  std::vector<std::unique_ptr<http::Server>> servers_;
};

}  // namespace

Result<std::unique_ptr<Service>> Service::open(LocalStore& store, const Clock& clock,
                                               const Logger& logger, ServiceOptions options) {
  if (options.listener && (!options.root || options.root->secret_key.empty())) {
    return invalid("a site that listens needs root credentials");
  }
  auto service = std::make_unique<SiteService>(store, clock, logger, std::move(options));
  XLFS_TRY(service->load());
  return std::unique_ptr<Service>(std::move(service));
}

}  // namespace xlfs
