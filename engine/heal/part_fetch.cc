#include "engine/heal/part_fetch.h"

#include <algorithm>

#include "engine/base/digest.h"
#include "engine/base/interruption.h"
#include "engine/meta/customer_seal.h"
#include "engine/meta/sealed_version.h"
#include "engine/parts/shard_checks.h"
#include "engine/patch/part_layout.h"

namespace xlfs {
namespace {

// A part is fetched in windows of this size, and only those that have lost a block.
constexpr uint64_t kFetchWindowBytes = 8 * kBlockBytes;
constexpr size_t kMd5Bytes = 16;

Result<void> check_not_interrupted() {
  if (!Interruption::requested()) return {};
  return Error(ErrorCode::kInterrupted, "the repair was stopped");
}

// Empty unless the ETag is the MD5 of the version's bytes. That of SSE-KMS or SSE-C only looks
// like one.
std::string md5_in_etag(const ObjectVersion& version) {
  if (sealed_version::kms_context_of(version.system) || version.system.contains(kAsCiphertext))
    return "";
  std::string digest = from_hex(value_of(version.user, keys::kEtag)).value_or("");
  return digest.size() == kMd5Bytes ? digest : "";
}

class PartFetch {
 public:
  PartFetch(StoreWriter& store, const DamagedVersion& damaged, const OutsideCopy& copy)
      : store_(store), damaged_(damaged), copy_(copy) {}

  Result<std::vector<PartPtr>> run(FetchedParts& fetched) {
    const ObjectVersion& version = damaged_.version;
    std::vector<PartPtr> parts = damaged_.parts;
    const bool is_multipart =
        parts.size() > 1 || value_of(version.user, keys::kEtag).find('-') != std::string_view::npos;
    const bool has_digest = !md5_.empty() || !copy_.sha256.empty();
    // A digest can only be checked once every part can be read.
    const ByteRange wanted = has_digest ? ByteRange{0, UINT64_MAX} : damaged_.wanted;
    StageOptions options{.like = first_stored(parts), .encrypt = damaged_.is_encrypted};
    FetchedParts added;
    uint64_t end = 0;
    for (size_t i = 0; i < parts.size(); ++i) {
      PartPtr& part = parts[i];
      const uint64_t start = std::exchange(end, end + part->size_bytes());
      const auto known = fetched.find(part->id());
      if (known != fetched.end() && known->second->size_bytes() == part->size_bytes()) {
        part = known->second;
        continue;
      }
      const bool is_wanted = start < wanted.last && wanted.first < end;
      if (as_composed(part) == nullptr &&
          (!is_wanted || !XLFS_TRY(has_lost_bytes(*part, {0, part->size_bytes()}))))
        continue;
      const bool is_numbered = !version.patch && parts.size() == version.parts.size();
      if (is_multipart)
        options.part_number = is_numbered ? version.parts[i].number : static_cast<uint32_t>(i + 1);
      part = XLFS_TRY(mend(*part, start, options));
      if (!options.like) options.like = first_stored({&part, 1});
      if (!part->id().is_nil()) added[part->id()] = part;
    }
    if (has_digest) XLFS_TRY(check_digests(parts));
    if (!has_digest && !copy_.is_trusted && !is_confirmed_)
      return Error(ErrorCode::kCorrupt, "no checksum is left here to verify that copy with");
    fetched.merge(added);
    return parts;
  }

 private:
  static Error differs() {
    return Error(ErrorCode::kCorrupt, "that copy has other bytes than were stored here");
  }

  // The part that the new ones are to be laid out and encrypted like, or null.
  static PartPtr first_stored(std::span<const PartPtr> parts) {
    const auto found = std::ranges::find_if(parts, [](const PartPtr& part) {
      return as_composed(part) == nullptr && !part->id().is_nil() && !part->is_in_memory() &&
             dynamic_cast<const UnreadablePart*>(part.get()) == nullptr;
    });
    return found == parts.end() ? nullptr : *found;
  }

  // `start` is where the part lies in the version.
  Result<PartPtr> mend(const Part& part, uint64_t start, StageOptions options) {
    std::string window;
    if (damaged_.parts.size() == 1 && part.size_bytes() <= kMaxInlineBytes) {
      window.resize(part.size_bytes());
      XLFS_TRY(fill(part, start, 0, window));
      return store_.hold(std::move(window), part.id());
    }
    XLFS_TRY(store_.check_room(part.size_bytes(), 1));
    options.id = part.id();
    const auto writer = XLFS_TRY(store_.stage(options));
    for (uint64_t at = 0; at < part.size_bytes(); at += window.size()) {
      XLFS_TRY(check_not_interrupted());
      window.resize(std::min(kFetchWindowBytes, part.size_bytes() - at));
      XLFS_TRY(fill(part, start, at, window));
      XLFS_TRY(writer->append(window));
    }
    return writer->finish();
  }

