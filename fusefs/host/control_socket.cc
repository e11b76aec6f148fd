#include "fusefs/host/control_socket.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cstddef>
#include <fstream>
#include <set>

#include "engine/base/digest.h"
#include "engine/base/uuid.h"

namespace xlfs {
namespace {

constexpr std::string_view kNamePrefix = "xlfs/1/";
constexpr std::string_view kCleanExit = "ok";
constexpr std::string_view kFailedExit = "error ";
// Ends a request to restart, so that one which was cut short is not taken.
constexpr std::string_view kRestartWord = "restart";

enum NameField : size_t { kDrivesField = 2, kDeviceField = 3, kFieldCount = 5 };

std::string hash_of(const std::vector<std::string>& drives) {
  std::string joined;
  for (const std::string& drive : std::set(drives.begin(), drives.end())) joined += drive + '\0';
  return to_hex(sha256(joined).substr(0, 12));
}

bool is_root_or(int socket, uid_t owner) {
  ucred peer{};
  socklen_t size = sizeof peer;
  return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
         (peer.uid == 0 || peer.uid == owner);
}

// Does not block, so a stranger's socket with a full backlog cannot hold the caller up.
Descriptor connect_if_trusted(std::string_view name, uid_t owner) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (name.size() >= sizeof address.sun_path) return Descriptor();
  name.copy(address.sun_path + 1, name.size());
  const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  Descriptor client(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!client || connect(client.get(), reinterpret_cast<sockaddr*>(&address), size) != 0 ||
      !is_root_or(client.get(), owner) || fcntl(client.get(), F_SETFL, 0) != 0) {
    return Descriptor();
  }
  return client;
}

void send_outcome(const Descriptor& socket, const Result<void>& outcome) {
  const std::string message =
      outcome ? std::string(kCleanExit) : concat(kFailedExit, outcome.error().message);
  send(socket.get(), message.data(), message.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
}

Result<void> read_outcome(const Descriptor& socket, std::string_view if_none) {
  const std::string message = socket.read_to_end();
  if (message == kCleanExit) return {};
  if (message.starts_with(kFailedExit))
    return Error(ErrorCode::kIo, message.substr(kFailedExit.size()));
  return Error(ErrorCode::kUnavailable, if_none);
}

Result<ControlSocket> find(NameField field, std::string_view wanted, uid_t owner,
                           std::string_view if_absent) {
  std::ifstream table("/proc/net/unix");
  if (!table) return system_error(errno, "cannot read /proc/net/unix");
  const std::string marker = concat(" @", kNamePrefix);
  std::set<std::string> names;
  for (std::string line; std::getline(table, line);) {
    const size_t start = line.find(marker);
    if (start == std::string::npos) continue;
    const std::string_view name = std::string_view(line).substr(start + 2);
    const std::vector<std::string_view> fields = split(name, '/');
    if (fields.size() == kFieldCount && fields[field] == wanted) names.emplace(name);
  }
  std::erase_if(names, [owner](const auto& name) { return !connect_if_trusted(name, owner); });
  if (names.empty()) return Error(ErrorCode::kUnavailable, if_absent);
  if (names.size() > 1) {
    return Error(ErrorCode::kBusy,
                 "two daemons answer for this site; try again when one has ended");
  }
  return ControlSocket{*names.begin(), owner};
}

}  // namespace

std::string new_control_name(const std::vector<std::string>& drives, std::string_view device) {
  return concat(kNamePrefix, hash_of(drives), '/', device, '/', to_hex(random_bytes(12)));
}

Result<ControlSocket> find_control_socket(const MountEntry& mount) {
  return find(kDeviceField, mount.device, mount.owner,
              concat("no daemon answers for ", mount.mountpoint,
                     "; if it has died, run `xlfs mount` again to replace the stale mount"));
}

Result<ControlSocket> find_control_socket(const std::vector<std::string>& drives) {
  if (drives.empty()) return invalid("name a mount of a URL source by its mountpoint");
  uid_t owner = geteuid();
  for (const std::string& drive : drives) {
    struct stat status {};
    if (stat((drive + "/.xlfs.sys").c_str(), &status) != 0) continue;
    owner = status.st_uid;
    break;
  }
  return find(kDrivesField, hash_of(drives), owner,
              concat("no xlfs is mounted at or running on ", drives.front(),
                     "; name a mountpoint, or start the site with `xlfs mount` or `xlfs serve`"));
}

bool is_control_name_of(std::string_view name, const std::vector<std::string>& drives,
                        std::string_view device) {
  return name.starts_with(concat(kNamePrefix, hash_of(drives), '/', device, '/'));
}

void ExitAnnouncer::announce(const Result<void>& outcome) {
  for (int served = 0; served <= SOMAXCONN; ++served) {
    const Descriptor watcher(accept4(listener_.descriptor(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!watcher) return;
    if (!is_root_or(watcher.get(), geteuid())) continue;
    send_outcome(watcher, outcome);
  }
}

Result<ExitWatcher> ExitWatcher::connect(const ControlSocket& control) {
  Descriptor socket = connect_if_trusted(concat(control.name, kExitSuffix), control.owner);
  if (!socket) return Error(ErrorCode::kUnavailable, "the daemon does not answer");
  return ExitWatcher(std::move(socket));
}

std::optional<Result<void>> ExitWatcher::wait(std::chrono::milliseconds patience) {
  pollfd event{.fd = socket_.get(), .events = POLLIN};
  if (poll(&event, 1, static_cast<int>(patience.count())) <= 0) return std::nullopt;
  return read_outcome(socket_,
                      "the daemon died before its last flush; mount again to replay its journal");
}

Result<void> request_restart(const ControlSocket& control,
                             const std::vector<std::string>& environment) {
  const Descriptor socket = connect_if_trusted(concat(control.name, kRestartSuffix), control.owner);
  if (!socket)
    return Error(ErrorCode::kUnavailable,
                 "the daemon is stopping, or is of a release that cannot restart in place; stop "
                 "it, and start it again");
  std::string request;
  for (const std::string& variable : environment) request += variable + '\0';
  request += kRestartWord;
  if (send(socket.get(), request.data(), request.size(), MSG_NOSIGNAL) < 0)
    return system_error(errno, "cannot ask for a restart");
  shutdown(socket.get(), SHUT_WR);
  return read_outcome(socket, "the daemon ended before it had restarted");
}

std::optional<RestartRequest> RestartRequest::accept(int listener) {
  RestartRequest request;
  request.socket_ = Descriptor(accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
  const timeval patience{.tv_sec = 5};
  if (!request.socket_ || !is_root_or(request.socket_.get(), geteuid()) ||
      setsockopt(request.socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) != 0)
    return std::nullopt;
  const std::string text = request.socket_.read_to_end();
  const std::vector<std::string_view> words = split(text, '\0');
  if (words.back() != kRestartWord) return std::nullopt;
  request.environment_.assign(words.begin(), words.end() - 1);
  return request;
}

void RestartRequest::answer(const Result<void>& outcome) const {
  send_outcome(socket_, outcome);
}

}  // namespace xlfs
