#include "fusefs/admin/drills.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "engine/base/time_format.h"
#include "fusefs/history/scratch_store.h"
#include "fusefs/host/mount_table.h"
#include "fusefs/kernel/mount.h"

namespace xlfs {
namespace {

constexpr size_t kMaxProgramNameBytes = 100;

// A mounted copy. Its directory has "private/copy", which is the mountpoint, and "copy", on which
// the command shows that to its own program alone.
class DrillCopy {
 public:
  DrillCopy() = default;
  DrillCopy(const DrillCopy&) = delete;
  DrillCopy& operator=(const DrillCopy&) = delete;
  ~DrillCopy() {
    mount_.reset();
    if (directory_.empty()) return;
    for (const char* name : {"/private/copy", "/private", "/copy", ""})
      rmdir((directory_ + name).c_str());
  }

  Result<void> mount(const SiteParts& parts, const HistoryView& view) {
    const SiteConfig& config = parts.config;
    store_ = XLFS_TRY(make_scratch_store(parts.store, view, parts.clock));
    const VolumeOptions options{.bucket = config.bucket,
                                .uid = config.uid.value_or(geteuid()),
                                .gid = config.gid.value_or(getegid()),
                                .umask = config.umask,
                                .stores_patches = false};
    volume_ = XLFS_TRY(Volume::open(*store_, options, parts.clock, parts.logger));
    std::error_code ignored;
    std::string name = std::filesystem::temp_directory_path(ignored) / "xlfs-drill-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) return system_error(errno, "cannot make " + name);
    directory_ = name;
    for (const char* below : {"/private", "/private/copy", "/copy"}) {
      if (mkdir((name + below).c_str(), 0700) != 0)
        return system_error(errno, concat("cannot make ", name, below));
    }
    if (chmod(name.c_str(), 0711) != 0) return system_error(errno, "cannot open up " + name);
    const std::string mountpoint = name + "/private/copy";
    std::vector<std::string> flags = {"nosuid", "nodev"};
    if (geteuid() == 0) flags.emplace_back("allow_other");
    Descriptor device = XLFS_TRY(attach_mount(mountpoint, "xlfs-drill", flags));
    const auto detach = [mountpoint] { std::ignore = unmount(mountpoint, {.lazy = true}); };
    mount_ = XLFS_TRY(Mount::start(std::move(device), volume_->files(),
                                   {.mountpoint = mountpoint, .detach = detach}, parts.logger));
    return {};
  }

  const std::string& directory() const { return directory_; }

 private:
  std::string directory_;
  std::unique_ptr<SiteStore> store_;
  std::unique_ptr<Volume> volume_;
  std::unique_ptr<Mount> mount_;
};

}  // namespace

std::optional<int> Drills::await_end(const Uuid& id, const HistoryView& view,
                                     ProgressStream& stream, const Json& announcement) {
  std::unique_lock lock(mutex_);
  const auto entry = running_.emplace(id, std::nullopt).first;
  lock.unlock();
  stream.progress([&announcement] { return announcement; });
  lock.lock();
  while (!ended_.wait_for(lock, 100ms, [&] { return entry->second.has_value(); }) &&
         !stream.abandoned())
    view.renew();
  return running_.extract(entry).mapped();
}

AdminReply Drills::run(const SiteParts& parts, const http::Request& request, std::string_view) {
  if (!request.local_uid)
    return invalid(
        "a drill runs on the site's own host; give SITE as a mountpoint, config file or drives");
  const SteadyTime began = steady_now();
  const Timestamp started = parts.clock.now();
  const HistoryView view = XLFS_TRY(parts.volume.past(XLFS_TRY(required(request, "at"))));
  XLFS_TRY(view.check_is_past(started));
  return ProgressStream::reply(
      request, [=, this, &parts, &request](ProgressStream& stream) -> Result<Json> {
        DrillCopy copy;
        XLFS_TRY(copy.mount(parts, view));
        const Uuid id = Uuid::random();
        const std::optional<int> status =
            await_end(id, view, stream,
                      {{"id", id.str()}, {"directory", copy.directory()}, {"at", view.name()}});
        const Json drill = {
            {"started", format_rfc3339(started)},
            {"at", view.name()},
            {"age_seconds", seconds_of(std::max(started - view.moment().time, 0ns))},
            {"program", request.parameter("program").substr(0, kMaxProgramNameBytes)},
            {"succeeded", status == 0},
            {"exit_status", status ? Json(*status) : Json()},
            {"seconds", seconds_of(steady_now() - began)}};
        XLFS_TRY(parts.safeguards.measurements().note_drill(drill));
        return drill;
      });
}

AdminReply Drills::end(const SiteParts&, const http::Request& request, std::string_view) {
  const auto status = parse_integer<int>(request.parameter("status"));
  const std::lock_guard lock(mutex_);
  const auto found = running_.find(Uuid::parse(request.parameter("id")).value_or(Uuid()));
  if (found == running_.end() || !status)
    return invalid("no such drill is under way, or its status is not a number");
  found->second = status;
  ended_.notify_all();
  return reply_with();
}

}  // namespace xlfs
