#pragma once

#include "engine/commit/group_commit.h"
#include "engine/read/key_reader.h"

namespace xlfs {

// Reads locked keys from every drive, for a batch that is about to change them. Thread-safe.
class KeyLoader {
 public:
  // What the drives said of a key.
  struct Loaded {
    Result<XlMeta> meta;
    // Another file or directory is in the way of making the key.
    bool blocked = false;
    // Every online drive has exactly the entries of `meta`, packed as xlfs packs them.
    bool is_unanimous = false;
  };

  KeyLoader(DriveSet& drives, KeyReader& reader) : drives_(drives), reader_(reader) {}

  // Gives a result for each path. Even with no paths, it detects wiped or unmounted drives.
  std::vector<Loaded> load(std::span<const std::string> paths);

 private:
  struct Request {
    std::span<const std::string> paths;
    std::vector<Loaded>& loaded;
  };

  void serve(std::span<Request* const> requests);

  DriveSet& drives_;
  KeyReader& reader_;
  GroupCommit<Request> groups_;
};

}  // namespace xlfs
