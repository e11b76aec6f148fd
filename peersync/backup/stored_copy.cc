#include "peersync/backup/stored_copy.h"

#include "peersync/backup/file_fetch.h"
#include "peersync/backup/file_objects.h"

namespace xlfs::backup {
namespace {

Result<void> read_stored_range(Destination& destination, const BackupCipher* cipher,
                               const Record& record, const Details& details, uint64_t offset,
                               std::span<char> out) {
  uint64_t unwanted = offset % kFileBlockBytes;
  const auto take = [&](std::string_view block) -> Result<void> {
    block.remove_prefix(std::exchange(unwanted, 0));
    out = out.subspan(block.copy(out.data(), out.size()));
    return out.empty() ? Error(ErrorCode::kOutOfRange, "no more is wanted") : Result<void>();
  };
  // The download never reaches its own check of the digest, which is left to the copy's user.
  const Result<void> fetched = fetch_file(destination, cipher, record, details, offset - unwanted,
                                          Digest(Digest::Kind::kSha256), take);
  if (out.empty()) return {};
  return fetched ? Error(ErrorCode::kCorrupt, "its object is too short") : fetched;
}

// The versions of one key, oldest first.
Result<std::vector<StoredObject>> versions_at(Destination& destination, const std::string& key) {
  std::vector<StoredObject> objects;
  XLFS_TRY(destination.list(key, [&](const ListedVersion& listed) {
    if (listed.object.key == key && !listed.is_delete_marker) objects.push_back(listed.object);
  }));
  return std::vector(objects.rbegin(), objects.rend());
}

}  // namespace

Result<std::optional<OutsideCopy>> find_stored_copy(const std::shared_ptr<Destination>& destination,
                                                    const BackupCipher* cipher,
                                                    const std::string& path,
                                                    const ObjectVersion& version) {
  std::vector<std::string> keys{path};
  if (cipher != nullptr) keys.push_back(sealed_key(hidden_id(*cipher, path)));
  for (const std::string& key : std::vector(keys)) keys.push_back(stand_in_key(key));
  for (const std::string& key : keys) {
    if (!destination->fits(key)) continue;
    const auto objects = versions_at(*destination, key);
    // A store may refuse to list a name that it would also refuse to keep.
    if (!objects && is_outage(objects.error())) return objects.error();
    // The oldest is taken, since whoever has the sender's key could have forged a later one.
    for (const StoredObject& object : objects ? *objects : std::vector<StoredObject>()) {
      const auto headers = XLFS_TRY(destination->head(object));
      if (!headers || headers->get(kContentHeader) != content_of(version).str()) continue;
      const Record record{.is_sealed = headers->has(kSealedDigestHeader), .object = object};
      const Details details{.size_bytes = version.size_bytes,
                            .digest = digest_in(*headers, cipher)};
      if (details.digest.empty()) continue;
      const auto read = [=](uint64_t offset, std::span<char> out) {
        return read_stored_range(*destination, cipher, record, details, offset, out);
      };
      return OutsideCopy{.sha256 = details.digest, .read = read};
    }
  }
  return std::nullopt;
}

}  // namespace xlfs::backup
