#pragma once

#include "engine/patch/composed_part.h"
#include "fusefs/export/upload_shelf.h"
#include "peersync/remote/site_wire.h"

namespace xlfs {

// Gives the puts of one batch their bytes and ETags, from the runs that the writer has described.
class WrittenBytes {
 public:
  // The references must outlive it.
  WrittenBytes(LocalStore& store, UploadShelf& uploads, const Call& call, const Uuid& batch)
      : store_(store), uploads_(uploads), call_(call), batch_(batch) {}

  // `put.encrypt` must say what the writer asks for. Fails with kPreconditionFailed if a source has
  // changed.
  Result<void> fill(const site_wire::Write& write, PutVersion& put);
  // The bytes that the puts so far add to the drives, at most.
  uint64_t new_bytes() const { return new_bytes_; }

 private:
  using Opened = std::shared_ptr<const OpenVersion>;

  Result<void> fill_first_name(const site_wire::Write& write, PutVersion& put);
  Result<Opened> open(const site_wire::Source& source);
  // With a `base`, that stands for the one source.
  Result<Slices> slices_of(const site_wire::Write& write, std::span<const Opened> sources,
                           const PartPtr& base);
  Result<void> hold(uint64_t size_bytes);

  LocalStore& store_;
  UploadShelf& uploads_;
  const Call& call_;
  const Uuid batch_;
  // The first put of each file, by its inode number.
  std::map<std::string, PutVersion> files_;
  uint64_t held_bytes_ = 0;
  uint64_t new_bytes_ = 0;
};

}  // namespace xlfs
