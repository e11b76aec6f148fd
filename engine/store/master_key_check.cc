#include "engine/store/master_key_check.h"

#include <algorithm>

#include "engine/base/digest.h"

namespace xlfs {

std::string MasterKeyCheck::state_name() const {
  return concat("master-key-", to_hex(md5(ring_.id())));
}

std::string MasterKeyCheck::check_value() const {
  return concat("1:", to_hex(ring_.derive("check", "")));
}

Result<void> MasterKeyCheck::verify(const Logger& logger) {
  // Without a key there is nothing to note.
  is_noted_ = !ring_.has_key();
  if (is_noted_) return {};
  const Result<std::string> noted = store_.load_state(state_name());
  if (noted.is(ErrorCode::kNotFound)) return {};
  is_noted_ = true;
  if (noted.is(ErrorCode::kCorrupt)) {
    logger.error("cannot check that the master key is the right one: ", noted.error().message);
    return {};
  }
  if (!noted) return noted.error();
  if (noted->empty() || *noted == check_value()) return {};
  return invalid("objects here are encrypted with another master key named '", ring_.id(),
                 "'; give that key or, if it is lost, give the new one another name");
}

Result<void> MasterKeyCheck::note() {
  if (!is_noted_) XLFS_TRY(store_.save_state(state_name(), check_value()));
  is_noted_ = true;
  return {};
}

void MasterKeyCheck::note_if_used_by(const CommittedBatch& batch) {
  const auto used_it = [](const Change& change) {
    return change.kind == Change::Kind::kVersionAdded && change.is_encrypted;
  };
  if (is_noted_ || std::ranges::none_of(batch.changes, used_it)) return;
  if (!is_noted_.exchange(true)) is_noted_ = store_.save_state(state_name(), check_value()).ok();
}

}  // namespace xlfs
