#include "tests/support/fusefs/test_server.h"

#include <algorithm>
#include <numeric>

#include "engine/api/metadata_keys.h"

namespace xlfs {

Result<void> TestServer::reach() const {
  if (reachable_) return {};
  return Error{ErrorCode::kUnavailable, "the server does not answer"};
}

Result<void> TestServer::check_fits(std::string_view key, const Metadata& user,
                                    const Metadata& system) const {
  if (key.size() > kMaxKeyBytes) return Error{ErrorCode::kNameTooLong, "the key is too long"};
  size_t bytes = 0;
  for (const Metadata* metadata : {&user, &system}) {
    for (const auto& [name, value] : *metadata) bytes += name.size() + value.size();
  }
  if (bytes > kMaxMetadataBytes) return Error{ErrorCode::kNoSpace, "too much metadata"};
  return {};
}

Result<void> TestServer::check_room(uint64_t bytes, uint64_t files) {
  if (is_full_ && bytes + files > 0) return Error{ErrorCode::kNoSpace, "the state disk is full"};
  return drives_->check_room(bytes, files);
}

Result<Change> TestServer::apply(Operation operation) {
  const auto etag_at = [&](const std::string& bucket, const std::string& key) {
    const auto version = drives_->stat(bucket, key);
    return version ? std::string(value_of(version->user, keys::kEtag)) : std::string();
  };
  const auto holds = [&](auto& change, bool may_be_absent) {
    const auto expected = change.system.extract(std::string(kExpectedEtag));
    const std::string etag = etag_at(change.bucket, change.key);
    return !expected || expected.mapped() == etag || (may_be_absent && etag.empty());
  };
  bool allowed = true;
  if (auto* put = std::get_if<PutVersion>(&operation)) {
    put->system.erase(std::string(kContinuedKey));
    const OpenVersion* const source = put->same_bytes_as.get();
    allowed = holds(*put, false) &&
              (source == nullptr ||
               etag_at(source->bucket, source->key) == value_of(source->version.user, keys::kEtag));
    XLFS_TRY(check_fits(put->key, put->user, put->system));
  } else if (auto* removal = std::get_if<DeleteKey>(&operation)) {
    allowed = holds(*removal, true);
  }
  if (!allowed) return Error{ErrorCode::kPreconditionFailed, "the key is not as expected"};
  Batch batch{.writer = Writer::kMount, .operations = {std::move(operation)}};
  return XLFS_TRY(drives_->commit(std::move(batch))).changes.at(0);
}

Result<CommittedBatch> TestServer::commit(Batch batch) {
  XLFS_TRY(reach());
  std::vector<size_t> order(batch.operations.size());
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random_);
  CommittedBatch committed{.changes = std::vector<Change>(order.size())};
  std::optional<Error> failure;
  if (std::exchange(breaks_, false)) {
    order.resize(random_() % (order.size() + 1));
    failure = {ErrorCode::kUnavailable, "the connection broke"};
  }
  for (const size_t i : order) {
    if (auto change = apply(std::move(batch.operations[i]))) {
      committed.changes[i] = change.take();
    } else if (!failure) {
      failure = change.error();
    }
  }
  if (failure) return *failure;
  is_full_ = false;
  return committed;
}

}  // namespace xlfs
