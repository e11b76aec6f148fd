#include "peersync/backup/key_records.h"

#include "engine/base/codec.h"

namespace xlfs::backup {
namespace {

constexpr uint64_t kKeyRecordFormat = 1;
constexpr std::string_view kKeyRecordPlace = "earlier keys";

std::string key_record_name(const BackupCipher& cipher) {
  return concat(kOwnDirectory, "keys/", cipher.fingerprint());
}

// Every version that is authentic counts, so that writing over the record takes nothing away.
Result<std::vector<std::string>> read_key_records(Destination& destination,
                                                  const BackupCipher& cipher) {
  std::vector<StoredObject> versions;
  XLFS_TRY(destination.list(key_record_name(cipher), [&](const ListedVersion& listed) {
    if (!listed.is_delete_marker) versions.push_back(listed.object);
  }));
  std::vector<std::string> data_keys;
  for (const StoredObject& version : versions) {
    const Result<std::string> bytes = destination.read(version);
    if (!bytes && !is_lost_object(bytes.error())) return bytes.error();
    Decoder record(bytes ? *bytes : std::string_view());
    if (record.number() != kKeyRecordFormat) continue;
    const std::string list = cipher.open(kKeyRecordPlace, record.bytes()).value_or("");
    for (size_t at = 0; at + crypto::kKeyBytes <= list.size(); at += crypto::kKeyBytes)
      data_keys.push_back(list.substr(at, crypto::kKeyBytes));
  }
  return data_keys;
}

}  // namespace

Result<BackupCipher> with_stored_keys(Destination& destination, const BackupCipher& cipher) {
  std::vector<std::string> data_keys = XLFS_TRY(read_key_records(destination, cipher));
  return cipher.with({.data_keys = std::move(data_keys)});
}

Result<void> store_earlier_keys(Destination& destination, const BackupCipher& cipher,
                                const std::vector<std::string>& data_keys) {
  if (data_keys.empty()) return {};
  const std::vector<std::string> stored = XLFS_TRY(read_key_records(destination, cipher));
  if (std::ranges::all_of(data_keys, [&](const std::string& key) { return contains(stored, key); }))
    return {};
  std::string list;
  for (const std::string& key : data_keys) list += key;
  Encoder record;
  record.number(kKeyRecordFormat).bytes(cipher.seal(kKeyRecordPlace, list));
  XLFS_TRY(destination.put(key_record_name(cipher), Body::of(record.take())));
  return {};
}

}  // namespace xlfs::backup
