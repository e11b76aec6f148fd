#include "peersync/backup/file_sender.h"

#include <algorithm>

#include "engine/base/codec.h"
#include "engine/base/digest.h"
#include "engine/base/interruption.h"
#include "peersync/backup/file_objects.h"
#include "peersync/remote/waiting.h"
#include "peersync/state/state_batch.h"

namespace xlfs::backup {
namespace {

constexpr uint64_t kUploadNoteFormat = 1;
constexpr uint64_t kBlocksPerPart = 16;
constexpr size_t kPartsAtOnce = 4;
// Remembering every smaller file as a source of copies would take more memory than it is worth.
constexpr uint64_t kLeastRememberedBytes = 256 * kKiB;

bool is_refused_key(const Error& error) {
  return error.is(ErrorCode::kInvalidName, ErrorCode::kNameTooLong, ErrorCode::kInvalidArgument,
                  ErrorCode::kExists, ErrorCode::kIo);
}

struct UploadNote {
  Destination::Upload upload;
  std::string digest;
};

std::optional<UploadNote> read_upload_note(LocalStore& store, std::string_view name) {
  const auto bytes = store.load_state(name);
  Decoder in(bytes ? *bytes : std::string_view());
  if (in.number() != kUploadNoteFormat) return std::nullopt;
  return UploadNote{{in.string(), in.string()}, in.string()};
}

}  // namespace

// Reads a version a block at a time, and keeps the last block.
class FileSender::Blocks {
 public:
  explicit Blocks(const OpenVersion& open) : open_(open) {
    for (const PartPtr& part : open.parts)
      ends_.push_back((ends_.empty() ? 0 : ends_.back()) + part->size_bytes());
  }

  uint64_t size_bytes() const { return open_.version.size_bytes; }
  uint64_t count() const { return (size_bytes() + kFileBlockBytes - 1) / kFileBlockBytes; }

  Result<std::string_view> plain(uint64_t index) {
    if (Interruption::requested()) return remote::interrupted();
    if (std::exchange(index_, std::nullopt) != index) {
      const uint64_t start = index * kFileBlockBytes;
      plain_.resize(std::min(kFileBlockBytes, size_bytes() - start));
      for (uint64_t done = 0; done < plain_.size();) {
        const size_t i = std::ranges::upper_bound(ends_, start + done) - ends_.begin();
        const uint64_t length = std::min(plain_.size() - done, ends_[i] - start - done);
        const auto read = open_.parts[i]->read(start + done - (i == 0 ? 0 : ends_[i - 1]),
                                               std::span(plain_).subspan(done, length));
        if (read.is(ErrorCode::kUnsupported))
          return Error(ErrorCode::kCorrupt, read.error().message);
        XLFS_TRY(read);
        done += length;
      }
    }
    index_ = index;
    return plain_;
  }

  // The blocks from `first` up to `last`, as the destination stores them. `cipher` may be null.
  Body body(uint64_t first, uint64_t last, const BackupCipher* cipher) {
    const uint64_t plain_bytes =
        std::min(last * kFileBlockBytes, size_bytes()) - first * kFileBlockBytes;
    return {plain_bytes + (cipher != nullptr ? (last - first) * kSealingBytes : 0), last - first,
            [this, first, cipher](size_t i) -> Result<std::string_view> {
              const std::string_view bytes = XLFS_TRY(plain(first + i));
              return cipher == nullptr ? bytes
                                       : sealed_ = cipher->seal(place_of_block(first + i), bytes);
            }};
  }

