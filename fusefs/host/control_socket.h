#pragma once

#include <sys/types.h>

#include <chrono>
#include <string>
#include <vector>

#include "engine/base/descriptor.h"
#include "fusefs/host/mount_table.h"
#include "peersync/http/server.h"

// Commands reach a daemon through an abstract Unix socket, "xlfs/1/DRIVES/DEVICE/RANDOM", which
// leaves nothing behind after a crash. DRIVES is a hash of the drives' paths, and DEVICE is the
// mount's device number. Anyone may bind such a name, so the random part keeps others from taking
// it first, and a client believes only a socket that root or the site's owner holds.
namespace xlfs {

// `device` is empty for a site without a mount.
std::string new_control_name(const std::vector<std::string>& drives, std::string_view device);

struct ControlSocket {
  std::string name;
  uid_t owner = 0;
};

// These give kUnavailable if no daemon is there.
Result<ControlSocket> find_control_socket(const MountEntry& mount);
Result<ControlSocket> find_control_socket(const std::vector<std::string>& drives);

// Tells the commands that wait for a daemon to exit how its last flush ended. The daemon's other
// sockets are closed by then. The commands' connections wait in the kernel until the announcement.
class ExitAnnouncer {
 public:
  static Result<ExitAnnouncer> open(const std::string& control_name);
  void announce(const Result<void>& outcome);

 private:
  explicit ExitAnnouncer(http::Listener listener) : listener_(std::move(listener)) {}

  http::Listener listener_;
};

class ExitWatcher {
 public:
  static Result<ExitWatcher> connect(const ControlSocket& control);
  // Gives the outcome of the last flush, or nothing if the daemon is still running after
  // `patience`.
  std::optional<Result<void>> wait(std::chrono::milliseconds patience);

 private:
  explicit ExitWatcher(Descriptor socket) : socket_(std::move(socket)) {}

  Descriptor socket_;
};

}  // namespace xlfs
