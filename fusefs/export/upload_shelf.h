#pragma once

#include <mutex>

#include "engine/store/local_store.h"
#include "peersync/gateway/route.h"

namespace xlfs {

// Holds the bytes that have been uploaded for batches that are still to come. They are staged
// parts, so a restart frees them. Thread-safe, and must be destroyed before the store.
class UploadShelf {
 public:
  // Stages the call's body.
  Result<void> take(LocalStore& store, Call& call);
  // Fails with kNoSuchVersion unless this caller has made that upload for the batch and the key.
  Result<PartPtr> find(const Call& call, const Uuid& batch, uint64_t number, std::string_view key);
  void drop(const Call& call, const Uuid& batch);
  // Drops the batches that nobody has added to for a while.
  void expire();

 private:
  struct Uploads {
    // By number: the key that the bytes are for, and the bytes.
    std::map<uint64_t, std::pair<std::string, PartPtr>> parts;
    // By key: an empty part that is laid out as all of that key's are.
    std::map<std::string, PartPtr> models;
    SteadyTime used_at;
  };

  std::mutex mutex_;
  std::map<std::string, Uploads> batches_;
};

}  // namespace xlfs