 private:
  const OpenVersion& open_;
  std::vector<uint64_t> ends_;
  std::optional<uint64_t> index_;
  std::string plain_;
  std::string sealed_;
};

Result<void> FileSender::survey(const std::string& key) {
  Held held{{{destination_.fits(key) ? key : stand_in_key(key)}}};
  const auto headers = XLFS_TRY(destination_.head(held.sent.object));
  if (!headers) return {};
  held.sent.object.version = headers->get("x-amz-version-id");
  held.is_sealed = headers->has(kSealedDigestHeader);
  held.sent.digest = digest_in(*headers, wiring_.cipher);
  const bool is_usable = !held.sent.digest.empty() && !held.sent.object.version.empty() &&
                         held.sent.object.version != "null" &&
                         !wiring_.lost.contains(held.sent.object);
  if (is_usable) {
    held.content = headers->get(kContentHeader);
    note_source(held);
  } else {
    held.sent.digest.clear();
  }
  const std::lock_guard lock(mutex_);
  by_key_[key] = std::move(held);
  return {};
}

void FileSender::note_source(const Held& held) {
  const std::lock_guard lock(mutex_);
  for (const std::string& identity : {held.content, held.sent.digest})
    by_identity_[{identity, held.is_sealed}] = held;
}

std::optional<FileSender::Held> FileSender::held_at(const std::string& key) {
  const std::lock_guard lock(mutex_);
  const auto found = by_key_.find(key);
  return found == by_key_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<FileSender::Held> FileSender::held_with(const std::string& identity, bool is_sealed) {
  const std::lock_guard lock(mutex_);
  const auto found = by_identity_.find({identity, is_sealed});
  return found == by_identity_.end() ? std::nullopt : std::optional(found->second);
}

void FileSender::forget_surveys() {
  const std::lock_guard lock(mutex_);
  by_key_.clear();
  by_identity_.clear();
  turns_.clear();
}

Result<void> FileSender::mark_removed(const std::string& key) {
  const std::optional<Held> held = held_at(key);
  return held ? destination_.remove({held->sent.object.key}) : Result<void>();
}

Result<FileSender::Sent> FileSender::send(const File& file) {
  Blocks blocks(*file.open);
  Held made{.content = content_of(file.open->version).str(), .is_sealed = file.is_sealed};
  // The names of a hard-linked file take turns, so that all but the first are copied there.
  std::unique_lock<std::mutex> turn;
  if (blocks.size_bytes() >= kLeastRememberedBytes) {
    std::unique_lock lock(mutex_);
    std::mutex& of_content = turns_[made.content];
    lock.unlock();
    turn = std::unique_lock(of_content);
  }
  std::optional<Held> twin = held_with(made.content, file.is_sealed);
  if (twin) {
    made.sent.digest = twin->sent.digest;
  } else {
    Digest digest(Digest::Kind::kSha256);
    for (uint64_t i = 0; i < blocks.count(); ++i) digest.update(XLFS_TRY(blocks.plain(i)));
    made.sent.digest = digest.finish();
    twin = held_with(made.sent.digest, file.is_sealed);
  }
  std::optional<Held> old = held_at(file.key);
  if (old && old->is_sealed != file.is_sealed) old.reset();
  if (old && old->sent.digest == made.sent.digest) return old->sent;
  if (blocks.size_bytes() == 0) twin.reset();

  const std::string key = destination_.fits(file.key) ? file.key : stand_in_key(file.key);
  auto stored = store(key, file, made.sent.digest, twin, old, blocks);
  // What was to be copied may be damaged or gone.
  if (!stored && is_lost_object(stored.error()) && (twin || old))
    stored = store(key, file, made.sent.digest, {}, {}, blocks);
  if (!stored && is_refused_key(stored.error()))
    stored = store(stand_in_key(file.key), file, made.sent.digest, {}, {}, blocks);
  made.sent.object = XLFS_TRY(stored);
  if (blocks.size_bytes() >= kLeastRememberedBytes) note_source(made);
  return made.sent;
}

Result<StoredObject> FileSender::store(const std::string& key, const File& file,
                                       const std::string& digest, const std::optional<Held>& twin,
                                       const std::optional<Held>& old, Blocks& blocks) {
  const BackupCipher* const cipher = file.is_sealed ? wiring_.cipher : nullptr;
  http::Headers headers = file.metadata;
  headers.set(kContentHeader, content_of(file.open->version).str());
  headers.set(cipher != nullptr ? kSealedDigestHeader : kDigestHeader,
              to_hex(cipher != nullptr ? cipher->seal(kDigestHeader, digest) : digest));
  if (blocks.count() > kBlocksPerPart)
    return store_in_parts(key, file, digest, std::move(headers), twin, old);
  return twin ? destination_.copy(twin->sent.object, key, std::move(headers))
              : destination_.put(key, blocks.body(0, blocks.count(), cipher), std::move(headers));
}

std::shared_ptr<const OpenVersion> FileSender::open_local(const File& file, const Held& old) {
  const auto versions = wiring_.store.versions(file.open->bucket, file.open->key);
  for (const ObjectVersion& version : versions ? *versions : std::vector<ObjectVersion>()) {
    if (version.delete_marker || content_of(version).str() != old.content) continue;
    if (auto open = wiring_.store.open(file.open->bucket, file.open->key, version.id))
      return open.take();
  }
  return nullptr;
}

Result<StoredObject> FileSender::zeros() {
  const std::lock_guard lock(zeros_mutex_);
  if (!zeros_) {
    const std::string block(kFileBlockBytes, '\0');
    const Body body{kBlocksPerPart * kFileBlockBytes, kBlocksPerPart,
                    [&block](size_t) -> Result<std::string_view> { return block; }};
    const StoredObject object{concat(kOwnDirectory, "zeros")};
    const auto there = XLFS_TRY(destination_.head(object));
    Digest digest(Digest::Kind::kMd5);
    for (size_t i = 0; i < body.blocks; ++i) digest.update(block);
    zeros_ = there && there->get("ETag") == concat('"', to_hex(digest.finish()), '"')
                 ? StoredObject{object.key, std::string(there->get("x-amz-version-id"))}
                 : XLFS_TRY(destination_.put(object.key, body));
  }
  return *zeros_;
}

Result<Destination::Upload> FileSender::resume(const std::string& key, const std::string& digest,
                                               http::Headers headers,
                                               std::map<size_t, std::string>& etags) {
  const std::string name = wiring_.state_prefix + to_hex(md5(key));
  // The digest of an encrypted file must not lie on the drives in clear.
  const std::string identity =
      wiring_.cipher != nullptr
          ? concat(wiring_.cipher->hidden_name(digest), headers.has(kDigestHeader) ? "" : " sealed")
          : digest;
  if (const auto noted = read_upload_note(wiring_.store, name)) {
    auto parts = noted->digest == identity ? destination_.parts_of(noted->upload)
                                           : Error(ErrorCode::kStale, "the file has changed");
    if (parts) {
      etags = parts.take();
      return noted->upload;
    }
    if (is_outage(parts.error())) return parts.error();
    XLFS_TRY(destination_.abort(noted->upload));
  }
  Destination::Upload upload = XLFS_TRY(destination_.begin(key, std::move(headers)));
  XLFS_TRY(wiring_.store.save_state(name, Encoder()
                                              .number(kUploadNoteFormat)
                                              .bytes(upload.key)
                                              .bytes(upload.id)
                                              .bytes(identity)
                                              .str()));
  return upload;
}

Result<StoredObject> FileSender::store_in_parts(const std::string& key, const File& file,
                                                const std::string& digest, http::Headers headers,
                                                const std::optional<Held>& twin,
                                                const std::optional<Held>& old) {
  const BackupCipher* const cipher = file.is_sealed ? wiring_.cipher : nullptr;
  std::map<size_t, std::string> done;
  const Destination::Upload upload = XLFS_TRY(resume(key, digest, std::move(headers), done));
  const std::shared_ptr<const OpenVersion> earlier =
      old && !twin ? open_local(file, *old) : nullptr;
  const uint64_t count = Blocks(*file.open).count();
  const uint64_t per_part = std::max(kBlocksPerPart, (count + kMaxParts - 1) / kMaxParts);
  std::vector<std::string> etags((count + per_part - 1) / per_part);

  const auto is_unchanged = [&](Blocks& blocks, uint64_t first, uint64_t last) -> Result<bool> {
    if (!earlier) return false;
    Blocks before(*earlier);
    for (uint64_t i = first; i < last; ++i) {
      const auto bytes = i < before.count() ? before.plain(i) : std::string_view();
      if (!bytes || *bytes != XLFS_TRY(blocks.plain(i))) return false;
    }
    return true;
  };
  const auto store_part = [&](size_t i) -> Result<std::string> {
    if (const auto there = done.find(i + 1); there != done.end()) return there->second;
    Blocks blocks(*file.open);
    const uint64_t first = i * per_part;
    const uint64_t last = std::min(first + per_part, count);
    const Body body = blocks.body(first, last, cipher);
    if (twin || XLFS_TRY(is_unchanged(blocks, first, last))) {
      const uint64_t offset = first * (kFileBlockBytes + (cipher != nullptr ? kSealingBytes : 0));
      return destination_.copy_part(upload, i + 1, (twin ? twin : old)->sent.object, offset,
                                    body.size_bytes);
    }
    const auto covers = [&, start = first * kFileBlockBytes](const ByteRange& hole) {
      return hole.first <= start && start + body.size_bytes <= hole.last;
    };
    if (cipher == nullptr && per_part == kBlocksPerPart && std::ranges::any_of(file.holes, covers))
      return destination_.copy_part(upload, i + 1, XLFS_TRY(zeros()), 0, body.size_bytes);
    return destination_.put_part(upload, i + 1, body);
  };
  XLFS_TRY(remote::run_in_parallel(etags.size(), kPartsAtOnce, [&](size_t i) -> Result<void> {
    etags[i] = XLFS_TRY(store_part(i));
    return {};
  }));
  StoredObject stored = XLFS_TRY(destination_.complete(upload, etags));
  StateBatch forgotten(wiring_.store, wiring_.clock);
  forgotten.remove(wiring_.state_prefix + to_hex(md5(key)));
  XLFS_TRY(forgotten.commit());
  return stored;
}

Result<void> FileSender::abort_leftovers() {
  StateBatch forgotten(wiring_.store, wiring_.clock);
  for (const std::string& name : XLFS_TRY(state_names(wiring_.store, wiring_.state_prefix))) {
    if (const auto noted = read_upload_note(wiring_.store, wiring_.state_prefix + name))
      XLFS_TRY(destination_.abort(noted->upload));
    forgotten.remove(wiring_.state_prefix + name);
  }
  return forgotten.commit();
}

}  // namespace xlfs::backup
