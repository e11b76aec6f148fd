#include "engine/commit/borrowed_payloads.h"

#include <algorithm>

namespace xlfs {

void PayloadLender::lend_to(CommitRecord& record) const {
  for (const auto& key : record.keys) {
    key->borrowed.clear();
    key->is_unflushed = record.batch.writer == Writer::kInternal && new_paths_.contains(key->path);
    for (const StoredVersion& version : key->versions) {
      if (key->payloads.contains(version.id) && logged_.contains(version.data_directory))
        key->borrowed.insert(version.id);
    }
  }
}

void PayloadLender::note_logged(const CommitRecord& record) {
  for (const auto& key : record.keys) {
    if (key->staged_meta) continue;
    if (key->is_new) new_paths_.insert(key->path);
    for (const StoredVersion& version : key->versions) {
      if (version.has_inline_data() && key->payloads.contains(version.id))
        logged_.insert(version.data_directory);
    }
  }
}

void PayloadLender::note_flush() {
  logged_.clear();
  new_paths_.clear();
}

bool lacks_payload(const KeyChange& key) {
  return std::ranges::any_of(key.versions, [&key](const StoredVersion& version) {
    return version.has_inline_data() && version.size_bytes > 0 &&
           !key.payloads.contains(version.id);
  });
}

void BorrowedPayloads::note_wanted(const CommitRecord& record) {
  for (const auto& key : record.keys) {
    for (const StoredVersion& version : key->versions) {
      if (version.has_inline_data() && !key->payloads.contains(version.id))
        wanted_.try_emplace(version.data_directory);
    }
  }
}

void BorrowedPayloads::fill(CommitRecord& record) {
  for (const auto& key : record.keys) {
    for (const StoredVersion& version : key->versions) {
      const auto wanted = wanted_.find(version.data_directory);
      if (wanted == wanted_.end() || !version.has_inline_data()) continue;
      if (const auto own = key->payloads.find(version.id); own != key->payloads.end()) {
        wanted->second = own->second;
      } else if (wanted->second) {
        key->payloads[version.id] = wanted->second;
      }
    }
  }
}

}  // namespace xlfs
