#include "fusefs/settle/rescue.h"

#include <unistd.h>

#include "engine/api/metadata_keys.h"
#include "engine/meta/posix_metadata.h"
#include "fusefs/journal/file_parts.h"
#include "fusefs/journal/recovery.h"
#include "fusefs/mapping/name_escape.h"
#include "fusefs/mapping/store_path.h"
#include "fusefs/settle/batch_builder.h"

namespace xlfs {
namespace {

class Rescue {
 public:
  Rescue(LocalStore& store, const SetAsideChanges& changes, const Clock& clock)
      : store_(store),
        changes_(changes),
        now_(clock.now()),
        replay_(buffered_bytes_,
                [&store](std::string_view bytes) { return store.decrypt_record(bytes); }) {}

  Result<void> run() {
    XLFS_TRY(changes_.journal->read(1, [this](Sequence sequence, std::string_view record) {
      return replay_.apply(sequence, record);
    }));
    replay_.conclude(changes_.journal_mark);
    for (const auto& lost : changes_.versions) {
      XLFS_TRY(save(concat(lost->bucket, '/', lost->key), Content(lost->parts),
                    read_attributes(&lost->version, false, {geteuid(), getegid()})));
    }
    for (const auto& [id, state] : replay_.states()) {
      if (state.changed != 0) XLFS_TRY(rescue(state));
    }
    for (auto& [bucket, lines] : lines_) {
      std::ranges::sort(lines);
      std::string text;
      for (const std::string& line : lines) text += line + '\n';
      XLFS_TRY(put(concat(bucket, '/', keys::kRescuedPrefix, changes_.epoch, ".txt"),
                   Content({store_.hold(std::move(text))}), own(S_IFREG | 0600)));
    }
    return {};
  }

 private:
  Attributes own(mode_t mode) const {
    const FileTime now = FileTime::of(now_);
    return {mode, geteuid(), getegid(), 0, now, now, now};
  }

  void note(std::string_view path, std::string_view what) {
    lines_[std::string(bucket_of(path))].push_back(concat(printable(key_of(path)), ": ", what));
  }

  Result<std::string> path_of(const NodeEntry& node, const NodeEntry::Name& name) const {
    std::string path = child_path("", name.segment, S_ISDIR(node.attributes.mode));
    size_t steps_left = replay_.states().size();
    for (NodeId above = name.parent; above != kTopNode;) {
      const auto found = replay_.states().find(above);
      if (found == replay_.states().end() || found->second.node.links.empty() ||
          steps_left-- == 0) {
        return Error(ErrorCode::kCorrupt, "the journal does not say where ", path, " is");
      }
      path.insert(0, found->second.node.links[0].segment + '/');
      above = found->second.node.links[0].parent;
    }
    return path;
  }

  Result<void> rescue(const Replay::State& state) {
    const NodeEntry& node = state.node;
    std::vector<std::string> paths;
    for (const NodeEntry::Name& name : node.links) paths.push_back(XLFS_TRY(path_of(node, name)));
    for (const StoredName& name : node.stored) {
      if (name.unloaded) paths.push_back(name.path);
      if (contains(paths, name.path)) continue;
      note(name.path,
           paths.empty() ? "removed" : concat("renamed to ", printable(key_of(paths[0]))));
    }
    if (paths.empty()) return {};
    for (size_t i = 1; i < paths.size(); ++i)
      note(paths[i], concat("a hard link of ", printable(key_of(paths[0]))));

    const auto base = XLFS_TRY(open_base(node));
    const std::vector<Extent> extents = state.content.slice();
    const auto is_new = [](const Extent& extent) { return extent.tick != kStoredTick; };
    const bool has_new_bytes =
        node.stored.empty() || std::ranges::any_of(extents, is_new) ||
        (state.modified != 0 && base && base->version.size_bytes != node.size_bytes);
    if (!S_ISDIR(node.attributes.mode) && has_new_bytes) {
      return save(paths[0], XLFS_TRY(content_of(extents, base.get())), node.attributes);
    }
    const Attributes& now = node.attributes;
    if (state.modified != 0 && (!base || !has_same_access(base->version, now))) {
      note(paths[0], concat("given the mode ", format_mode(now.mode), " and the owner ", now.uid,
                            ':', now.gid));
    }
    return {};
  }

  static bool has_same_access(const ObjectVersion& version, const Attributes& now) {
    const Attributes old = read_attributes(&version, S_ISDIR(now.mode), {now.uid, now.gid});
    return std::tie(old.mode, old.uid, old.gid, old.xattrs) ==
           std::tie(now.mode, now.uid, now.gid, now.xattrs);
  }

  // The version that the node's changes were made to. Null if there was none, or it is gone.
  Result<std::shared_ptr<const OpenVersion>> open_base(const NodeEntry& node) {
    if (node.stored.empty()) return nullptr;
    const std::string_view bucket = bucket_of(node.stored[0].path);
    const std::string_view key = object_key_of(node.stored[0].path);
    // The journal builds on what was committed, whether or not that reached the drives.
    for (const auto& lost : changes_.versions) {
      if (lost->bucket == bucket && lost->key == key) return lost;
    }
    const auto versions = store_.versions(bucket, key);
    if (versions.is(ErrorCode::kNoSuchBucket, ErrorCode::kCorrupt)) return nullptr;
    if (!versions) return versions.error();
    for (const ObjectVersion& version : *versions) {
      if (version.delete_marker || version.stamp > node.changed_at) continue;
      if (key.ends_with('/'))
        return std::make_shared<const OpenVersion>(OpenVersion{.version = version});
      return store_.open(bucket, key, version.id);
    }
    return nullptr;
  }

