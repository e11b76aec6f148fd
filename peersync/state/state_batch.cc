#include "peersync/state/state_batch.h"

#include "engine/api/metadata_keys.h"
#include "peersync/state/system_files.h"

namespace xlfs {
namespace {

std::string key_of(std::string_view name) {
  return concat(keys::kStatePrefix, name);
}

}  // namespace

void StateBatch::save(std::string_view name, std::string bytes) {
  add(put_system_file(store_, key_of(name), std::move(bytes), clock_.now(), Secrecy::kPlain));
}

void StateBatch::remove(std::string_view name) {
  add(DeleteKey{std::string(keys::kSystemBucket), key_of(name), clock_.now()});
}

Result<void> StateBatch::commit() {
  if (!batch_.operations.empty()) XLFS_TRY(store_.commit(std::move(batch_)));
  return {};
}

Result<std::vector<std::string>> state_names(LocalStore& store, std::string_view prefix) {
  const std::string start = key_of(prefix);
  std::vector<std::string> names = XLFS_TRY(list_system_files(store, start));
  for (std::string& name : names) name.erase(0, start.size());
  return names;
}

}  // namespace xlfs
