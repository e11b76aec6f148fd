#pragma once

#include "fusefs/admin/keeper_record.h"
#include "fusefs/config/site_config.h"
#include "fusefs/daemon/channel.h"
#include "fusefs/host/control_socket.h"
#include "fusefs/kernel/mount.h"
#include "fusefs/posix/file_system.h"

namespace xlfs {

// A serving process's side of what its keeper holds: the kept memory, the mount and the sockets.
// Each is taken over from the last serving process, or else made and given to the keeper. For one
// thread.
class KeeperLink {
 public:
  // `start` is the keeper's message of that kind.
  static Result<KeeperLink> open(Message start);

  const Channel& channel() const { return channel_; }
  KeptMemory& memory() const { return *memory_; }
  bool is_takeover() const { return memory_->is_inherited(); }
  const KeeperRecord& record() const { return record_; }
  // Whether this program and config have served the mount before.
  bool follows_crash() const { return follows_crash_; }

  // Fails unless the last serving process, if any, stated the same.
  Result<void> check_same(std::string_view what, const std::string& value);

  // Gives nothing for an empty address.
  Result<std::optional<http::Listener>> listen(const std::string& address);
  // Fills in the options' mountpoint, `follows_fault` and `detach`.
  Result<std::unique_ptr<Mount>> mount(const SiteConfig& config, FileSystem& files,
                                       MountOptions options, const Logger& logger);
  // Call this after mount(), if there is one. `names` are the drives or the URLs.
  struct Control {
    http::Listener listener;
    ExitAnnouncer announcer;
  };
  Result<Control> open_control(const std::vector<std::string>& names);

  // Has the keeper close all that it holds, so that the mount and the sockets end with this
  // process.
  void release_all() { tell_and_wait("stopping", {}); }

 private:
  KeeperLink() = default;
  void tell_and_wait(std::string_view kind, const Metadata& fields) const;
  Descriptor take(std::string_view name) { return std::move(inherited_[std::string(name)]); }
  void give(const std::string& name, int descriptor) const {
    channel_.send("keep", {}, {{name, descriptor}});
  }

  Channel channel_;
  std::map<std::string, Descriptor, std::less<>> inherited_;
  std::unique_ptr<KeptMemory> memory_;
  KeeperRecord record_;
  bool follows_fault_ = false;
  bool follows_crash_ = false;
};

}  // namespace xlfs