  Result<Content> content_of(const std::vector<Extent>& extents, const OpenVersion* base) const {
    Content content;
    for (Extent extent : extents) {
      const auto* named = dynamic_cast<const AbsentPart*>(extent.part.get());
      if (named != nullptr && extent.tick != kStoredTick) {
        if (named->reference().empty()) return Error(ErrorCode::kUnsupported, named->reason());
        extent.part = XLFS_TRY(changes_.open_part(named->reference()));
      }
      content.put(std::move(extent));
    }
    return laid_over(content, base != nullptr ? Content(base->parts) : Content());
  }

  // Bytes that no drive has any more become zeros, and the name says so.
  Result<void> save(const std::string& path, Content content, const Attributes& attributes) {
    bool is_partial = false;
    std::string block;
    for (uint64_t at = 0; at < content.size(); at += kBlockBytes) {
      for (const Extent& extent : content.slice(at, at + kBlockBytes)) {
        block.resize(extent.length);
        const Result<void> read = extent.is_hole() ? Result<void>() : read_extents({extent}, block);
        if (!read.is(ErrorCode::kCorrupt)) {
          XLFS_TRY(read);
          continue;
        }
        content.put({.offset = extent.offset, .length = extent.length});
        is_partial = true;
      }
    }
    std::string copy = concat(changes_.epoch, '/', key_of(path));
    if (is_partial && last_segment_of(copy).size() + kPartialSuffix.size() <= kMaxNameBytes)
      copy += kPartialSuffix;
    note(path, concat("written; it is kept as ", printable(copy),
                      is_partial ? ", with zeros where the drives no longer had its bytes" : ""));
    return put(concat(bucket_of(path), '/', keys::kRescuedPrefix, copy), content, attributes);
  }

  Result<void> put(const std::string& path, const Content& content, const Attributes& attributes) {
    const std::string bucket(bucket_of(path));
    Batch batch{Writer::kMount};
    if (store_.bucket(bucket).is(ErrorCode::kNoSuchBucket))
      batch.operations.emplace_back(MakeBucket{bucket, now_});
    // The files have lost the directories that guarded them, so only the daemon's user may enter.
    if (closed_buckets_.insert(bucket).second) {
      batch.operations.emplace_back(empty_version(concat(bucket, '/', keys::kRescuedPrefix),
                                                  inode_from_bits(random_u64()),
                                                  own(S_IFDIR | 0700), now_));
    }
    PutVersion version = empty_version(path, inode_from_bits(random_u64()), attributes, now_);
    // It is no longer known whether the file was encrypted, so it is encrypted if that is possible.
    version.encrypt = store_.can_encrypt();
    StageOptions options = staging_for(inode_from_bits(random_u64()), version.encrypt);
    for (const ByteRange range : cut_into_parts(content)) {
      ++options.part_number;
      // The bytes are copied, since the store cannot share parts that were set aside.
      const auto writer = XLFS_TRY(store_.stage(options));
      XLFS_TRY(append_extents(content.slice(range.first, range.last), *writer));
      version.parts.push_back(XLFS_TRY(writer->finish()));
      options.like = version.parts.front();
    }
    if (!version.parts.empty()) set_value(version.user, keys::kEtag, opaque_etag(version.parts));
    batch.operations.emplace_back(std::move(version));
    XLFS_TRY(store_.commit(std::move(batch)));
    return {};
  }

  static constexpr std::string_view kPartialSuffix = ".partial";

  LocalStore& store_;
  const SetAsideChanges& changes_;
  const Timestamp now_;
  std::atomic<uint64_t> buffered_bytes_ = 0;
  Replay replay_;
  std::set<std::string> closed_buckets_;
  // By bucket.
  std::map<std::string, std::vector<std::string>> lines_;
};

}  // namespace

Result<void> rescue_set_aside_changes(LocalStore& store, const Clock& clock, const Logger& logger) {
  while (const auto changes = XLFS_TRY(store.set_aside_changes())) {
    XLFS_TRY(Rescue(store, *changes, clock).run());
    XLFS_TRY(store.note_rescued(changes->epoch));
    logger.info(
        "the logs that MinIO's run made stale have been read, and are in .xlfs.sys/set-aside");
  }
  return {};
}

std::vector<std::string> rescued_file_notices(SiteStore& store) {
  std::vector<std::string> notices;
  const auto buckets = store.buckets();
  for (const BucketInfo& bucket : buckets ? *buckets : std::vector<BucketInfo>()) {
    const auto found = store.child(bucket.name, "", last_segment_of(keys::kRescuedPrefix));
    if (!found || !found->is_directory) continue;
    notices.push_back(
        concat("MinIO ran on the drives before xlfs had stored its last changes; they are in ",
               bucket.name, '/', keys::kRescuedPrefix,
               ", so take what you need and remove that directory"));
  }
  return notices;
}

}  // namespace xlfs
