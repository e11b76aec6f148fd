#include "engine/base/digest.h"

#include <openssl/evp.h>

#include "engine/base/result.h"

namespace xlfs {
namespace {

// Fetched once, because OpenSSL otherwise looks the algorithm up under a lock for each digest.
const EVP_MD* algorithm(Digest::Kind kind) {
  static const EVP_MD* const kMd5 = EVP_MD_fetch(nullptr, "MD5", "-fips");
  static const EVP_MD* const kSha1 = EVP_MD_fetch(nullptr, "SHA1", nullptr);
  static const EVP_MD* const kSha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  switch (kind) {
    case Digest::Kind::kMd5:
      return kMd5;
    case Digest::Kind::kSha1:
      return kSha1;
    case Digest::Kind::kSha256:
      return kSha256;
  }
  broken_invariant("unknown digest");
}

std::string digest_of(Digest::Kind kind, std::string_view bytes) {
  Digest digest(kind);
  digest.update(bytes);
  return digest.finish();
}

}  // namespace

Digest::Digest(Kind kind) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  invariant(context_ && EVP_DigestInit_ex(context_.get(), algorithm(kind), nullptr) == 1,
            "OpenSSL lacks a digest that S3 needs");
}

void Digest::update(std::string_view bytes) {
  invariant(EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1, "digest failed");
}

std::string Digest::finish() {
  std::string bytes(EVP_MAX_MD_SIZE, '\0');
  unsigned size = 0;
  auto* out = reinterpret_cast<unsigned char*>(bytes.data());
  invariant(EVP_DigestFinal_ex(context_.get(), out, &size) == 1, "digest failed");
  bytes.resize(size);
  return bytes;
}

std::string md5(std::string_view bytes) {
  return digest_of(Digest::Kind::kMd5, bytes);
}

std::string sha256(std::string_view bytes) {
  return digest_of(Digest::Kind::kSha256, bytes);
}

}  // namespace xlfs
