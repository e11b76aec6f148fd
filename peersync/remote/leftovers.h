#pragma once

#include "engine/drive/drive.h"

namespace xlfs::remote {

// A file in the state directory that names something which this host has put in the store for the
// time being, so that a crash does not leave it there for good.
struct Leftover {
  enum class Kind {
    // A multipart upload of `key`, whose id is `name`.
    kUpload,
    // The spare object `name`, which holds all the bytes that are being written to `key`.
    kSpareCopy,
    // A notice that `key` is being changed or removed, which has the token `name`.
    kNotice,
    // The same, with the token in the notice's key.
    kOwnNotice,
  };

  Kind kind = Kind::kUpload;
  std::string bucket;
  std::string key;
  std::string name;
  // The path of this record's file, once it is saved.
  std::string path;

  // The record of a spare copy is flushed, since it may be the only way to find a file's bytes.
  Result<void> save(Drive& state);
  // A failure is harmless, since the next start just finds nothing to clear away.
  void forget(Drive& state) const { std::ignore = state.remove_file(path); }
  // Reads all the records, and deletes those that a power failure has torn.
  static Result<std::vector<Leftover>> all_in(Drive& state);
};

}  // namespace xlfs::remote
