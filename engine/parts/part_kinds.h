#pragma once

#include "engine/drive/drive_paths.h"
#include "engine/drive/set_id.h"
#include "engine/meta/xl_meta.h"
#include "engine/parts/pins.h"
#include "engine/parts/shard_reader.h"

// The kinds of Part that a LocalStore hands out.
//
// A part's bytes never change. A large part is one file of shards on each drive, which ShardWriter
// writes and ShardReader reads and verifies. Such a file starts in the staged directory (Staging),
// and a commit hard-links it into a version's data directory (DataDirectoryBuilder), so versions
// share parts without copying. The data directory moves from pending into its key, and at last to
// the trash. A part looks for its files in each of those places, and holds a Pin that keeps them
// from being deleted.
namespace xlfs {

using SharedBytes = std::shared_ptr<const std::string>;

// Checks the range of each read.
class BoundedPart : public Part {
 public:
  BoundedPart(uint64_t size_bytes, PartId id) : size_bytes_(size_bytes), id_(id) {}

  uint64_t size_bytes() const final { return size_bytes_; }
  PartId id() const final { return id_; }
  Result<void> read(uint64_t offset, std::span<char> out) const final;
  std::string reference() const override { return {}; }

 private:
  virtual Result<void> read_within(uint64_t offset, std::span<char> out) const = 0;

  const uint64_t size_bytes_;
  const PartId id_;
};

class MemoryPart final : public BoundedPart {
 public:
  MemoryPart(SharedBytes bytes, PartId id)
      : BoundedPart(bytes->size(), id), bytes_(std::move(bytes)) {}
  const SharedBytes& bytes() const { return bytes_; }
  bool is_in_memory() const override { return true; }

 private:
  Result<void> read_within(uint64_t offset, std::span<char> out) const override;

  const SharedBytes bytes_;
};

class ZeroPart final : public BoundedPart {
 public:
  explicit ZeroPart(uint64_t size_bytes, std::string reference = {})
      : BoundedPart(size_bytes, PartId()), reference_(std::move(reference)) {}
  std::string reference() const override { return reference_; }

 private:
  Result<void> read_within(uint64_t offset, std::span<char> out) const override;

  const std::string reference_;
};

// A part in files on the drives.
class FilePart : public BoundedPart {
 public:
  FilePart(ShardReader& reader, uint64_t size_bytes, PartId id)
      : BoundedPart(size_bytes, id), reader_(reader) {}

  bool is_read_by(const ShardReader& reader) const { return &reader == &reader_; }
  DriveSet& drives() const { return reader_.drives(); }
  virtual const Layout& layout() const = 0;
  // As ShardReader::read_pieces(). The range must lie within the part.
  Result<void> read_pieces(uint64_t offset, std::span<char> out, ReadPieces& result) const;
  virtual ShardFiles files() const = 0;
  // The drives whose file is believed to hold exactly this part, and so may be hard-linked.
  virtual DriveMask linkable() const = 0;
  virtual bool is_flushed() const = 0;

 private:
  Result<void> read_within(uint64_t offset, std::span<char> out) const final;

  ShardReader& reader_;
};

// Where a data directory is kept once its version is gone.
std::string trash_path(std::string_view object_path, const Uuid& data_directory);
std::string part_file_name(uint32_t number);

// A version's part of up to a block may be durable only in the commit log. On a drive that dropped
// out before its next flush, such a file can have the right size and still be torn.
inline bool may_be_unflushed(uint64_t part_bytes) {
  return part_bytes <= kBlockBytes;
}

// The data directory of a version, kept on the drives while this lives.
struct DataDirectory {
  std::string object_path;
  Uuid name;
  Layout layout;
  // Where the whole bucket is moved if it is removed.
  std::string bucket_trash;
  std::array<Pin, 2> pins;
  // The directory that holds the data directory until a commit moves it into place.
  std::string pending = paths::kPending;
};

class VersionPart final : public FilePart {
 public:
  // `next` is the part to read ahead into. Its size is 0 if there is none.
  VersionPart(ShardReader& reader, std::shared_ptr<const DataDirectory> directory,
              const StoredVersion::Part& part, PartId id, const StoredVersion::Part& next)
      : FilePart(reader, part.size_bytes, id),
        directory_(std::move(directory)),
        number_(part.number),
        next_(next) {}

