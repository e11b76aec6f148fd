#include "fusefs/daemon/keeper_link.h"

#include "fusefs/host/mountpoint.h"

namespace xlfs {

Result<KeeperLink> KeeperLink::open(Message start) {
  KeeperLink link;
  link.inherited_ = std::move(start.descriptors);
  link.channel_ = Channel(link.take("channel"));
  link.follows_fault_ = start.number("follows_fault") != 0;
  link.follows_crash_ = start.number("has_served") != 0;
  link.record_ = {
      static_cast<int64_t>(start.number("pid")), start.number("restarts"), start.number("crashes"),
      from_unix_ns(static_cast<int64_t>(start.number("last_crash_at"))), start.field("last_crash")};
  auto memory = KeptMemory::open(link.take("memory"));
  if (!memory) {
    link.channel_.send("failed", {{"error", memory.error().message}});
    return memory.error();
  }
  link.memory_ = memory.take();
  if (!link.is_takeover()) link.give("memory", link.memory_->descriptor());
  return link;
}

void KeeperLink::tell_and_wait(std::string_view kind, const Metadata& fields) const {
  channel_.send(kind, fields);
  for (auto reply = channel_.receive(); reply && reply->kind != "done";) reply = channel_.receive();
}

Result<void> KeeperLink::check_same(std::string_view what, const std::string& value) {
  if (!is_takeover()) memory_->set_fact(what, value);
  if (memory_->fact(what) == value) return {};
  return invalid("the ", what, " would change from ", memory_->fact(what), " to ", value,
                 "; for that, stop the daemon and start it again");
}

Result<std::optional<http::Listener>> KeeperLink::listen(const std::string& address) {
  if (Descriptor socket = take("listen"); socket && memory_->fact("listen") == address)
    return std::optional(XLFS_TRY(http::Listener::adopt(std::move(socket), address)));
  // The old socket may have the port that is wanted.
  tell_and_wait("drop", {{"name", "listen"}});
  if (address.empty()) return std::nullopt;
  http::Listener listener = XLFS_TRY(http::Listener::bind_tcp(address));
  memory_->set_fact("listen", address);
  give("listen", listener.descriptor());
  return std::optional(std::move(listener));
}

Result<std::unique_ptr<Mount>> KeeperLink::mount(const SiteConfig& config, FileSystem& files,
                                                 MountOptions options, const Logger& logger) {
  Descriptor device = take("mount");
  const std::string switches = changeable_switches(config);
  if (!is_takeover()) {
    device = XLFS_TRY(attach_at_mountpoint(config, logger));
    memory_->set_fact("device", XLFS_TRY(mount_holding(config.mountpoint)).device);
    memory_->set_fact("switches", switches);
  }
  const std::string number = memory_->fact("device");
  const int descriptor = device.get();
  options.mountpoint = config.mountpoint;
  options.follows_fault = follows_fault_;
  options.detach = [mountpoint = config.mountpoint, number] { detach_mount(mountpoint, number); };
  std::unique_ptr<Mount> mount = XLFS_TRY(Mount::start(std::move(device), files, options, logger));
  if (!is_takeover()) give("mount", descriptor);
  if (memory_->fact("switches") == switches) return mount;
  // The kernel may have to write pages back first, so this waits until calls are served.
  if (const Result<void> changed = change_switches(config, number); !changed) {
    mount.release()->hand_over();
    return changed.error();
  }
  memory_->set_fact("switches", switches);
  return mount;
}

Result<KeeperLink::Control> KeeperLink::open_control(const std::vector<std::string>& names) {
  const std::string device = memory_->fact("device");
  if (is_control_name_of(memory_->fact("control"), names, device)) {
    http::Listener listener = XLFS_TRY(http::Listener::adopt(take("control"), ""));
    return Control{std::move(listener),
                   ExitAnnouncer(http::Listener::adopt(take("exit"), "").take())};
  }
  const std::string name = new_control_name(names, device);
  http::Listener announcing = XLFS_TRY(http::Listener::bind_local(concat(name, kExitSuffix)));
  const http::Listener restart = XLFS_TRY(http::Listener::bind_local(concat(name, kRestartSuffix)));
  http::Listener listener = XLFS_TRY(http::Listener::bind_local(name));
  memory_->set_fact("control", "");
  channel_.send("keep", {},
                {{"control", listener.descriptor()},
                 {"exit", announcing.descriptor()},
                 {"restart", restart.descriptor()}});
  memory_->set_fact("control", name);
  inherited_.clear();
  return Control{std::move(listener), ExitAnnouncer(std::move(announcing))};
}

}  // namespace xlfs
