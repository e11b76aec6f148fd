#include "fusefs/settle/batch_builder.h"

#include <algorithm>

#include "engine/base/digest.h"
#include "engine/meta/version_name.h"
#include "fusefs/journal/part_layout.h"
#include "fusefs/mapping/content_type.h"
#include "fusefs/mapping/inode_number.h"
#include "fusefs/mapping/link_record.h"
#include "fusefs/mapping/name_escape.h"
#include "fusefs/mapping/store_path.h"

namespace xlfs {
namespace {

void set(Metadata& metadata, std::string_view key, std::string value) {
  metadata.insert_or_assign(std::string(key), std::move(value));
}

void copy_value(const Metadata& from, Metadata& to, std::string_view key) {
  if (const auto found = from.find(key); found != from.end()) set(to, key, found->second);
}

// What S3 clients attached to the last version stays; its replication and lock state does not.
void inherit_metadata(const ObjectVersion& base, bool same_bytes, PutVersion& put) {
  for (const auto& [key, value] : base.user) {
    const std::string lower = to_lower(key);
    const bool is_state =
        lower == "x-amz-replication-status" || lower.starts_with("x-amz-object-lock-");
    const bool describes_bytes = lower == keys::kEtag || lower == "x-amz-meta-md5chksum";
    if (!is_state && (same_bytes || !describes_bytes)) set(put.user, key, value);
  }
  copy_value(base.system, put.system, keys::kXattrs);
  copy_value(base.system, put.system, keys::kDevice);
}

bool has_inode_of(const FrozenNode& node, const OpenVersion& base) {
  return value_of(base.version.system, keys::kInode) == concat(static_cast<uint64_t>(node.inode));
}

// For kContinuedKey, or "" if the node is a new one to the store.
std::string_view continued_key(const FrozenNode& node, const OpenVersion* base) {
  const std::string_view own_key = object_key_of(node.names[0].path);
  if (base == nullptr) {
    // Whoever else has made this directory meanwhile, it is the same one.
    const bool joins =
        S_ISDIR(node.attributes.mode) && !node.replaces_another && !node.unsettled.marker_in_doubt;
    return joins ? own_key : "";
  }
  if (base->key == key_of(node.names[0].path)) return own_key;
  // The old key of a renamed file may have gone to another by now.
  if (base->version.system.contains(keys::kInode) && !has_inode_of(node, *base)) return "";
  return base->key;
}

bool needs_what_it_replaces(const FrozenNode& node) {
  if (node.stored.empty() || node.stored[0] != node.names[0].path) return false;
  if (!node.content) return !S_ISDIR(node.attributes.mode);
  const std::vector<Extent> extents = node.content->slice();
  return std::any_of(extents.begin(), extents.end(),
                     [](const Extent& extent) { return extent.tick == kStoredTick; });
}

void hold_bytes(ObjectStore& store, std::string bytes, PutVersion& put) {
  set(put.user, keys::kEtag, to_hex(md5(bytes)));
  if (!bytes.empty()) put.parts = {store.hold(std::move(bytes))};
}

}  // namespace

FrozenNode FrozenNode::of(const Tree& tree, const Node& node) {
  FrozenNode frozen{.inode = node.inode,
                    .attributes = node.attributes,
                    .unsettled = *node.unsettled,
                    .has_link_record = node.has_link_record,
                    // A shared store keeps no history for checkpoints to fill.
                    .is_open = node.is_open_for_writing() && !tree.is_shared(),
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
  if (!node.stored.empty()) frozen.stored_etag = node.stored[0].etag;
  if (tree.is_shared() && !frozen.names.empty()) {
    const Node* const occupant = tree.claimant(frozen.names[0].path);
    if (occupant != nullptr) frozen.replaced_etag = occupant->stored[0].etag;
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

std::vector<Blur> blurs_of(std::span<const FrozenNode> nodes) {
  std::vector<Blur> blurs;
  std::map<std::string_view, Timestamp> left_at;
  for (const FrozenNode& node : nodes) {
    const Unsettled& changes = node.unsettled;
    // The versions of a file that was parked say so themselves.
    if (!changes.blur || (changes.is_parked && !S_ISDIR(node.attributes.mode))) continue;
    blurs.push_back(node.is_new_directory() ? Blur{changes.first_at, changes.blur->until}
                                            : Blur{changes.blur->from, changes.last_at});
    for (const std::string& path : node.stored) left_at.emplace(path, changes.blur->from);
  }
  // A key that one node leaves and another takes gets no delete marker in between.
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
  set(put.user, keys::kEtag, to_hex(md5("")));
  set(put.user, keys::kContentType, std::string(content_type_for(path, attributes.mode)));
  set(put.system, keys::kInode, concat(static_cast<uint64_t>(inode)));
  write_attributes(attributes, put.user, put.system);
  return put;
}

Result<void> check_version_fits(const SharedStore& store, std::string_view path,
                                std::string_view name, const Attributes& attributes,
                                uint32_t foreign_metadata_bytes) {
  PutVersion put = empty_version(path, InodeNumber{INT64_MAX}, attributes, {});
  set(put.system, keys::kBatch, concat(UINT64_MAX));
  if (is_hashed(last_segment_of(path))) set(put.system, keys::kName, std::string(name));
  if (foreign_metadata_bytes > 0) {
    set(put.user, "X-Amz-Meta-X", std::string(foreign_metadata_bytes, 'x'));
  }
  return store.check_fits(put.key, put.user, put.system);
}

DeleteKey& BatchBuilder::vacate(const std::string& path, const Unsettled& changes) {
  DeleteKey removal{.bucket = std::string(bucket_of(path)),
                    .key = std::string(object_key_of(path)),
                    .written_at = changes.last_at};
  if (changes.is_parked && shared_ == nullptr)
    set_time(removal.system, keys::kParkedSince, changes.first_at);
  return vacated_.emplace(path, std::move(removal)).first->second;
}

Result<void> BatchBuilder::add(FrozenNode& node) {
  for (const std::string& path : node.stored) {
    if (shared_ != nullptr && !node.names.empty()) break;
    DeleteKey& removal = vacate(path, node.unsettled);
    if (shared_ != nullptr && !path.ends_with('/'))
      set(removal.system, kExpectedEtag, node.stored_etag);
  }
  for (const FrozenNode::Name& name : node.names) occupied_.insert(name.path);
  if (shared_ == nullptr) note_moves(node);
  if (!node.names.empty()) XLFS_TRY(add_versions(node));
  if (node.has_link_record || node.names.size() > 1) XLFS_TRY(add_link_record(node));
  return {};
}

// The past of a file must be able to find what has become of it.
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
  finish_link_records();
  const auto mark_move = [this](auto& operation) {
    const auto move = moves_.find(concat(operation.bucket, '/', operation.key));
    if (move != moves_.end()) set(operation.system, keys::kMovedTo, move->second);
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
    if (shared_ != nullptr && value_of(base->version.user, keys::kEtag) != node.stored_etag) {
      return Error{ErrorCode::kStale, concat(path, " was replaced beneath its unsettled changes")};
    }
    if (!base->version.delete_marker) return base;
    return Error{ErrorCode::kStale, concat(path, " was deleted beneath its unsettled changes")};
  }
  auto base = XLFS_TRY(metadata_at(path));
  if (!node.unsettled.marker_in_doubt || (base && has_inode_of(node, *base))) return base;
  if (node.unsettled.moved_from.empty()) return nullptr;
  return metadata_at(node.unsettled.moved_from);
}

// A file whose old version is lost can still be rewritten.
Result<std::shared_ptr<const OpenVersion>> BatchBuilder::metadata_at(std::string_view path) {
  auto version = store_.stat(bucket_of(path), object_key_of(path));
  const bool is_gone = version.is(ErrorCode::kNotFound) || version.is(ErrorCode::kNoSuchBucket) ||
                       (shared_ == nullptr && version.is(ErrorCode::kCorrupt));
  // A store that refuses a bucket's marker refuses its next state too, and gives that up.
  if (is_gone ||
      (!version && !is_outage(version.error()) && shared_ != nullptr && key_of(path).empty()))
    return nullptr;
  if (!version) return version.error();
  if (version->delete_marker) return nullptr;
  return std::make_shared<const OpenVersion>(
      OpenVersion{std::string(bucket_of(path)), std::string(key_of(path)), version.take(), {}});
}

Result<void> BatchBuilder::add_versions(FrozenNode& node) {
  const bool is_directory = S_ISDIR(node.attributes.mode);
  const auto base = XLFS_TRY(open_base(node));
  // A new directory dates from its mkdir, or the past would show its files without it.
  const bool is_new_directory = node.is_new_directory() && !base;
  const Timestamp written_at = is_new_directory ? node.unsettled.first_at : node.unsettled.last_at;
  PutVersion put = empty_version(node.names[0].path, node.inode, node.attributes, written_at);
  if (base) {
    Metadata posix_user = std::exchange(put.user, {});
    inherit_metadata(base->version, !node.content && !is_directory, put);
    // A file that only moved with its directory keeps its metadata as it was. In a shared store
    // a copy is dated afresh, so the times must be written out.
    const bool is_redated =
        shared_ != nullptr &&
        check_version_fits(*shared_, node.names[0].path, node.names[0].name, node.attributes,
                           foreign_metadata_bytes(base->version));
    // One that was damaged when it was moved has been mended since, and has its own attributes.
    if (node.attributes.xattrs.contains(kDamagedXattr)) {
      put.system.erase(std::string(keys::kXattrs));
      copy_value(base->version.system, put.system, keys::kXattrs);
    } else if (is_redated ||
               read_attributes(&base->version, is_directory, defaults_) != node.attributes) {
      write_attributes(node.attributes, put.user, put.system);
    }
    put.user.emplace(keys::kEtag, value_of(posix_user, keys::kEtag));
    // A type that was only guessed from the old name, or not at all, is guessed from the new one.
    const std::string_view type = value_of(put.user, keys::kContentType);
    if (!is_directory && (type == content_type_for(base->key, node.attributes.mode) ||
                          (node.content && type == kUnknownContentType))) {
      copy_value(posix_user, put.user, keys::kContentType);
    }
  } else if (!node.carried.empty()) {
    inherit_metadata({.user = node.carried}, false, put);
    write_attributes(node.attributes, put.user, put.system);
  }
  // A file stays encrypted in any bucket. Without the key it can still be moved, or emptied.
  put.encrypt = !is_directory && store_.can_encrypt() &&
                (base ? is_encrypted(base->version) : node.stored_is_encrypted);
  if (shared_ != nullptr) {
    const std::string_view continued = continued_key(node, base.get());
    if (!continued.empty()) set(put.system, kContinuedKey, std::string(continued));
    if (needs_what_it_replaces(node)) set(put.system, kNeedsReplaced, "1");
  }
  if (node.content) {
    XLFS_TRY(set_bytes(node, put));
  } else if (base && !is_directory) {
    put.same_bytes_as = base;
  }
  if (node.is_open) set(put.system, keys::kCheckpoint, "1");
  if (node.unsettled.is_parked && shared_ == nullptr && !is_directory)
    set_time(put.system, keys::kParkedSince, node.unsettled.first_at);
  if (const auto& parent = node.unsettled.parent_version) {
    set(put.system, keys::kParent, version_name(*parent));
  }

  const bool rewrites_all = node.unsettled.modified != 0 || node.content || !base ||
                            !base->version.system.contains(keys::kInode);
  const std::set<std::string_view> stored(node.stored.begin(), node.stored.end());
  for (const FrozenNode::Name& name : node.names) {
    if (rewrites_all || !stored.contains(name.path)) {
      XLFS_TRY(add_version(node, name, put, base.get()));
    }
  }
  return {};
}

Result<void> BatchBuilder::set_bytes(FrozenNode& node, PutVersion& put) {
  const Content& content = *node.content;
  const auto staging = [&]() -> Result<StageOptions> {
    const bool encrypts = put.encrypt || XLFS_TRY(store_.bucket(put.bucket)).encrypts;
    StageOptions options = staging_for(node.inode, encrypts && store_.can_encrypt());
    options.settling = true;
    return options;
  };
  if (content.size() <= kSmallFileBytes) {
    std::string bytes(content.size(), '\0');
    XLFS_TRY(read_extents(content.slice(), bytes));
    if ((held_bytes_ += bytes.size()) <= kMaxHeldBytes || bytes.empty() || shared_ != nullptr) {
      hold_bytes(store_, std::move(bytes), put);
    } else {
      const auto writer = XLFS_TRY(store_.stage(XLFS_TRY(staging())));
      XLFS_TRY(writer->append(bytes));
      put.parts = {XLFS_TRY(writer->finish())};
      set(put.user, keys::kEtag, to_hex(md5(bytes)));
    }
  } else {
    StageOptions options = XLFS_TRY(staging());
    options.like = content.any_part();
    for (const ByteRange range : cut_into_parts(content)) {
      ++options.part_number;
      put.parts.push_back(XLFS_TRY(make_part(store_, content, range, options)));
      if (!options.like && !put.parts.back()->id().is_nil()) options.like = put.parts.back();
    }
    set(put.user, keys::kEtag, opaque_etag(put.parts));
  }
  node.parts = put.parts;
  return {};
}

Result<void> BatchBuilder::add_version(const FrozenNode& node, const FrozenNode::Name& name,
                                       PutVersion put, const OpenVersion* base) {
  put.bucket = bucket_of(name.path);
  put.key = object_key_of(name.path);
  const bool is_hashed_name = is_hashed(last_segment_of(name.path));
  if (is_hashed_name && !name.name.empty()) set(put.system, keys::kName, name.name);
  if (shared_ != nullptr) {
    set(put.system, keys::kBatch, concat(token_));
    if (!name.path.ends_with('/')) set(put.system, kExpectedEtag, node.replaced_etag);
  } else if (base != nullptr && base->key != put.key && base->version.size_bytes > 0) {
    const VersionId& id = base->version.id;
    set(put.system, keys::kSource, concat(version_name(id), ' ', base->key));
  }

  const bool replaces_own =
      std::find(node.stored.begin(), node.stored.end(), name.path) != node.stored.end();
  if (replaces_own && (node.stored_is_checkpoint || (is_hashed_name && name.name.empty()))) {
    const ObjectVersion old = XLFS_TRY(store_.stat(put.bucket, put.key));
    if (name.name.empty()) copy_value(old.system, put.system, keys::kName);
    // The last checkpoint of a term is what a promotion started from, so it stays in the history.
    const bool is_of_this_term = peers_ == nullptr || term_in(old.system) == peers_->writing_term();
    if (node.stored_is_checkpoint && old.system.contains(keys::kCheckpoint) && !old.id.is_nil() &&
        is_of_this_term) {
      drop_checkpoint(put, old);
    }
  }
  puts_.emplace_back(std::move(put));
  return {};
}

void BatchBuilder::drop_checkpoint(PutVersion& successor, const ObjectVersion& checkpoint) {
  successor.system.emplace(keys::kParent, value_of(checkpoint.system, keys::kParent));
  set(successor.system, keys::kReplaces, version_name(checkpoint.id));
  set_time(successor.system, keys::kOpenSince,
           time_in(checkpoint.system, keys::kOpenSince).value_or(checkpoint.stamp));
  if (peers_ != nullptr && peers_->has_peers()) {
    const auto made_in = parse_integer<uint64_t>(value_of(checkpoint.system, keys::kBatch));
    retired_.push_back(
        {successor.bucket, successor.key, checkpoint.id, BatchId{made_in.value_or(0)}});
    return;
  }
  removals_.emplace_back(RemoveVersion{.bucket = successor.bucket,
                                       .key = successor.key,
                                       .id = checkpoint.id,
                                       .retires_checkpoint = true});
}

void BatchBuilder::retire_checkpoints(BatchId batch) {
  for (RetiredCheckpoint& checkpoint : retired_) checkpoint.replaced_in = batch;
  if (!retired_.empty()) peers_->retire(std::exchange(retired_, {}));
}

// After a conflict or a promotion, files that are no longer one may still have one inode number,
// and so one record. Each keeps the others' names in it.
Result<void> BatchBuilder::add_link_record(const FrozenNode& node) {
  const std::string bucket(bucket_of(node.names.empty() ? node.stored[0] : node.names[0].path));
  const std::string key = link_record_key(node.inode);
  const std::vector<std::string> paths = node.paths();
  const std::set<std::string> old_paths(node.stored.begin(), node.stored.end());
  if (node.has_link_record && std::set(paths.begin(), paths.end()) == old_paths &&
      node.unsettled.modified == node.unsettled.last) {
    return {};
  }

  const std::string record_path = concat(bucket, '/', key);
  const bool is_first = !link_records_.contains(record_path);
  auto& [record, changes] = link_records_[record_path];
  if (is_first && shared_ == nullptr) {
    const auto stored = read_link_record(store_, bucket, key);
    if (!stored && !stored.is(ErrorCode::kCorrupt)) return stored.error();
    if (stored && *stored) record = **stored;
  }
  std::erase_if(record.keys, [&](const std::string& listed) {
    const std::string path = concat(bucket, '/', listed);
    if (old_paths.contains(path)) return true;
    if (!is_first) return false;
    const auto found = store_.stat(bucket, listed);
    if (!found) return found.is(ErrorCode::kNotFound);
    return found->delete_marker || inode_of(path, &*found) != node.inode;
  });
  for (const std::string& path : paths) record.keys.emplace_back(key_of(path));
  record.ctime = node.attributes.ctime;
  if (is_first || node.unsettled.last_at > changes.last_at) changes = node.unsettled;
  return {};
}

void BatchBuilder::finish_link_records() {
  for (const auto& [path, entry] : link_records_) {
    const auto& [record, changes] = entry;
    if (record.keys.empty()) {
      vacate(path, changes);
      continue;
    }
    PutVersion put{.bucket = std::string(bucket_of(path)),
                   .key = std::string(key_of(path)),
                   .written_at = changes.last_at};
    hold_bytes(store_, encode_link_record(record), put);
    puts_.emplace_back(std::move(put));
  }
}

}  // namespace xlfs
