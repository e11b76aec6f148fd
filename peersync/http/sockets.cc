#include "peersync/http/sockets.h"

#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <cstddef>

#include "peersync/http/server.h"

namespace xlfs::http {
namespace {

struct Address {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
};

Result<Address> abstract_address(std::string_view name) {
  Address address;
  auto* local = reinterpret_cast<sockaddr_un*>(&address.storage);
  if (name.size() >= sizeof local->sun_path) {
    return Error(ErrorCode::kNameTooLong, "the socket name ", name, " is too long");
  }
  local->sun_family = AF_UNIX;
  name.copy(local->sun_path + 1, name.size());
  address.size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + name.size());
  return address;
}

// Prefers an IPv4 address, since that is what "localhost" usually means to clients.
Result<Address> resolve(const std::string& host, uint16_t port) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* list = nullptr;
  if (const int failure = getaddrinfo(host.c_str(), concat(port).c_str(), &hints, &list)) {
    return invalid("cannot resolve ", host, ": ", gai_strerror(failure));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(list, freeaddrinfo);
  const addrinfo* chosen = list;
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = list;
  Address address;
  address.size = chosen->ai_addrlen;
  std::copy_n(reinterpret_cast<const char*>(chosen->ai_addr), address.size,
              reinterpret_cast<char*>(&address.storage));
  return address;
}

Result<HostAndPort> own_address(int socket) {
  Address address;
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  if (getsockname(socket, address.get(), &address.size) != 0 ||
      getnameinfo(address.get(), address.size, host.data(), host.size(), port.data(), port.size(),
                  NI_NUMERICHOST | NI_NUMERICSERV) != 0) {
    return system_error(errno, "cannot read a socket's address");
  }
  return HostAndPort{host.data(), parse_integer<uint16_t>(port.data())};
}

Result<Descriptor> listen_on(Address address, std::string_view shown) {
  Descriptor socket(
      ::socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (socket && setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
      bind(socket.get(), address.get(), address.size) == 0 && listen(socket.get(), 1024) == 0) {
    return socket;
  }
  if (errno != EADDRINUSE) return system_error(errno, concat("cannot listen on ", shown));
  return Error(ErrorCode::kBusy, "cannot listen on ", shown,
               ": the address is already in use; stop what holds it, or choose another");
}

}  // namespace

Result<Listener> Listener::bind_tcp(std::string_view address) {
  const auto wanted = HostAndPort::parse(address);
  if (!wanted || !wanted->port) {
    return invalid("cannot listen on '", printable(address),
                   "': give HOST:PORT, as in 127.0.0.1:9000");
  }
  const Address resolved =
      XLFS_TRY(resolve(wanted->host.empty() ? "0.0.0.0" : wanted->host, *wanted->port));
  return adopt(XLFS_TRY(listen_on(resolved, address)), address);
}

Result<Listener> Listener::adopt(Descriptor socket, std::string_view address) {
  Listener listener(std::move(socket));
  if (address.empty()) return listener;
  listener.host_ = HostAndPort::parse(address).value_or(HostAndPort()).host;
  listener.port_ = XLFS_TRY(own_address(listener.descriptor())).port.value_or(0);
  return listener;
}

Result<Listener> Listener::bind_local(std::string_view name) {
  const Address address = XLFS_TRY(abstract_address(name));
  return Listener(XLFS_TRY(listen_on(address, concat('@', name))));
}

std::optional<uid_t> peer_uid(int socket) {
  int family = 0;
  socklen_t family_size = sizeof family;
  ucred peer{};
  socklen_t peer_size = sizeof peer;
  if (getsockopt(socket, SOL_SOCKET, SO_DOMAIN, &family, &family_size) != 0 || family != AF_UNIX ||
      getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) != 0) {
    return std::nullopt;
  }
  return peer.uid;
}

std::vector<gid_t> peer_groups(int socket) {
  constexpr size_t kMaxGroups = 65536;
  ucred peer{};
  socklen_t peer_size = sizeof peer;
  std::vector<gid_t> groups(1 + kMaxGroups);
  auto size = static_cast<socklen_t>(kMaxGroups * sizeof(gid_t));
  if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &peer_size) != 0 ||
      getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, &groups[1], &size) != 0)
    return {};
  groups[0] = peer.gid;
  return {groups.begin(), groups.begin() + 1 + size / sizeof(gid_t)};
}

std::string peer_address(int socket) {
  Address address;
  std::array<char, NI_MAXHOST> host{};
  if (getpeername(socket, address.get(), &address.size) != 0 ||
      address.storage.ss_family == AF_UNIX ||
      getnameinfo(address.get(), address.size, host.data(), host.size(), nullptr, 0,
                  NI_NUMERICHOST) != 0) {
    return {};
  }
  // An IPv4 client of an IPv6 socket must still match a policy's IPv4 ranges.
  constexpr std::string_view kMapped = "::ffff:";
  const std::string_view text = host.data();
  const bool mapped = text.starts_with(kMapped) && text.find('.') != std::string_view::npos;
  return std::string(text.substr(mapped ? kMapped.size() : 0));
}

Result<std::string> address_facing(const std::string& host) {
  Address address = XLFS_TRY(resolve(host, 9));
  const Descriptor socket(::socket(address.storage.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!socket || connect(socket.get(), address.get(), address.size) != 0) {
    return system_error(errno, concat("no route to ", host));
  }
  return XLFS_TRY(own_address(socket.get())).host;
}

}  // namespace xlfs::http
