#include "peersync/state/system_files.h"

#include "engine/api/metadata_keys.h"
#include "engine/base/digest.h"
#include "peersync/protocol/part_streams.h"

namespace xlfs {
namespace {

constexpr size_t kMaxFileBytes = 64 * kMiB;

Result<std::string> read_whole(LocalStore& store, std::string_view key, Secrecy secrecy) {
  const auto opened = XLFS_TRY(store.open(keys::kSystemBucket, key));
  PartsReader reader(opened->parts, {0, opened->version.size_bytes});
  std::string bytes = XLFS_TRY(reader.read_all(kMaxFileBytes));
  if (secrecy == Secrecy::kPlain) return bytes;
  return store.open_document(key, bytes);
}

}  // namespace

Result<std::string> read_system_file(LocalStore& store, std::string_view key, Secrecy secrecy) {
  auto text = read_whole(store, key, secrecy);
  if (text) return text;
  return Error(text.error().code, "cannot read ", keys::kSystemBucket, '/', printable(key), ": ",
               text.error().message);
}

Result<std::vector<std::string>> list_system_files(LocalStore& store, std::string_view prefix) {
  std::vector<std::string> found;
  XLFS_TRY(store.walk(keys::kSystemBucket, prefix, "",
                      [&found](std::string_view key, std::span<const ObjectVersion>) {
                        found.emplace_back(key);
                        return true;
                      }));
  return found;
}

Operation put_system_file(LocalStore& store, std::string_view key, std::string text, Timestamp now,
                          Secrecy secrecy) {
  if (secrecy == Secrecy::kEncrypted) text = store.seal_document(key, text);
  PutVersion put{std::string(keys::kSystemBucket), std::string(key), now};
  put.user.emplace(keys::kEtag, to_hex(md5(text)));
  put.parts.push_back(store.hold(std::move(text)));
  return put;
}

Operation remove_system_file(std::string_view key) {
  return RemoveVersion{std::string(keys::kSystemBucket), std::string(key), {}, false};
}

}  // namespace xlfs
