#pragma once

#include <memory>
#include <mutex>

#include "engine/base/logger.h"
#include "peersync/http/server.h"

struct ssl_ctx_st;

// A certificate directory is laid out as MinIO's: public.crt, private.key and CAs/.
namespace xlfs::http {

// A server's certificate and key, as they now are in their directory. Thread-safe.
class Certificate {
 public:
  // The logger must outlive the certificate.
  static Result<std::shared_ptr<Certificate>> load(const std::string& directory,
                                                   const Logger& logger);
  Certificate(std::string directory, const Logger& logger)
      : directory_(std::move(directory)), logger_(logger) {}

  // The context for a new connection. While the files are not a valid pair, the last one is kept.
  std::shared_ptr<ssl_ctx_st> context();

 private:
  Result<void> refresh();

  const std::string directory_;
  const Logger& logger_;
  std::mutex mutex_;
  // The digest of the files when they were last tried.
  std::string tried_;
  std::shared_ptr<ssl_ctx_st> context_;
};

// Makes every client of this process trust the directory's CAs/ and public.crt, beside the
// system's authorities and SSL_CERT_FILE. The files are read again for each new connection.
void trust_authorities_in(const std::string& directory);
// Makes a client's context verify servers against all the certificates that the process trusts.
void apply_trust(ssl_ctx_st* context);

// Trusts the directory's certificates. Unless the directory holds only CAs/, it also makes
// `listener`, which may be null, a TLS port.
Result<void> use_certificates(const std::string& directory, Listener* listener,
                              const Logger& logger);

}  // namespace xlfs::http
