#include "peersync/http/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>

#include "engine/base/digest.h"

namespace xlfs::http {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kChainFile = "/public.crt";
constexpr std::string_view kKeyFile = "/private.key";
constexpr std::string_view kAuthorities = "/CAs";
constexpr size_t kMaxPemBytes = size_t{4} << 20;

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

Result<std::string> read_pem(const std::string& path) {
  std::error_code failure;
  const uintmax_t size = fs::file_size(path, failure);
  if (failure) return system_error(failure.value(), "cannot read " + path);
  if (size > kMaxPemBytes) return Error(ErrorCode::kTooLarge, path + " is too large to be PEM");
  std::string text(size, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file) return system_error(errno, "cannot read " + path);
  text.resize(static_cast<size_t>(
      file.read(text.data(), static_cast<std::streamsize>(text.size())).gcount()));
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return text;
}

Owned<BIO> reader_of(const std::string& text) {
  return {BIO_new_mem_buf(text.data(), static_cast<int>(text.size())), BIO_free_all};
}

// Without this callback, OpenSSL would ask for a key's password on the terminal.
int no_password(char*, int, int, void*) {
  return -1;
}

// Gives none if any of the certificates is damaged.
std::vector<Owned<X509>> certificates_in(const std::string& pem) {
  ERR_clear_error();
  std::vector<Owned<X509>> found;
  const auto reader = reader_of(pem);
  while (X509* next = PEM_read_bio_X509(reader.get(), nullptr, no_password, nullptr)) {
    found.emplace_back(next, X509_free);
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) found.clear();
  ERR_clear_error();
  return found;
}

Result<std::shared_ptr<SSL_CTX>> make_context(const std::string& directory,
                                              const std::string& chain_pem,
                                              const std::string& key_pem) {
  const auto refusal = [&directory](std::string_view file, std::string_view why) {
    ERR_clear_error();
    return invalid(directory, file, ' ', why);
  };
  const auto chain = certificates_in(chain_pem);
  if (chain.empty()) return refusal(kChainFile, "must hold certificates in PEM, the site's first");
  const Owned<EVP_PKEY> key(
      PEM_read_bio_PrivateKey(reader_of(key_pem).get(), nullptr, no_password, nullptr),
      EVP_PKEY_free);
  if (!key) return refusal(kKeyFile, "must hold a key in PEM that has no password");
  if (X509_check_private_key(chain.front().get(), key.get()) != 1) {
    return refusal(kKeyFile, "is not the key of the first certificate in public.crt");
  }
  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  bool usable = context && SSL_CTX_use_certificate(context.get(), chain.front().get()) == 1 &&
                SSL_CTX_use_PrivateKey(context.get(), key.get()) == 1;
  for (size_t i = 1; usable && i < chain.size(); ++i) {
    usable = SSL_CTX_add1_chain_cert(context.get(), chain[i].get()) == 1;
  }
  if (!usable) {
    const char* reason = ERR_reason_error_string(ERR_peek_last_error());
    return refusal(kChainFile, concat("cannot be used: ", reason ? reason : "OpenSSL refuses it"));
  }
  SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION);
  // An unexpected end is harmless, since HTTP's framing tells a truncated body from a whole one.
  SSL_CTX_set_options(context.get(), SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_mode(context.get(), SSL_MODE_ENABLE_PARTIAL_WRITE);
  return context;
}

// The certificates that clients trust. Like SSL_CERT_FILE, this is a setting of the whole process.
class Trust {
 public:
  static Trust& of_process() {
    static Trust trust;
    return trust;
  }

  void add(const std::string& directory) {
    const std::lock_guard lock(mutex_);
    directories_.insert(directory);
  }

  void apply(SSL_CTX* context) {
    const std::lock_guard lock(mutex_);
    // The store is reused, since parsing the system's bundle takes far longer than a handshake.
    if (auto pems = read_all(); !store_ || pems != pems_) {
      pems_ = std::move(pems);
      rebuild();
    }
    SSL_CTX_set1_verify_cert_store(context, store_.get());
  }

