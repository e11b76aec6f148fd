#pragma once

#include "engine/commit/group_commit.h"
#include "engine/read/key_reader.h"

namespace xlfs {

// Reads locked keys from every drive that may have them, for a batch that is about to change them.
// Thread-safe.
class KeyLoader {
 public:
  // What the drives said of a key.
  struct Loaded {
    // If this is kCorrupt, `place` has the set on which the key is damaged.
    Result<XlMeta> meta;
    KeyPlace place;
    // The sets on which another file or directory is in the way of making the key.
    std::vector<SetId> blocked_on;
    // The key is in one set, and every online drive of that has exactly the entries of `meta`,
    // packed as xlfs packs them.
    bool is_unanimous = false;
  };

  KeyLoader(const Pools& pools, KeyReader& reader) : pools_(pools), reader_(reader) {}

  // Gives a result for each path. Even with no paths, it detects wiped or unmounted drives.
  std::vector<Loaded> load(std::span<const std::string> paths);

 private:
  struct Request {
    std::span<const std::string> paths;
    std::span<Loaded> loaded;
  };
  // A key to read from one set.
  using Wanted = std::pair<const std::string*, Loaded*>;

  void serve(std::span<Request* const> requests);
  void load_from(SetId set, std::span<const Wanted> wanted);

  const Pools& pools_;
  KeyReader& reader_;
  GroupCommit<Request> groups_;
};

}  // namespace xlfs
