#include "peersync/remote/write_order.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "engine/api/shared_store.h"
#include "engine/meta/posix_metadata.h"

namespace xlfs::remote {
namespace {

// The "BUCKET/KEY" that the operation changes, or "".
std::string changed_path(const Operation& operation) {
  if (const auto* put = std::get_if<PutVersion>(&operation)) {
    return concat(put->bucket, '/', put->key);
  }
  const auto* removal = std::get_if<DeleteKey>(&operation);
  return removal == nullptr ? "" : concat(removal->bucket, '/', removal->key);
}

// The "BUCKET/KEY" of another key that the operation continues, or "".
std::string continued_path(const Operation& operation) {
  const auto* put = std::get_if<PutVersion>(&operation);
  const std::string_view key = put == nullptr ? "" : value_of(put->system, kContinuedKey);
  return key.empty() || key == put->key ? "" : concat(put->bucket, '/', key);
}

bool closes_directory(const Operation& operation) {
  const auto* put = std::get_if<PutVersion>(&operation);
  return put != nullptr && put->key.ends_with('/') &&
         (PosixFields::of(put->user).mode.value_or(0555) & 0555) != 0555;
}

bool removes_directory(const Operation& operation) {
  const auto* removal = std::get_if<DeleteKey>(&operation);
  return removal != nullptr && removal->key.ends_with('/');
}

}  // namespace

std::vector<std::vector<size_t>> waves_of(std::vector<Operation>& operations) {
  std::vector<size_t> waiting(operations.size());
  std::iota(waiting.begin(), waiting.end(), 0);
  std::vector<std::vector<size_t>> waves;
  const auto take = [&](const auto& is_ready) {
    const auto rest = std::stable_partition(waiting.begin(), waiting.end(),
                                            [&](size_t i) { return is_ready(operations[i]); });
    if (rest == waiting.begin()) return false;
    waves.emplace_back(waiting.begin(), rest);
    waiting.erase(waiting.begin(), rest);
    return true;
  };

  take([](const Operation& one) { return std::holds_alternative<MakeBucket>(one); });
  while (!waiting.empty()) {
    std::set<std::string> needed;
    PutVersion* mover = nullptr;
    for (const size_t i : waiting) {
      std::string path = continued_path(operations[i]);
      if (path.empty()) continue;
      needed.insert(std::move(path));
      mover = std::get_if<PutVersion>(&operations[i]);
    }
    const auto is_free = [&](const Operation& one) { return !needed.contains(changed_path(one)); };
    const bool took =
        take([&](const Operation& one) { return is_free(one) && closes_directory(one); }) ||
        take([&](const Operation& one) { return is_free(one) && !removes_directory(one); }) ||
        take(is_free);
    if (!took && mover != nullptr) mover->system.erase(std::string(kContinuedKey));
  }
  return waves;
}

}  // namespace xlfs::remote