 private:
  std::set<std::string> read_all() const {
    std::set<std::string> pems;
    const auto take = [&pems](const std::string& path) {
      if (auto pem = read_pem(path)) pems.insert(pem.take());
    };
    if (const char* file = secure_getenv(X509_get_default_cert_file_env())) take(file);
    for (const std::string& directory : directories_) {
      take(concat(directory, kChainFile));
      std::error_code failure;
      for (fs::directory_iterator entry(concat(directory, kAuthorities), failure);
           !failure && entry != fs::directory_iterator(); entry.increment(failure)) {
        take(entry->path());
      }
    }
    return pems;
  }

  void rebuild() {
    store_.reset(X509_STORE_new());
    invariant(store_ != nullptr, "OpenSSL is out of memory");
    X509_STORE_load_file(store_.get(), X509_get_default_cert_file());
    X509_STORE_load_path(store_.get(), X509_get_default_cert_dir());
    // A peer's own certificate may stand in CAs/ in place of its issuer's.
    X509_STORE_set_flags(store_.get(), X509_V_FLAG_PARTIAL_CHAIN);
    for (const std::string& pem : pems_) {
      for (const auto& one : certificates_in(pem)) X509_STORE_add_cert(store_.get(), one.get());
    }
    ERR_clear_error();
  }

  std::mutex mutex_;
  std::set<std::string> directories_;
  std::set<std::string> pems_;
  Owned<X509_STORE> store_{nullptr, X509_STORE_free};
};

}  // namespace

Result<std::shared_ptr<Certificate>> Certificate::load(const std::string& directory,
                                                       const Logger& logger) {
  auto certificate = std::make_shared<Certificate>(directory, logger);
  XLFS_TRY(certificate->refresh());
  return certificate;
}

// Fails once for each bad state of the files, so that the log is not flooded.
Result<void> Certificate::refresh() {
  const auto chain = read_pem(concat(directory_, kChainFile));
  const auto key = read_pem(concat(directory_, kKeyFile));
  Digest digest(Digest::Kind::kSha256);
  for (const auto* file : {&chain, &key}) digest.update(*file ? **file : file->error().message);
  if (const std::string state = digest.finish(); std::exchange(tried_, state) == state) return {};
  if (!chain) return chain.error();
  if (!key) return key.error();
  const bool is_first = !context_;
  context_ = XLFS_TRY(make_context(directory_, *chain, *key));
  if (!is_first) logger_.info("now serving the new certificate in " + directory_);
  return {};
}

std::shared_ptr<SSL_CTX> Certificate::context() {
  const std::lock_guard lock(mutex_);
  if (const auto fresh = refresh(); !fresh) {
    logger_.warn("keeping the old certificate: " + fresh.error().message);
  }
  return context_;
}

void trust_authorities_in(const std::string& directory) {
  Trust::of_process().add(directory);
}

void apply_trust(SSL_CTX* context) {
  Trust::of_process().apply(context);
}

Result<void> use_certificates(const std::string& directory, Listener* listener,
                              const Logger& logger) {
  const auto has = [&directory](std::string_view name) {
    std::error_code failure;
    return fs::symlink_status(concat(directory, name), failure).type() != fs::file_type::not_found;
  };
  const bool has_pair = has(kChainFile) || has(kKeyFile);
  if (!has_pair && !has(kAuthorities)) {
    return Error(ErrorCode::kNotFound, "certs_dir ", directory,
                 " holds no public.crt, private.key or CAs/");
  }
  trust_authorities_in(directory);
  if (listener == nullptr) return {};
  if (has_pair) {
    listener->secure_with(XLFS_TRY(Certificate::load(directory, logger)));
  } else {
    logger.warn("serving plain HTTP, since ", directory, " holds no public.crt");
  }
  return {};
}

}  // namespace xlfs::http
