#include "peersync/http/channel.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <csignal>

#include "peersync/http/tls.h"

namespace xlfs::http {
namespace {

Result<Channel::Step> plain_step(ssize_t count, short events) {
  if (count >= 0) return Channel::Step{static_cast<size_t>(count)};
  if (errno == EAGAIN || errno == EINTR) return Channel::Step{0, events};
  return Error(ErrorCode::kUnavailable, system_error(errno, "the connection broke").message);
}

}  // namespace

Channel::Channel(int socket) : session_(nullptr, SSL_free), socket_(socket) {}

bool Channel::opens_with_handshake() const {
  char first = 0;
  return recv(socket(), &first, 1, MSG_PEEK) == 1 && first == SSL3_RT_HANDSHAKE;
}

Result<void> Channel::start_tls(Certificate& certificate) {
  // OpenSSL writes without MSG_NOSIGNAL.
  sigset_t pipe;
  sigemptyset(&pipe);
  sigaddset(&pipe, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &pipe, nullptr);
  session_.reset(SSL_new(certificate.context().get()));
  if (!session_ || SSL_set_fd(session_.get(), socket()) != 1) {
    return Error(ErrorCode::kUnavailable, "cannot start a TLS session");
  }
  SSL_set_accept_state(session_.get());
  return {};
}

Result<Channel::Step> Channel::tls_step(int outcome, size_t bytes) const {
  switch (SSL_get_error(session_.get(), outcome)) {
    case SSL_ERROR_NONE:
      return Step{bytes};
    case SSL_ERROR_ZERO_RETURN:
      return Step{};
    case SSL_ERROR_WANT_READ:
      return Step{0, POLLIN};
    case SSL_ERROR_WANT_WRITE:
      return Step{0, POLLOUT};
    default:
      const char* reason = ERR_reason_error_string(ERR_peek_last_error());
      return Error(ErrorCode::kUnavailable,
                   "the TLS connection broke: ", reason ? reason : "it was reset");
  }
}

Result<Channel::Step> Channel::read(std::span<char> out) {
  if (!session_) return plain_step(recv(socket(), out.data(), out.size(), 0), POLLIN);
  ERR_clear_error();
  size_t bytes = 0;
  const int outcome = SSL_read_ex(session_.get(), out.data(), out.size(), &bytes);
  return tls_step(outcome, bytes);
}

Result<Channel::Step> Channel::write(std::string_view bytes, bool more) {
  if (!session_) {
    const int flags = MSG_NOSIGNAL | (more ? MSG_MORE : 0);
    return plain_step(send(socket(), bytes.data(), bytes.size(), flags), POLLOUT);
  }
  ERR_clear_error();
  size_t written = 0;
  const int outcome = SSL_write_ex(session_.get(), bytes.data(), bytes.size(), &written);
  return tls_step(outcome, written);
}

void Channel::end_output() {
  if (session_) SSL_shutdown(session_.get());
  shutdown(socket(), SHUT_WR);
}

}  // namespace xlfs::http
