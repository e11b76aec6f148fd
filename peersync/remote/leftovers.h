#pragma once

#include "engine/drive/drive.h"

namespace xlfs::remote {

// A file in the state directory that names something which this host has put in the store for the
// time being, so that a crash does not leave it there for good.
struct Leftover {
  enum class Kind {
    // A multipart upload of `key`, whose id is `name`.
    kUpload,
    // The object `name`, which has all that is being written to `key`.
    kSpareCopy,
    // A notice that `key` is being removed, which has the token `name`.
    kRemovalNotice,
  };

  Kind kind = Kind::kUpload;
  std::string bucket;
  std::string key;
  std::string name;
  // Of the file, once it is saved.
  std::string path;

  // A spare copy's is flushed, since it may be the only way to a file's bytes.
  Result<void> save(Drive& state);
  // If that fails, the next start finds nothing to clear away.
  void forget(Drive& state) const { std::ignore = state.remove_file(path); }
  // Deletes the files that a power cut has torn.
  static Result<std::vector<Leftover>> all_in(Drive& state);
};

}  // namespace xlfs::remote
