#include "fusefs/daemon/site.h"

#include <unistd.h>

#include <algorithm>

#include "fusefs/admin/pool_report.h"
#include "fusefs/admin/site_metrics.h"
#include "fusefs/export/site_export.h"
#include "fusefs/host/environment.h"
#include "fusefs/settle/rescue.h"
#include "peersync/admin/administration.h"
#include "peersync/bucket/features.h"
#include "peersync/failover/conflicts.h"
#include "peersync/gateway/gateway.h"
#include "peersync/http/tls.h"
#include "peersync/state/scanner_settings.h"

namespace xlfs {
namespace {

constexpr std::chrono::seconds kCutPatience(5);
constexpr std::chrono::seconds kFoldReportPeriod(2);
// The config's drives, an empty path, and the drives that the site has moved to.
constexpr std::string_view kMovedDrivesFact = "moved drives";

std::string joined(std::span<const std::string> paths) {
  std::string text;
  for (const std::string& path : paths) text += path + '\0';
  return text;
}

}  // namespace

Result<void> Site::start() {
  // A port that is taken must fail the start before any drive is touched.
  std::optional<http::Listener> listener = XLFS_TRY(listen());
  XLFS_TRY(open_store());
  XLFS_TRY(open_indexes());
  XLFS_TRY(open_service(std::move(listener)));
  XLFS_TRY(open_volume());
  XLFS_TRY(prepare_scanner());
  // A site that has only changed its serving process was never away.
  if (!keeper_.is_takeover()) service_->replicator().ask_for_term();
  XLFS_TRY(mount_and_serve());
  scanner_->start();
  scrubber_->start();
  return {};
}

Site::~Site() {
  if (!store_) return;
  if (const Result<void> stopped = stop({}); !stopped) logger_.error(stopped.error().message);
}

// The config's drives may have been drained, and then wiped or given to another site, while this
// daemon runs on.
std::vector<std::string> Site::drives_to_open() {
  const std::string moved = keeper_.memory().fact(kMovedDrivesFact);
  const std::string start = joined(config_.drives) + '\0';
  if (!moved.starts_with(start)) return register_.drives_to_open();
  std::vector<std::string> drives;
  for (const std::string_view path : split(std::string_view(moved).substr(start.size()), '\0')) {
    if (!path.empty()) drives.emplace_back(path);
  }
  return drives;
}

void Site::note_drives() {
  const StoreStatus status = store_->status();
  const std::vector<std::string> in_use = drives_in_use(status);
  if (const Result<void> noted = register_.record(in_use); !noted)
    troubles_.push_back(noted.error().message);
  const auto is_in_use = [&](const std::string& drive) { return contains(in_use, drive); };
  const bool has_moved = std::ranges::none_of(config_.drives, is_in_use);
  keeper_.memory().set_fact(kMovedDrivesFact,
                            has_moved ? concat(joined(config_.drives), '\0', joined(in_use)) : "");
  if (const auto drained = std::ranges::find_if_not(config_.drives, is_in_use);
      drained != config_.drives.end()) {
    troubles_.push_back(concat("the site's source names ", *drained,
                               ", which has been drained; name the pool of ", in_use.front(),
                               " there instead"));
  }
  if (config_.parity && !status.follows_parity_option) {
    troubles_.emplace_back(
        "the option parity applies to no pool, since each was added with its own; take it out");
  }
}

std::optional<std::chrono::nanoseconds> Site::history() const {
  return config_.keeps_history() ? config_.history : std::nullopt;
}

Result<std::optional<http::Listener>> Site::listen() {
  std::optional<http::Listener> listener = XLFS_TRY(keeper_.listen(config_.listen));
  if (!config_.certs_dir.empty())
    XLFS_TRY(http::use_certificates(config_.certs_dir, listener ? &*listener : nullptr, logger_));
  return listener;
}

Result<void> Site::open_store() {
  const std::vector<std::string> drives = drives_to_open();
  is_new_ =
      std::ranges::none_of(drives, [](auto& path) { return access(path.c_str(), F_OK) == 0; });
  if (config_.format && register_.finds_site()) {
    troubles_.emplace_back(
        "the option format would let a start without the disks make an empty site; take it out");
  }
  const LocalStoreOptions options{
      .parity = config_.parity,
      .master_key = config_.master_key,
      .encrypts_all = config_.encrypts_all,
      .heals_minios_drives = !config_.read_only(),
      .folds = !config_.read_only(),
      .drains = !config_.read_only(),
      .history = history(),
      .history_bucket = config_.bucket,
      .check_may_format =
          [this](const std::string& drive) { return register_.check_may_fill(drive); },
      .on_pool_emptied = [this] { keeper_.channel().send("restart"); }};
  auto opened = LocalStore::open_directories(drives, options, clock_, logger_);
  if (opened.is(ErrorCode::kNoQuorum)) {
    return Error(ErrorCode::kNoQuorum, opened.error().message,
                 "; if the disks are lost for good, see `xlfs refill`");
  }
  store_ = XLFS_TRY(opened);
  XLFS_TRY(keeper_.check_same("site", store_->deployment_id().str()));
  if (!config_.mountpoint.empty()) shown_changes_.emplace(*store_, keeper_.memory());
  note_drives();
  return {};
}

Result<void> Site::open_indexes() {
  const Uuid deployment = store_->deployment_id();
  const std::string cache_dir =
      config_.cache_dir.empty() ? concat(XLFS_TRY(usual_cache_directory()), '/', deployment.str())
                                : config_.cache_dir;
  if (!config_.mountpoint.empty() && is_within(cache_dir, config_.mountpoint)) {
    return invalid("the mount would hide the cache in ", cache_dir, "; set cache_dir");
  }
  inodes_ = std::make_unique<InodeCache>(concat(cache_dir, "/inodes-", deployment.str(), ".sqlite"),
                                         logger_);
  store_->add_listener(*inodes_);
  index_ = std::make_unique<ChangeIndex>(*store_, clock_);
  // If the drives cannot take it now, it is started later.
  if (!config_.read_only()) std::ignore = index_->start();
  return {};
}

Result<void> Site::open_service(std::optional<http::Listener> listener) {
  ServiceOptions options{config_.root};
  options.listener = std::move(listener);
  options.outage_wait = config_.outage_wait;
  service_ = XLFS_TRY(Service::open(*store_, clock_, logger_, std::move(options)));
  tables_ = XLFS_TRY(Tables::open(*store_, *service_, clock_, logger_));
  return {};
}

Result<void> Site::open_volume() {
  if (const Result<void> rescued = rescue_set_aside_changes(*store_, clock_, logger_); !rescued) {
    troubles_.push_back(concat(
        "changes from before MinIO ran are still only in .xlfs.sys/set-aside on the drives: ",
        rescued.error().message, "; fix that and restart"));
  }
  XLFS_TRY(make_root_bucket());
  if (config_.keeps_history()) {
    versioning_ = std::make_unique<VersioningKeeper>(*store_, config_.bucket, clock_, logger_);
  }
  volume_ = XLFS_TRY(Volume::open(*store_,
                                  {.bucket = config_.bucket,
                                   .read_only = config_.read_only(),
                                   .version_new_buckets = config_.keeps_history(),
                                   .uid = config_.uid.value_or(geteuid()),
                                   .gid = config_.gid.value_or(getegid()),
                                   .umask = config_.umask,
                                   .inode_index = inodes_.get(),
                                   .peers = &service_->replicator(),
                                   .site = store_->deployment_id(),
                                   .history = history(),
                                   .memory = &keeper_.memory(),
                                   .usage = &store_->usage(),
                                   .repair = &store_->repair(),
                                   .bucket_quota = std::bind_front(&Site::bucket_quota, this)},
                                  clock_, logger_));
  return {};
}

Result<void> Site::make_root_bucket() {
  if (config_.bucket.empty()) return {};
  auto found = store_->bucket(config_.bucket);
  if (found && !found->is_removed) return {};
  if (!found && !found.is(ErrorCode::kNoSuchBucket)) return found.error();
  if (config_.read_only()) {
    return Error(ErrorCode::kNoSuchBucket, "there is no bucket ", config_.bucket,
                 "; mount without ro to make it");
  }
  XLFS_TRY(store_->commit({.operations = {MakeBucket{config_.bucket, clock_.now()}}}));
  return {};
}

Result<void> Site::prepare_scanner() {
  healer_ = std::make_unique<HealVisitor>(*store_, logger_);
  if (!config_.read_only()) expiry_ = std::make_unique<ExpiryVisitor>(*store_, clock_, logger_);

  scanner_ = std::make_unique<Scanner>(*store_, clock_, logger_, config_.scanner_speed);
  scrubber_ = std::make_unique<Scrubber>(*store_, clock_, logger_, config_.scrub);
  scanner_->add_visitor(*healer_);
  if (expiry_) scanner_->add_visitor(*expiry_);
  scanner_->add_visitor(service_->replicator());
  scanner_->add_visitor(service_->buckets().lifecycle_visitor());
  scanner_->add_visitor(service_->conflicts());
  scanner_->add_visitor(*inodes_);
  inodes_->on_incomplete([this] { scanner_->start_cycle_now(); });

  return service_->config().add(scanner_subsystem(*scanner_, config_.scanner_speed));
}

Result<void> Site::mount_and_serve() {
  if (!config_.mountpoint.empty()) {
    const MountOptions options{
        .inode32 = config_.switches.contains("inode32") ? inodes_.get() : nullptr,
        .activity = &activity_,
        .before_serving = [this] { shown_changes_->start(*volume_); }};
    mount_.hold(XLFS_TRY(keeper_.mount(config_, volume_->files(), options, logger_)));
  }
  KeeperLink::Control control = XLFS_TRY(keeper_.open_control(config_.drives));
  exit_announcer_ = std::move(control.announcer);

  safeguards_ = std::make_unique<Safeguards>(
      Safeguards::Wiring{config_, *store_, *index_, *volume_, service_->replicator(), clock_,
                         logger_, events_.entries().started_at, events_.began()});
  const SiteParts parts{.config = config_,
                        .clock = clock_,
                        .store = *store_,
                        .inodes = *inodes_,
                        .volume = *volume_,
                        .mount = mount_,
                        .service = *service_,
                        .scanner = *scanner_,
                        .scrubber = *scrubber_,
                        .healer = *healer_,
                        .tables = *tables_,
                        .events = events_,
                        .safeguards = *safeguards_,
                        .logger = logger_,
                        .troubles = troubles_,
                        .activity = activity_,
                        .keeper = keeper_.record(),
                        .quota_edits = quota_edits_};
  service_->gateway().report_to(activity_);
  routes_ = std::make_unique<AdminRoutes>(parts);
  XLFS_TRY(serve_metrics(parts));
  export_site({*store_, *volume_, *service_, activity_, clock_});
  const auto cut = [this] {
    // A settle that fails is reported, and tried again, by the volume itself.
    std::ignore = volume_->cut(steady_now() + kCutPatience);
  };
  tables_->start(volume_->fence());
  events_.note_start();
  service_->start(volume_->fence(), {[this] { return volume_->oldest_unsettled(); }, cut});
  peer_copies_.emplace(service_->replicator());
  store_->set_repair_sources({{&*peer_copies_, &safeguards_->backups()}, &*peer_copies_});
  service_->serve_local(std::move(control.listener));
  safeguards_->start();
  logger_.info("site ", store_->deployment_id().str(), " is up",
               config_.mountpoint.empty() ? "" : ", mounted at ", config_.mountpoint,
               config_.listen.empty() ? "" : concat(", on port ", service_->port()));
  return {};
}

std::vector<std::string> Site::start_warnings() {
  std::vector<std::string> warnings = drive_problems(store_->status());
  warnings.insert(warnings.end(), troubles_.begin(), troubles_.end());
  for (std::string& notice : rescued_file_notices(*store_)) warnings.push_back(std::move(notice));
  if (is_new_) {
    // A mistyped path, or disks that are not mounted, must not pass for lost data.
    warnings.push_back(
        concat(config_.drives.front(), " did not exist, so this is a new, empty site"));
  }
  return warnings;
}

Result<void> Site::probe() {
  if (Mount* const mount = mount_.get()) XLFS_TRY(mount->check_alive());
  // This needs the store's locks, but no drive.
  static_cast<void>(store_->status());
  return {};
}

std::optional<QuotaUse> Site::bucket_quota(std::string_view bucket) {
  const uint64_t limit = service_->buckets().quota_bytes(bucket);
  if (limit == 0) return std::nullopt;
  return QuotaUse{{concat(bucket, '/')},
                  {.bytes = limit},
                  {.bytes = static_cast<int64_t>(store_->used_bytes(bucket))}};
}

// A failure here does not fail the stop: a patched file is whole, and only MinIO cannot read it.
void Site::fold_patches(const StopProgress& progress) {
  SteadyTime next_report;
  const Result<void> folded = store_->fold_all([&](const Unfolded& left) {
    if (steady_now() < next_report) return;
    next_report = steady_now() + kFoldReportPeriod;
    const std::string status = concat("Folding patches; files left: ", left.files);
    logger_.info(status);
    if (progress) progress(status);
  });
  if (folded) return;
  logger_.warn("MinIO cannot read the files that are still patched, of which there are ",
               store_->status().unfolded.files,
               "; to fold them, fix this and stop the site again: ", folded.error().message);
}

void Site::stop_services() {
  if (tables_) tables_->interrupt();
  if (scrubber_) scrubber_->request_stop();
  store_->set_repair_sources({});
  if (scrubber_) scrubber_->stop();
  if (safeguards_) safeguards_->stop();
  if (service_) service_->stop();
  safeguards_.reset();
  if (tables_) tables_->stop();
  if (inodes_) inodes_->on_incomplete({});
  if (scanner_) scanner_->stop();
}

void Site::hand_over(const std::function<void()>& on_pause) {
  service_->drain(steady_now() + kHandOverPatience);
  volume_->prepare_hand_over(steady_now() + kHandOverPatience);
  // What is not flushed now, the next process would have to do again while calls wait.
  std::ignore = store_->flush();
  on_pause();
  if (Mount* const mount = mount_.get()) mount->hand_over();
  store_->announce_closing();
  inodes_->save();
  stop_services();
}

Result<void> Site::stop(const StopProgress& progress) {
  if (routes_) routes_->refuse_further_calls();
  store_->announce_closing();
  mount_.end();
  shown_changes_.reset();
  stop_services();
  versioning_.reset();

  Result<void> outcome = volume_ ? volume_->close() : Result<void>();
  scanner_.reset();
  expiry_.reset();
  healer_.reset();
  routes_.reset();
  scrubber_.reset();
  volume_.reset();
  service_.reset();
  tables_.reset();
  index_.reset();
  if (inodes_) store_->remove_listener(*inodes_);
  inodes_.reset();
  // A drive may have been replaced since the start. The start has already reported if this fails.
  std::ignore = register_.record(drives_in_use(store_->status()));
  fold_patches(progress);
  if (Result<void> closed = store_->close(); outcome) outcome = std::move(closed);
  store_.reset();

  if (!outcome) {
    outcome = Error(outcome.error().code, "the last flush failed (", outcome.error().message,
                    "); keep the drives as they are, fix that and start the site again");
  }
  if (exit_announcer_) exit_announcer_->announce(outcome);
  return outcome;
}

}  // namespace xlfs
