#include "peersync/backup/customer_files.h"

#include "engine/crypto/dare.h"
#include "engine/meta/customer_seal.h"

namespace xlfs::backup {
namespace {

Result<std::string> open_with_any(const CustomerSeal& seal, std::span<const std::string> keys) {
  for (const std::string& key : keys) {
    if (auto object_key = seal.open(key)) return std::move(*object_key);
  }
  return Error(ErrorCode::kAccessDenied,
               "it is encrypted with a client's own key (SSE-C); give that key in the file of "
               "--customer-keys");
}

}  // namespace

Result<std::vector<std::string>> parse_customer_keys(std::string_view text) {
  std::vector<std::string> keys;
  for (const std::string_view line : split(text, '\n')) {
    if (trim(line).empty()) continue;
    keys.push_back(crypto::from_base64(trim(line)).value_or(""));
    if (keys.back().size() != crypto::kKeyBytes)
      return invalid("each line of the clients' keys must be 32 bytes in base64");
  }
  return keys;
}

Result<void> fetch_customer_file(Destination& destination, const BackupCipher* cipher,
                                 const Record& record, const Details& details,
                                 std::span<const std::string> customer_keys,
                                 const http::Sink& sink) {
  const CustomerSeal seal = XLFS_TRY(CustomerSeal::decode(details.customer_seal));
  const std::string object_key = XLFS_TRY(open_with_any(seal, customer_keys));
  auto part = details.parts.begin();
  // Where `package` starts in that part.
  uint64_t offset = 0;
  std::string package;
  const auto decrypt = [&](std::string_view bytes) -> Result<void> {
    while (!bytes.empty()) {
      for (; offset == part->size_bytes; offset = 0) ++part;
      const uint64_t size_bytes = std::min(dare::kPackageBytes, part->size_bytes - offset);
      const std::string_view piece = bytes.substr(0, size_bytes - package.size());
      bytes.remove_prefix(piece.size());
      if (package.append(piece).size() < size_bytes) break;
      std::string plain;
      if (!dare::open(seal.stream_key(object_key, part->number), offset / dare::kPackageBytes,
                      std::exchange(package, {}), offset + size_bytes == part->size_bytes, plain))
        return Error(ErrorCode::kCorrupt, "its encrypted bytes are not authentic");
      offset += size_bytes;
      XLFS_TRY(sink(plain));
    }
    return {};
  };
  return fetch_file(destination, cipher, record, details, 0, Digest(Digest::Kind::kSha256),
                    decrypt);
}

}  // namespace xlfs::backup
