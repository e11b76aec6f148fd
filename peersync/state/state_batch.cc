#include "peersync/state/state_batch.h"

#include "engine/api/metadata_keys.h"
#include "engine/base/digest.h"
#include "engine/base/text.h"

namespace xlfs {
namespace {

std::string key_of(std::string_view name) {
  return concat("xlfs/state/", name);
}

}  // namespace

void StateBatch::save(std::string_view name, std::string bytes) {
  PutVersion put{std::string(keys::kSystemBucket), key_of(name), clock_.now()};
  put.user.emplace(keys::kEtag, to_hex(md5(bytes)));
  put.parts.push_back(store_.hold(std::move(bytes)));
  batch_.operations.emplace_back(std::move(put));
}

void StateBatch::remove(std::string_view name) {
  batch_.operations.emplace_back(
      DeleteKey{std::string(keys::kSystemBucket), key_of(name), clock_.now()});
}

Result<void> StateBatch::commit() {
  if (!batch_.operations.empty()) XLFS_TRY(store_.commit(std::move(batch_)));
  return {};
}

Result<std::vector<std::string>> state_names(LocalStore& store, std::string_view prefix) {
  const std::string start = key_of(prefix);
  std::vector<std::string> names;
  XLFS_TRY(store.walk(keys::kSystemBucket, start, "", [&](std::string_view key, auto) {
    names.emplace_back(key.substr(start.size()));
    return true;
  }));
  return names;
}

}  // namespace xlfs
