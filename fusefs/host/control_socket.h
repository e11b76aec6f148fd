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
// Whether new_control_name() could have given `name` for these.
bool is_control_name_of(std::string_view name, const std::vector<std::string>& drives,
                        std::string_view device);

// Two more sockets have the control socket's name and one of these endings. On the first the daemon
// announces its exit, and on the second its keeper takes requests to restart.
constexpr std::string_view kExitSuffix = "/exit";
constexpr std::string_view kRestartSuffix = "/restart";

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
  explicit ExitAnnouncer(http::Listener listener) : listener_(std::move(listener)) {}
  void announce(const Result<void>& outcome);

 private:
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

// Asks a daemon's keeper for a restart, and waits for its outcome. `environment` is a list of
// NAME=VALUE that the daemon has from then on, or empty for the one that it has.
Result<void> request_restart(const ControlSocket& control,
                             const std::vector<std::string>& environment);

// The keeper's end of that.
class RestartRequest {
 public:
  // Gives nothing unless root or the daemon's own user is asking.
  static std::optional<RestartRequest> accept(int listener);
  const std::vector<std::string>& environment() const { return environment_; }
  void answer(const Result<void>& outcome) const;

 private:
  Descriptor socket_;
  std::vector<std::string> environment_;
};

}  // namespace xlfs
