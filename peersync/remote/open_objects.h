#pragma once

#include <set>

#include "peersync/remote/block_reader.h"
#include "peersync/remote/staged_parts.h"

namespace xlfs::remote {

// The objects whose parts are held open. S3 does not keep a replaced object for its readers, so
// this class does. Open parts move on to their file's next object, and bytes that are about to be
// lost are copied first. Thread-safe, and must outlive the parts.
class OpenObjects {
 public:
  // Where the bytes of a part are in the store.
  struct Origin {
    Location location;
    uint64_t offset = 0;
  };

  // What a write of this host's is about to replace or delete.
  struct Target {
    std::string bucket;
    std::string key;
    std::string etag;

    std::string path() const { return bucket + '/' + key; }
  };

  OpenObjects(BlockReader& blocks, StagedParts& staged, const Logger& logger)
      : blocks_(blocks), staged_(staged), logger_(logger) {}

  std::vector<PartPtr> parts_of(const Location& location);
  // Empty for a part that is not in the store.
  std::optional<Origin> origin_of(const Part& part);

  // Copies the target to this host if it is open, unless `successor` is a version of the same file.
  // `successor` is null for a deletion.
  Result<void> copy_for_readers(const Target& target, const PutVersion* successor);
  // Runs `send`, which makes the write, gives the new object and must read no part that is in the
  // store. Meanwhile readers wait rather than fail. Afterwards the file's parts read the new
  // object.
  Result<ObjectPtr> replace(const Target& target, const PutVersion* successor,
                            const std::function<Result<ObjectPtr>()>& send);

 private:
  struct Source;
  class Piece;
  using SourcePtr = std::shared_ptr<Source>;

  Result<void> read(Source& source, uint64_t offset, std::span<char> out);
  Result<void> copy_out(const SourcePtr& source);
  // Call these with mutex_ held.
  std::vector<SourcePtr> sources_at(const std::string& path, std::string_view etag);
  void add_source(const SourcePtr& source);
  std::shared_ptr<const Location> base_of(const PutVersion& put) const;
  bool is_same_file(const Location& old, const PutVersion& successor) const;

  BlockReader& blocks_;
  StagedParts& staged_;
  const Logger& logger_;

  std::mutex mutex_;
  std::multimap<std::string, std::weak_ptr<Source>> sources_;
  size_t sweep_at_ = 0;
  std::multiset<std::string> being_replaced_;
  std::condition_variable replaced_;
};

// The bytes of the version that `put` makes.
inline const std::vector<PartPtr>& bytes_of(const PutVersion& put) {
  return put.same_bytes_as ? put.same_bytes_as->parts : put.parts;
}

}  // namespace xlfs::remote
