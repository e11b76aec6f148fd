#include "engine/parts/encrypted_part.h"

#include "engine/meta/sealed_version.h"

namespace xlfs {
namespace {

constexpr uint64_t kPackagesAtOnce = 20;

uint64_t plain_size_of(const Part& stored, bool is_whole) {
  if (is_whole) return dare::plain_size(stored.size_bytes()).value_or(0);
  return stored.size_bytes() / dare::kPackageBytes * dare::kPlainBytes;
}

// Reads from a stream that is computed from `source`, package by package. `convert` turns packages
// of `source_unit` bytes into packages of `unit` bytes.
template <typename Convert>
Result<void> read_packages(const Part& source, uint64_t source_unit, uint64_t unit, uint64_t offset,
                           std::span<char> out, const Convert& convert) {
  std::string input;
  std::string output;
  while (!out.empty()) {
    const uint64_t first = offset / unit;
    const uint64_t end = std::min((offset + out.size() + unit - 1) / unit, first + kPackagesAtOnce);
    const uint64_t source_end = std::min(end * source_unit, source.size_bytes());
    input.resize(source_end - first * source_unit);
    XLFS_TRY(source.read(first * source_unit, input));
    output.clear();
    XLFS_TRY(convert(first, input, source_end == source.size_bytes(), output));
    const size_t count = output.copy(out.data(), out.size(), offset % unit);
    offset += count;
    out = out.subspan(count);
  }
  return {};
}

}  // namespace

EncryptedPart::EncryptedPart(PartPtr stored, PartId id, Keying keying, std::string reference)
    : BoundedPart(plain_size_of(*stored, keying.is_whole), id),
      stored_(std::move(stored)),
      keying_(std::move(keying)),
      stream_key_(sealed_version::stream_key(keying_.object_key, keying_.number)),
      reference_(std::move(reference)) {}

Result<void> EncryptedPart::read_within(uint64_t offset, std::span<char> out) const {
  const auto open = [this](uint64_t first, std::string_view stored, bool ends,
                           std::string& plain) -> Result<void> {
    if (dare::open(stream_key_, first, stored, ends && keying_.is_whole, plain)) return {};
    return Error(ErrorCode::kCorrupt,
                 "encrypted bytes are not authentic; restore the file from a peer or a backup");
  };
  return read_packages(*stored_, dare::kPackageBytes, dare::kPlainBytes, offset, out, open);
}

// The ciphertext gets an id of its own, since a hole's nil id would promise zeros on the drives.
EncryptingPart::EncryptingPart(PartPtr plain, std::string stream_key)
    : BoundedPart(dare::stored_size(plain->size_bytes()), PartId{Uuid::random()}),
      plain_(std::move(plain)),
      sealer_(std::move(stream_key)) {}

Result<void> EncryptingPart::read_within(uint64_t offset, std::span<char> out) const {
  const auto seal = [this](uint64_t first, std::string_view plain, bool ends, std::string& stored) {
    sealer_.seal(first, plain, ends, stored);
    return Result<void>();
  };
  return read_packages(*plain_, dare::kPlainBytes, dare::kPackageBytes, offset, out, seal);
}

}  // namespace xlfs
