#include "engine/parts/part_kinds.h"

#include <xxhash.h>

#include <cstring>

#include "engine/base/little_endian.h"

namespace xlfs {
namespace {

constexpr uint64_t kReferenceVersion = 1;

}  // namespace

Result<void> BoundedPart::read(uint64_t offset, std::span<char> out) const {
  if (offset > size_bytes_ || out.size() > size_bytes_ - offset) {
    return Error(ErrorCode::kOutOfRange, "a read goes past the end of a part");
  }
  return out.empty() ? Result<void>() : read_within(offset, out);
}

Result<void> MemoryPart::read_within(uint64_t offset, std::span<char> out) const {
  std::memcpy(out.data(), bytes_->data() + offset, out.size());
  return {};
}

Result<void> ZeroPart::read_within(uint64_t /*offset*/, std::span<char> out) const {
  std::memset(out.data(), 0, out.size());
  return {};
}

Result<void> FilePart::read_within(uint64_t offset, std::span<char> out) const {
  reader_.uses().note();
  return reader_.read(files(), offset, out);
}

Result<void> FilePart::read_pieces(uint64_t offset, std::span<char> out, ReadPieces& result) const {
  invariant(offset + out.size() <= size_bytes(), "a read goes past the end of a part");
  reader_.uses().note();
  return reader_.read_pieces(files(), offset, out, result);
}

std::string trash_path(std::string_view object_path, const Uuid& data_directory) {
  // Objects that were copied by hand have data directories of the same name.
  std::string hash;
  append_little_endian(hash, XXH3_64bits(object_path.data(), object_path.size()), 8);
  return concat(paths::kTrash, "/", data_directory.str(), "-", to_hex(hash));
}

std::string part_file_name(uint32_t number) {
  return concat("part.", number);
}

ShardFiles VersionPart::files() const {
  const std::string& object = directory_->object_path;
  const std::string file = "/" + part_file_name(number_);
  const std::string below = concat("/", directory_->name.str(), file);
  const std::string in_place = object + below;
  const std::string in_trash = trash_path(object, directory_->name) + file;
  const std::string in_removed_bucket =
      concat(directory_->bucket_trash, std::string_view(in_place).substr(in_place.find('/')));
  return {layout(),
          size_bytes(),
          {in_place, directory_->pending + below, in_place, in_trash, in_removed_bucket},
          object,
          concat(object, "/", directory_->name.str(), "/", part_file_name(next_.number)),
          next_.size_bytes};
}

std::string StagedFile::path() const {
  return paths::join(directory, name);
}

std::string PartReference::encode() const {
  Encoder out;
  out.number(kReferenceVersion).number(size_bytes).bytes(name);
  if (!name.empty()) layout.encode(out.bytes(id.bytes()).flag(whole));
  if (set != SetId{}) out.number(static_cast<uint32_t>(set));
  return out.take();
}

Result<PartReference> PartReference::decode(std::string_view bytes) {
  Decoder in(bytes);
  PartReference reference;
  if (in.number() != kReferenceVersion) in.fail();
  reference.size_bytes = in.number();
  reference.name = in.string();
  if (!reference.name.empty()) {
    if (reference.name.find_first_not_of("0123456789abcdef-") != std::string::npos) in.fail();
    reference.id = {in.uuid()};
    reference.whole = in.flag();
    reference.layout = Layout::decode(in);
    if (!in.at_end()) reference.set = SetId{static_cast<uint32_t>(in.up_to(uint64_t{UINT32_MAX}))};
  }
  if (!in.ok() || !in.at_end() || reference.size_bytes > kMaxObjectBytes) {
    return Error(ErrorCode::kCorrupt, "the reference to a staged part is damaged");
  }
  return reference;
}

std::string StagedPart::reference() const {
  return PartReference{file_->name, layout(), size_bytes(), id(), whole_, file_->set}.encode();
}

}  // namespace xlfs