  const Layout& layout() const override { return directory_->layout; }
  ShardFiles files() const override;
  DriveMask linkable() const override { return DriveMask::all(layout().drives()); }
  bool is_flushed() const override { return !may_be_unflushed(size_bytes()); }

 private:
  const std::shared_ptr<const DataDirectory> directory_;
  const uint32_t number_;
  const StoredVersion::Part next_;
};

// One name in the staged directory, kept on the drives while this lives.
struct StagedFile {
  std::string directory = paths::kStaged;
  std::string name;
  Layout layout;
  Pin pin;
  SetId set{};
  // Shared by all staged files of that set, so that it can tell when it has none.
  std::shared_ptr<const void> set_in_use;
  // The drives that have the whole file.
  std::atomic<uint32_t> drives = 0;
  // How many bytes of the part, not of the file, are durable.
  std::atomic<uint64_t> flushed_bytes = 0;

  std::string path() const;
};

// What recover_part() needs to find a part again.
struct PartReference {
  // The name of the staged file, or "" for a part of zeros.
  std::string name;
  Layout layout;
  uint64_t size_bytes = 0;
  PartId id;
  // If false, the part is only the start of the file.
  bool whole = false;
  SetId set{};

  std::string encode() const;
  static Result<PartReference> decode(std::string_view bytes);
};

class StagedPart final : public FilePart {
 public:
  StagedPart(ShardReader& reader, std::shared_ptr<StagedFile> file, uint64_t size_bytes, PartId id,
             bool whole)
      : FilePart(reader, size_bytes, id), file_(std::move(file)), whole_(whole) {}

  StagedFile& file() const { return *file_; }
  std::string reference() const override;
  const Layout& layout() const override { return file_->layout; }
  ShardFiles files() const override { return {layout(), size_bytes(), {file_->path()}}; }
  DriveMask linkable() const override { return whole_ ? DriveMask(file_->drives) : DriveMask(); }
  bool is_flushed() const override {
    return file_->flushed_bytes >= std::max<uint64_t>(size_bytes(), 1);
  }

 private:
  const std::shared_ptr<StagedFile> file_;
  const bool whole_;
};

// A part of one erasure set, with a copy of it that PartImporter has made on another.
class ImportedPart final : public BoundedPart {
 public:
  // A drive of the other set has the copy at one of `paths`, unless it has lost it.
  ImportedPart(PartPtr source, std::vector<std::string> paths, std::vector<Pin> pins)
      : BoundedPart(source->size_bytes(), source->id()),
        source_(std::move(source)),
        paths_(std::move(paths)),
        pins_(std::move(pins)) {}

  const std::vector<std::string>& paths() const { return paths_; }

 private:
  Result<void> read_within(uint64_t offset, std::span<char> out) const override {
    return source_->read(offset, out);
  }

  const PartPtr source_;
  const std::vector<std::string> paths_;
  const std::vector<Pin> pins_;
};

// A part whose plain bytes cannot be given: they are lost, or xlfs cannot decode them.
class UnreadablePart final : public BoundedPart {
 public:
  // If the version can be moved as it is, `source` is its entry and `stored` is the part's bytes as
  // they are on the drives. A version in a remote tier has no such bytes.
  UnreadablePart(const PartInfo& info, Error why, std::shared_ptr<const StoredVersion> source = {},
                 PartPtr stored = {})
      : BoundedPart(info.size_bytes, info.id),
        why_(std::move(why)),
        source_(std::move(source)),
        stored_(std::move(stored)) {}

  const Error& why() const { return why_; }
  const std::shared_ptr<const StoredVersion>& source() const { return source_; }
  const PartPtr& stored() const { return stored_; }

 private:
  Result<void> read_within(uint64_t, std::span<char>) const override { return why_; }

  const Error why_;
  const std::shared_ptr<const StoredVersion> source_;
  const PartPtr stored_;
};

}  // namespace xlfs
