#include "fusefs/daemon/remote_mount.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "fusefs/admin/remote_routes.h"
#include "fusefs/cache/inode_cache.h"
#include "fusefs/config/config_file.h"
#include "fusefs/host/control_socket.h"
#include "fusefs/host/environment.h"
#include "peersync/http/syntax.h"
#include "peersync/http/tls.h"

namespace xlfs {
namespace {

Result<remote::StoreOptions> store_options_of(const SiteConfig& config) {
  const remote::AwsSources sources(config.profile, config.urls.front(), config.instance_role);
  remote::ClientOptions client{.sources = sources, .outage_wait = config.outage_wait};
  client.profile = XLFS_TRY(sources.locate());
  if (!config.region.empty()) client.profile.region = config.region;
  if (client.profile.region != http::encode_component(client.profile.region)) {
    return invalid("'", client.profile.region, "' is not the name of a region");
  }
  client.addressing = XLFS_TRY(remote::parse_addressing(config.addressing));
  for (const std::string& url : config.urls) {
    const http::Endpoint& endpoint =
        client.endpoints.emplace_back(XLFS_TRY(http::Endpoint::parse(url)));
    const std::string host = http::HostAndPort::parse(endpoint.authority())->host;
    if (remote::is_address(host) && client.addressing == remote::Addressing::kVirtualHost) {
      return invalid("addressing=virtual needs a host name, and ", host, " is an address");
    }
  }
  return remote::StoreOptions{.client = std::move(client),
                              .bucket = config.bucket,
                              .prefix = config.url_prefix,
                              .makes_bucket = !config.read_only() && config.url_bucket.empty(),
                              // The kernel caches each answer for the other half.
                              .freshness = config.freshness / 2,
                              .straggler_wait = 1s};
}

class RemoteMount final : public RunningSource {
 public:
  // Without a state_dir, the mount takes a directory below `states`.
  RemoteMount(SiteConfig config, remote::StoreOptions options, std::string states,
              const ServerParts& parts)
      : config_(std::move(config)),
        options_(std::move(options)),
        states_(std::move(states)),
        keeper_(parts.keeper),
        activity_(parts.activity),
        logger_(parts.logger) {}

  ~RemoteMount() override {
    if (!state_) return;
    if (const Result<void> stopped = stop({}); !stopped) logger_.error(stopped.error().message);
  }

  Result<void> start() override {
    metrics_listener_ = XLFS_TRY(keeper_.listen(config_.metrics_listen));
    if (!config_.certs_dir.empty()) {
      XLFS_TRY(http::use_certificates(config_.certs_dir, nullptr, logger_));
    }
    // After a crash the store is taken to be the same, so that an outage does not end the mount.
    if (!keeper_.follows_crash()) XLFS_TRY(check_store());
    options_.is_site = keeper_.memory().fact("is_site") == "yes";
    remote::StoreName name{.bucket =
                               config_.url_prefix.empty() ? config_.bucket : config_.root_path()};
    for (const http::Endpoint& endpoint : options_.client.endpoints) {
      name.urls.push_back(to_lower(endpoint.url));
    }
    const std::string state_dir =
        keeper_.is_takeover() ? keeper_.memory().fact("state_dir") : config_.state_dir;
    state_ = XLFS_TRY(state_dir.empty() ? remote::StateDirectory::open_below(states_, name, logger_)
                                        : remote::StateDirectory::open(state_dir, name, logger_));
    keeper_.memory().set_fact("state_dir", state_->path());
    cache_.emplace(config_.cache_dir, config_.cache_size_bytes, logger_);
    store_ = XLFS_TRY(remote::RemoteStore::open(options_, *state_, *cache_, clock_, logger_));
    if (!keeper_.follows_crash() && !config_.read_only()) XLFS_TRY(store_->find_abilities());
    XLFS_TRY(open_volume());
    if (config_.switches.contains("inode32")) {
      const std::string& directory = cache_->directory();
      inodes_.emplace(directory.empty() ? "" : directory + "/inodes.sqlite", logger_);
    }
    const MountOptions options{.inode32 = inodes_ ? &*inodes_ : nullptr,
                               .keeps_updatedb_out = !config_.updatedb,
                               .activity = &activity_};
    mount_.hold(XLFS_TRY(keeper_.mount(config_, volume_->files(), options, logger_)));
    if (const std::string error = volume_->status().settle_error; !error.empty()) {
      warnings_.push_back(concat("changes from the last run are still unsent: ", error));
    }
    return serve();
  }

  int unmounted_fd() const override { return mount_.get()->ended_fd(); }
  std::vector<std::string> start_warnings() override { return warnings_; }
  Result<void> probe() override { return mount_.get()->check_alive(); }

  void hand_over(const std::function<void()>& on_pause) override {
    control_->drain(steady_now() + kHandOverPatience);
    if (metrics_) metrics_->drain(steady_now() + kHandOverPatience);
    volume_->prepare_hand_over(steady_now() + kHandOverPatience);
    on_pause();
    mount_.get()->hand_over();
    state_->drive().announce_closing();
  }

