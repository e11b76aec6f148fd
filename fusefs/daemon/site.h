#pragma once

#include <memory>

#include "catalog/tables.h"
#include "engine/scan/heal_visitor.h"
#include "engine/scan/purge.h"
#include "engine/scan/scanner.h"
#include "engine/scan/scrubber.h"
#include "fusefs/admin/admin_routes.h"
#include "fusefs/admin/status_report.h"
#include "fusefs/cache/inode_cache.h"
#include "fusefs/daemon/running_source.h"
#include "fusefs/daemon/shown_changes.h"
#include "fusefs/history/versioning_keeper.h"
#include "fusefs/host/control_socket.h"
#include "fusefs/host/drive_register.h"
#include "fusefs/posix/volume.h"
#include "peersync/failover/peer_copies.h"
#include "peersync/service.h"

namespace xlfs {

// A running site: all its parts, wired together. For one thread.
class Site final : public RunningSource {
 public:
  Site(SiteConfig config, const ServerParts& parts)
      : config_(std::move(config)),
        keeper_(parts.keeper),
        activity_(parts.activity),
        logger_(parts.logger) {}
  ~Site() override;

  Result<void> start() override;

  int unmounted_fd() const override { return mount_.get() ? mount_.get()->ended_fd() : -1; }
  std::vector<std::string> start_warnings() override;
  Result<void> probe() override;
  void hand_over(const std::function<void()>& on_pause) override;
  Result<void> stop(const StopProgress& progress) override;

 private:
  // For how long old versions are kept, unless they never expire.
  std::optional<std::chrono::nanoseconds> history() const;
  std::vector<std::string> drives_to_open();
  // Remembers where the site's drives are, and notes what the config has wrong about them.
  void note_drives();
  Result<std::optional<http::Listener>> listen();
  Result<void> open_store();
  Result<void> open_indexes();
  Result<void> open_service(std::optional<http::Listener> listener);
  Result<void> make_root_bucket();
  Result<void> open_volume();
  Result<void> prepare_scanner();
  Result<void> mount_and_serve();
  std::optional<QuotaUse> bucket_quota(std::string_view bucket);
  void fold_patches(const StopProgress& progress);
  void stop_services();

  const SiteConfig config_;
  KeeperLink& keeper_;
  Activity& activity_;
  const Logger& logger_;
  const Clock clock_{};
  SiteEvents events_{clock_.now()};
  const DriveRegister register_{config_};
  bool is_new_ = false;
  // What went wrong at the start and needs a person. It is reported until the next start.
  std::vector<std::string> troubles_;
  std::mutex quota_edits_;

  std::optional<ExitAnnouncer> exit_announcer_;
  std::unique_ptr<LocalStore> store_;
  std::unique_ptr<InodeCache> inodes_;
  std::unique_ptr<ChangeIndex> index_;
  std::unique_ptr<Service> service_;
  std::unique_ptr<Tables> tables_;
  std::unique_ptr<VersioningKeeper> versioning_;
  std::unique_ptr<Volume> volume_;
  std::optional<ShownChanges> shown_changes_;
  std::unique_ptr<HealVisitor> healer_;
  std::unique_ptr<ScanVisitor> expiry_;
  std::unique_ptr<Scanner> scanner_;
  std::unique_ptr<Scrubber> scrubber_;
  std::optional<PeerCopies> peer_copies_;
  std::unique_ptr<Safeguards> safeguards_;
  std::unique_ptr<AdminRoutes> routes_;
  MountHolder mount_;
};

}  // namespace xlfs
