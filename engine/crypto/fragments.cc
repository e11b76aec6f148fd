#include "engine/crypto/fragments.h"

#include "engine/base/little_endian.h"

namespace xlfs::crypto {
namespace {

constexpr size_t kFragmentBytes = size_t{16} << 10;

// The numbered fragments of one stream.
class Fragments {
 public:
  Fragments(std::string_view key, Cipher cipher, std::string_view nonce)
      : cipher_(key, cipher), nonce_(nonce) {
    cipher_.seal(next_nonce(), {}, {}, opening_tag_);
  }

  void seal(std::string_view plain, bool is_last, std::string& out) {
    cipher_.seal(next_nonce(), associated(is_last), plain, out);
  }
  bool open(std::string_view sealed, bool is_last, std::string& out) {
    return cipher_.open(next_nonce(), associated(is_last), sealed, out);
  }

 private:
  std::string next_nonce() {
    std::string nonce = nonce_;
    append_little_endian(nonce, count_++, kNonceBytes - kStreamNonceBytes);
    return nonce;
  }
  std::string associated(bool is_last) const { return (is_last ? '\x80' : '\0') + opening_tag_; }

  Aead cipher_;
  std::string nonce_;
  std::string opening_tag_;
  uint64_t count_ = 0;
};

}  // namespace

std::string seal_fragments(std::string_view key, Cipher cipher, std::string_view nonce,
                           std::string_view plain) {
  Fragments fragments(key, cipher, nonce);
  std::string sealed;
  do {
    const std::string_view fragment = plain.substr(0, kFragmentBytes);
    plain.remove_prefix(fragment.size());
    fragments.seal(fragment, plain.empty(), sealed);
  } while (!plain.empty());
  return sealed;
}

std::optional<std::string> open_fragments(std::string_view key, Cipher cipher,
                                          std::string_view nonce, std::string_view sealed) {
  Fragments fragments(key, cipher, nonce);
  std::string plain;
  do {
    const std::string_view fragment = sealed.substr(0, kFragmentBytes + kTagBytes);
    sealed.remove_prefix(fragment.size());
    if (!fragments.open(fragment, sealed.empty(), plain)) return std::nullopt;
  } while (!sealed.empty());
  return plain;
}

}  // namespace xlfs::crypto