  // Fills `window` with the part's bytes from `at` on.
  Result<void> fill(const Part& part, uint64_t start, uint64_t at, std::string& window) {
    Result<void> read = part.read(at, window);
    if (read || !is_lost_data(read.error())) return read;
    XLFS_TRY(copy_.read(start + at, window));
    std::string own;
    for (uint64_t done = 0; done < window.size(); done += kBlockBytes) {
      const std::string_view theirs = std::string_view(window).substr(done, kBlockBytes);
      own.resize(theirs.size());
      read = part.read(at + done, own);
      if (!read && !is_lost_data(read.error())) return read;
      const Evidence evidence = !read           ? weigh(part, at + done, theirs)
                                : own == theirs ? Evidence::kConfirms
                                                : Evidence::kContradicts;
      if (evidence == Evidence::kContradicts) return differs();
      is_confirmed_ = is_confirmed_ && evidence == Evidence::kConfirms;
    }
    return {};
  }

  // The shards of an encrypted or patched part are of other bytes than the version's.
  static Evidence weigh(const Part& part, uint64_t offset, std::string_view block) {
    const auto* const stored = dynamic_cast<const VersionPart*>(&part);
    if (stored == nullptr || stored->layout().block_bytes != kBlockBytes) return Evidence::kNone;
    return weigh_block(stored->drives(), stored->files(), offset / kBlockBytes, block);
  }

  Result<void> check_digests(std::span<const PartPtr> parts) const {
    Digest md5(Digest::Kind::kMd5);
    Digest sha256(Digest::Kind::kSha256);
    std::string block;
    for (const PartPtr& part : parts) {
      for (uint64_t at = 0; at < part->size_bytes(); at += block.size()) {
        XLFS_TRY(check_not_interrupted());
        block.resize(std::min(kBlockBytes, part->size_bytes() - at));
        XLFS_TRY(part->read(at, block));
        if (!md5_.empty()) md5.update(block);
        if (!copy_.sha256.empty()) sha256.update(block);
      }
    }
    if (!md5_.empty() && md5.finish() != md5_) return differs();
    return copy_.sha256.empty() || sha256.finish() == copy_.sha256 ? Result<void>() : differs();
  }

  StoreWriter& store_;
  const DamagedVersion& damaged_;
  const OutsideCopy& copy_;
  const std::string md5_ = md5_in_etag(damaged_.version);
  // Whether what is left here has confirmed every block that was fetched so far.
  bool is_confirmed_ = true;
};

}  // namespace

PartPtr lost_part(StoreWriter& store, const PartInfo& info) {
  if (info.id.is_nil()) return store.zeros(info.size_bytes);
  return std::make_shared<UnreadablePart>(info, Error(ErrorCode::kCorrupt, "the part is lost"));
}

std::vector<PartPtr> lost_parts_of_size(StoreWriter& store, uint64_t size_bytes) {
  std::vector<PartPtr> parts;
  for (uint64_t at = 0; at < size_bytes; at += parts.back()->size_bytes()) {
    const uint64_t size = std::min(grid_cell(at).last, size_bytes) - at;
    parts.push_back(lost_part(store, {.size_bytes = size, .id = {Uuid::random()}}));
  }
  return parts;
}

Result<bool> has_lost_bytes(const Part& part, ByteRange range) {
  if (dynamic_cast<const ZeroPart*>(&part) != nullptr) return false;
  std::string block;
  for (uint64_t at = range.first; at < range.last; at += block.size()) {
    XLFS_TRY(check_not_interrupted());
    block.resize(std::min(kBlockBytes - at % kBlockBytes, range.last - at));
    const Result<void> read = part.read(at, block);
    if (!read) return is_lost_data(read.error()) ? Result<bool>(true) : read.error();
  }
  return false;
}

Result<std::vector<PartPtr>> fetch_parts(StoreWriter& store, const DamagedVersion& damaged,
                                         const OutsideCopy& copy, FetchedParts& fetched) {
  return PartFetch(store, damaged, copy).run(fetched);
}

}  // namespace xlfs
