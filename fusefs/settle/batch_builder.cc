#include "fusefs/settle/batch_builder.h"

#include "engine/base/digest.h"
#include "engine/meta/version_name.h"
#include "fusefs/journal/file_parts.h"
#include "fusefs/mapping/content_type.h"
#include "fusefs/mapping/name_escape.h"
#include "fusefs/mapping/store_path.h"

namespace xlfs {
namespace {

// Keeps the metadata that S3 clients gave the last version, but not its replication or lock state.
void inherit_metadata(const ObjectVersion& base, bool same_bytes, PutVersion& put) {
  for (const auto& [key, value] : base.user) {
    const std::string lower = to_lower(key);
    const bool is_state =
        lower == "x-amz-replication-status" || lower.starts_with("x-amz-object-lock-");
    const bool describes_bytes = lower == keys::kEtag || lower == "x-amz-meta-md5chksum";
    if (!is_state && (same_bytes || !describes_bytes)) set_value(put.user, key, value);
  }
  copy_value(base.system, put.system, keys::kXattrs);
  copy_value(base.system, put.system, keys::kDevice);
}

}  // namespace

FrozenNode FrozenNode::of(const Backing& backing, const Tree& tree, const Node& node) {
  FrozenNode frozen{.inode = node.inode,
                    .attributes = node.attributes,
                    .unsettled = *node.unsettled,
                    .has_link_record = node.has_link_record,
                    .is_open = node.is_open_for_writing() && backing.history() != nullptr,
                    .stored_is_checkpoint = node.file && node.file->stored_is_checkpoint};
  if (node.file) {
    frozen.stored_is_encrypted = node.file->stored_is_encrypted;
    frozen.carried = node.file->carried;
  }
  for (const Link& link : node.links) {
    std::string_view name = link.name;
    if (name_for(link.segment, name) != name && name.ends_with(kShadowSuffix)) {
      name.remove_suffix(kShadowSuffix.size());
    }
    frozen.names.push_back({tree.path_of(node, link), std::string(name)});
  }
  for (const StoredName& name : node.stored) {
    frozen.stored.push_back(name.path);
    if (name.unloaded) frozen.names.push_back({name.path, ""});
  }
  if (!node.stored.empty()) {
    frozen.stored_etag = node.stored[0].etag;
    frozen.stored_stamp = node.stored[0].stamp;
  }
  for (size_t i = 0; backing.shared() != nullptr && i < frozen.names.size(); ++i) {
    Name& name = frozen.names[i];
    Node* const occupant = tree.claimant(name.path);
    if (occupant != nullptr) name.replaced_etag = occupant->stored_at(name.path)->etag;
    frozen.replaces_another = occupant != nullptr && occupant != &node;
  }
  if (node.file && node.is_live() && (node.unsettled->written != 0 || node.stored.empty())) {
    frozen.content = node.file->content;
  }
  return frozen;
}

std::vector<std::string> FrozenNode::paths() const {
  std::vector<std::string> paths;
  for (const Name& name : names) paths.push_back(name.path);
  return paths;
}

Content FrozenNode::stored_content() const {
  if (!parts.empty()) return Content(parts);
  Content stored;
  for (Extent& extent : content->slice()) {
    extent.tick = kStoredTick;
    stored.put(std::move(extent));
  }
  return stored;
}

bool FrozenNode::is_inode_of(const OpenVersion& base) const {
  return value_of(base.version.system, keys::kInode) == concat(static_cast<uint64_t>(inode));
}

std::vector<Blur> blurs_of(std::span<const FrozenNode> nodes) {
  std::vector<Blur> blurs;
  std::map<std::string_view, Timestamp> left_at;
  for (const FrozenNode& node : nodes) {
    const Unsettled& changes = node.unsettled;
    // A file that was parked needs no blur, because its versions record since when it was parked.
    if (!changes.blur || (changes.is_parked && !S_ISDIR(node.attributes.mode))) continue;
    blurs.push_back(node.is_new_directory() ? Blur{changes.first_at, changes.blur->until}
                                            : Blur{changes.blur->from, changes.last_at});
    for (const std::string& path : node.stored) left_at.emplace(path, changes.blur->from);
  }
  // If one node leaves a key and another takes it, no delete marker records the time in between.
  for (const FrozenNode& node : nodes) {
    for (const FrozenNode::Name& name : node.names) {
      const auto left = left_at.find(name.path);
      if (left != left_at.end())
        blurs.push_back({left->second, node.is_new_directory() ? node.unsettled.first_at
                                                               : node.unsettled.last_at});
    }
  }
  return blurs;
}

std::string opaque_etag(const std::vector<PartPtr>& parts) {
  Encoder identity;
  for (const PartPtr& part : parts) identity.bytes(part->id().bytes()).number(part->size_bytes());
  return concat(to_hex(md5(identity.str())), '-', parts.size());
}

PutVersion empty_version(std::string_view path, InodeNumber inode, const Attributes& attributes,
                         Timestamp written_at) {
  PutVersion put{.bucket = std::string(bucket_of(path)),
                 .key = std::string(object_key_of(path)),
                 .written_at = written_at};
  set_value(put.user, keys::kEtag, to_hex(md5("")));
  set_value(put.user, keys::kContentType, content_type_for(path, attributes.mode));
  set_value(put.system, keys::kInode, concat(static_cast<uint64_t>(inode)));
  write_attributes(attributes, put.user, put.system);
  return put;
}

void BatchBuilder::hold_bytes(std::string bytes, PutVersion& put) {
  set_value(put.user, keys::kEtag, to_hex(md5(bytes)));
  if (!bytes.empty()) put.parts = {store_.hold(std::move(bytes))};
}

DeleteKey& BatchBuilder::vacate(const std::string& path, Timestamp at) {
  DeleteKey removal{std::string(bucket_of(path)), std::string(object_key_of(path)), at};
  return vacated_.emplace(path, std::move(removal)).first->second;
}

// So the old versions of a renamed file can lead to its present name.
void BatchBuilder::note_moves(const FrozenNode& node) {
  const std::string& target = node.names.empty() ? node.unsettled.moved_to : node.names[0].path;
  if (target.empty()) return;
  const std::vector<std::string> paths = node.paths();
  const std::set<std::string_view> kept(paths.begin(), paths.end());
  for (const std::string& path : node.stored) {
    if (!kept.contains(path)) moves_[path] = key_of(target);
  }
}

Batch BatchBuilder::finish() {
  const auto mark_move = [this](auto& operation) {
    const auto move = moves_.find(concat(operation.bucket, '/', operation.key));
    if (move != moves_.end()) set_value(operation.system, keys::kMovedTo, move->second);
  };
  for (Operation& put : puts_) mark_move(std::get<PutVersion>(put));
  for (auto& [path, removal] : vacated_) mark_move(removal);
  Batch batch{.writer = Writer::kMount, .operations = std::move(puts_)};
  for (Operation& removal : removals_) batch.operations.push_back(std::move(removal));
  for (auto& [path, removal] : vacated_) {
    if (!occupied_.contains(path)) batch.operations.emplace_back(std::move(removal));
  }
  return batch;
}

Result<std::shared_ptr<const OpenVersion>> BatchBuilder::open_base(const FrozenNode& node) {
  const std::string& path = node.stored.empty() ? node.unsettled.moved_from : node.stored[0];
  if (path.empty()) return nullptr;
  const bool needs_bytes = !node.content && !S_ISDIR(node.attributes.mode);
  if (needs_bytes) {
    auto base = XLFS_TRY(store_.open(bucket_of(path), key_of(path)));
    if (backing_.identifying_etag(value_of(base->version.user, keys::kEtag)) != node.stored_etag) {
      return Error(ErrorCode::kStale, path, " was replaced beneath its unsettled changes");
    }
    if (!base->version.delete_marker) return base;
    return Error(ErrorCode::kStale, path, " was deleted beneath its unsettled changes");
  }
  auto base = XLFS_TRY(metadata_at(path));
  if (!node.unsettled.marker_in_doubt || (base && node.is_inode_of(*base))) return base;
  if (node.unsettled.moved_from.empty()) return nullptr;
  return metadata_at(node.unsettled.moved_from);
}

// A lost version counts as absent, so that its file can still be rewritten.
Result<std::shared_ptr<const OpenVersion>> BatchBuilder::metadata_at(std::string_view path) {
  auto version = store_.stat(bucket_of(path), object_key_of(path));
  if (version.is(ErrorCode::kNotFound, ErrorCode::kNoSuchBucket) ||
      (!version && means_absent(version.error(), path))) {
    return nullptr;
  }
  if (!version) return version.error();
  if (version->delete_marker) return nullptr;
  return std::make_shared<const OpenVersion>(
      OpenVersion{std::string(bucket_of(path)), std::string(key_of(path)), version.take(), {}});
}

Result<FrozenNode::Draft> BatchBuilder::make_draft(FrozenNode& node) {
  const bool is_directory = S_ISDIR(node.attributes.mode);
  const auto base = XLFS_TRY(open_base(node));
  // A new directory dates from its mkdir, or the past would show its files without it.
  const bool is_new_directory = node.is_new_directory() && !base;
  const Timestamp written_at = is_new_directory ? node.unsettled.first_at : node.unsettled.last_at;
  PutVersion put = empty_version(node.names[0].path, node.inode, node.attributes, written_at);
  if (base) {
    Metadata posix_user = std::exchange(put.user, {});
    inherit_metadata(base->version, !node.content && !is_directory, put);
    // A file that only moved with its directory keeps its metadata as it was. If the file was
    // damaged when it moved, it has been repaired since, and its stored attributes are the true
    // ones.
    if (node.attributes.xattrs.contains(kDamagedXattr)) {
      put.system.erase(std::string(keys::kXattrs));
      copy_value(base->version.system, put.system, keys::kXattrs);
    } else if (must_write_times(node, base->version) ||
               read_attributes(&base->version, is_directory, defaults_) != node.attributes) {
      write_attributes(node.attributes, put.user, put.system);
    }
    put.user.emplace(keys::kEtag, value_of(posix_user, keys::kEtag));
    // If the content type was guessed from the old name, or is unknown, guess it from the new name.
    const std::string_view type = value_of(put.user, keys::kContentType);
    if (!is_directory && (type == content_type_for(base->key, node.attributes.mode) ||
                          (node.content && type == kUnknownContentType))) {
      copy_value(posix_user, put.user, keys::kContentType);
    }
  } else if (!node.carried.empty()) {
    inherit_metadata({.user = node.carried}, false, put);
    write_attributes(node.attributes, put.user, put.system);
  }
  // An encrypted file stays so in any bucket. Without the master key it can still be moved or
  // emptied.
  put.encrypt = !is_directory && backing_.can_encrypt() &&
                (base ? is_encrypted(base->version) : node.stored_is_encrypted);
  if (node.content) {
    XLFS_TRY(set_bytes(node, put));
  } else if (base && !is_directory) {
    put.same_bytes_as = base;
  }
  if (const auto& parent = node.unsettled.parent_version) {
    set_value(put.system, keys::kParent, version_name(*parent));
  }

  return FrozenNode::Draft{base, std::move(put)};
}

bool BatchBuilder::prepare(FrozenNode& node) {
  if (!node.draft && !node.names.empty()) node.draft = make_draft(node);
  return !node.draft || node.draft->ok();
}

Result<void> BatchBuilder::add_versions(FrozenNode& node) {
  for (const FrozenNode::Name& name : node.names) occupied_.insert(name.path);
  prepare(node);
  const auto [base, put] = XLFS_TRY(std::move(*node.draft));
  const bool rewrites_all = node.unsettled.modified != 0 || node.content || !base ||
                            !base->version.system.contains(keys::kInode);
  const std::set<std::string_view> stored(node.stored.begin(), node.stored.end());
  for (const FrozenNode::Name& name : node.names) {
    if (!rewrites_all && stored.contains(name.path) && name.path != node.name_to_rewrite) continue;
    PutVersion version = put;
    version.bucket = bucket_of(name.path);
    version.key = object_key_of(name.path);
    if (is_hashed(last_segment_of(name.path)) && !name.name.empty())
      set_value(version.system, keys::kName, name.name);
    XLFS_TRY(complete(node, name, base.get(), version));
    puts_.emplace_back(std::move(version));
  }
  return {};
}

Result<void> BatchBuilder::set_bytes(FrozenNode& node, PutVersion& put) {
  if (XLFS_TRY(set_change(node, put))) return {};
  const Content& content = *node.content;
  const auto staging = [&]() -> Result<StageOptions> {
    const bool encrypts = put.encrypt || XLFS_TRY(store_.bucket(put.bucket)).encrypts;
    StageOptions options = staging_for(node.inode, encrypts && backing_.can_encrypt());
    options.settling = true;
    return options;
  };
  if (content.size() <= kSmallFileBytes) {
    std::string bytes(content.size(), '\0');
    XLFS_TRY(read_extents(content.slice(), bytes));
    if ((held_bytes_ += bytes.size()) <= max_held_bytes_ || bytes.empty()) {
      hold_bytes(std::move(bytes), put);
    } else {
      const auto writer = XLFS_TRY(store_.stage(XLFS_TRY(staging())));
      XLFS_TRY(writer->append(bytes));
      put.parts = {XLFS_TRY(writer->finish())};
      set_value(put.user, keys::kEtag, to_hex(md5(bytes)));
    }
  } else {
    StageOptions options = XLFS_TRY(staging());
    options.like = content.any_part();
    const PartSizes sizes =
        backing_.traits().stores_patches ? PartSizes::kAroundHoles : PartSizes::kUploadable;
    for (const ByteRange range : cut_into_parts(content, sizes)) {
      ++options.part_number;
      put.parts.push_back(XLFS_TRY(make_part(store_, content, range, options)));
      if (!options.like && !put.parts.back()->id().is_nil()) options.like = put.parts.back();
    }
    set_value(put.user, keys::kEtag, opaque_etag(put.parts));
  }
  node.parts = put.parts;
  return {};
}

}  // namespace xlfs