  Result<void> stop(const StopProgress& /*progress*/) override {
    state_->drive().announce_closing();
    if (routes_) routes_->refuse_further_calls();
    mount_.end();
    metrics_.reset();
    control_.reset();
    routes_.reset();
    const bool was_open = volume_ != nullptr;
    Result<void> outcome = was_open ? volume_->close() : Result<void>();
    volume_.reset();
    inodes_.reset();
    store_.reset();
    cache_.reset();
    if (was_open && outcome) outcome = state_->release();
    if (!outcome) {
      outcome =
          Error(outcome.error().code, "some changes are not stored (", outcome.error().message,
                "); they are kept in ", state_->path(), ", and the next mount sends them");
    }
    state_.reset();
    if (exit_announcer_) exit_announcer_->announce(outcome);
    return outcome;
  }

 private:
  Result<void> check_store() {
    remote::AwsProfile& profile = options_.client.profile;
    if (profile.is_fetched) {
      const std::string region = profile.region;
      profile = XLFS_TRY(options_.client.sources->load());
      profile.region = region;
    }
    const auto found = XLFS_TRY(remote::RemoteStore::check_access(options_, clock_, logger_));
    // A mistyped name must not pass for lost data.
    if (found.has_made_bucket)
      warnings_.push_back(concat("the store had no bucket ", config_.bucket, ", so it was made"));
    // The files that the kernel knows were read in one of the two ways, so a restart keeps to that.
    if (!keeper_.is_takeover()) keeper_.memory().set_fact("is_site", found.is_site ? "yes" : "no");
    return {};
  }

  Result<void> open_volume() {
    VolumeOptions options{.bucket = config_.bucket,
                          .prefix = config_.url_prefix,
                          .read_only = config_.read_only(),
                          .uid = config_.uid.value_or(geteuid()),
                          .gid = config_.gid.value_or(getegid()),
                          .umask = config_.umask,
                          .fsync_stores = config_.fsync_stores,
                          .memory = &keeper_.memory()};
    // The journal grows to a few times this bound, and must fit in what the disk holds in reserve.
    options.max_unsettled_bytes = std::clamp(XLFS_TRY(store_->state_space()).total_bytes / 64,
                                             2 * kMiB, options.max_unsettled_bytes);
    volume_ = XLFS_TRY(Volume::open(*store_, options, clock_, logger_));
    return {};
  }

  Result<void> serve() {
    KeeperLink::Control control = XLFS_TRY(keeper_.open_control(config_.urls));
    exit_announcer_ = std::move(control.announcer);
    routes_.emplace(RemoteParts{config_, clock_, *state_, *cache_, *store_, *volume_, mount_,
                                activity_, keeper_.record()});
    control_ = http::Server::start(
        std::move(control.listener),
        [this](http::Request& request) { return routes_->handle(request); }, logger_);
    if (metrics_listener_) {
      metrics_ = http::Server::start(
          std::move(*metrics_listener_),
          [this](http::Request& request) { return routes_->serve_metrics(request); }, logger_);
    }
    logger_.info(config_.source, " is mounted at ", config_.mountpoint, ", with its journal in ",
                 state_->path());
    return {};
  }

  const SiteConfig config_;
  remote::StoreOptions options_;
  const std::string states_;
  KeeperLink& keeper_;
  Activity& activity_;
  const Logger& logger_;
  const Clock clock_{};
  std::vector<std::string> warnings_;

  std::optional<ExitAnnouncer> exit_announcer_;
  std::unique_ptr<remote::StateDirectory> state_;
  std::optional<DiskCache> cache_;
  std::unique_ptr<remote::RemoteStore> store_;
  std::optional<InodeCache> inodes_;
  std::unique_ptr<Volume> volume_;
  MountHolder mount_;
  std::optional<RemoteRoutes> routes_;
  std::unique_ptr<http::Server> control_;
  std::optional<http::Listener> metrics_listener_;
  std::unique_ptr<http::Server> metrics_;
};

}  // namespace

Result<RemoteDirectories> remote_directories(const SiteConfig& config) {
  RemoteDirectories chosen{config.cache_dir, config.state_dir};
  if (chosen.cache.empty()) chosen.cache = XLFS_TRY(usual_cache_directory());
  if (chosen.states.empty()) chosen.states = XLFS_TRY(usual_state_directory()) + "/remote";
  for (const std::string& path : {chosen.cache, chosen.states}) {
    if (!is_within(path, config.mountpoint)) continue;
    return invalid("the mount would hide ", path, "; set cache_dir and state_dir");
  }
  if (is_within(chosen.states, chosen.cache)) {
    return invalid("state_dir is inside cache_dir ", chosen.cache,
                   ", which may be deleted at any time; keep unsent changes elsewhere");
  }
  return chosen;
}

Result<SourceMaker> prepare_remote_mount(SiteConfig config) {
  const remote::StoreOptions options = XLFS_TRY(store_options_of(config));
  const std::string& bundle =
      config.ca_file.empty() ? options.client.profile.ca_bundle : config.ca_file;
  if (!bundle.empty()) XLFS_TRY(trust_bundle(bundle));

  const RemoteDirectories directories = XLFS_TRY(remote_directories(config));
  config.cache_dir = directories.cache;
  return SourceMaker([config, options, states = directories.states](const ServerParts& parts) {
    return std::make_unique<RemoteMount>(config, options, states, parts);
  });
}

}  // namespace xlfs
