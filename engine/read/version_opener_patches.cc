// The part of VersionOpener that puts a patch together with the versions that it builds on.

#include <map>

#include "engine/base/digest.h"
#include "engine/meta/sealed_version.h"
#include "engine/meta/version_view.h"
#include "engine/patch/patch_codec.h"
#include "engine/read/version_opener.h"

namespace xlfs {
namespace {

// Turns a layer that has its own parts into one that has the version's. If its table cannot be read
// the version still opens, like any damaged one, and this gives false.
Result<bool> apply_table(OpenVersion& layer, const Bases& bases) {
  ObjectVersion& version = layer.version;
  layer.patch_parts = std::move(layer.parts);
  auto slices = decode_patch(layer.patch_parts, version.patch->bases, version.size_bytes);
  if (slices) slices = resolve_bases(*slices, bases);
  if (slices) {
    layer.parts = parts_by_cell(*slices, version.content);
  } else if (slices.is(ErrorCode::kCorrupt, ErrorCode::kUnsupported)) {
    layer.parts = {std::make_shared<UnreadablePart>(
        PartInfo{1, version.size_bytes, PartId{version.content}}, slices.error())};
  } else {
    return slices.error();
  }
  version.parts.clear();
  for (const PartPtr& part : layer.parts) {
    version.parts.push_back(
        {static_cast<uint32_t>(version.parts.size() + 1), part->size_bytes(), part->id()});
  }
  return slices.ok();
}

}  // namespace

Result<std::vector<StoredVersion>> layers_of(const XlMeta& meta, StoredVersion top) {
  std::vector<StoredVersion> layers;
  std::multimap<Timestamp, ContentId> wanted;
  const auto add = [&](StoredVersion entry) {
    for (const PatchEntry::Base& base : bases_of(entry)) wanted.emplace(base.stamp, base.content);
    layers.push_back(std::move(entry));
  };
  add(std::move(top));
  // The entries are newest first, so one pass meets each base after all that build on it.
  for (size_t i = 0; i < meta.size() && !wanted.empty(); ++i) {
    if (!wanted.contains(meta.header(i).stamp)) continue;
    StoredVersion entry = XLFS_TRY(meta.version(i));
    const auto is_it = [&entry](const auto& base) {
      return is_base(entry, {base.second, base.first});
    };
    if (std::erase_if(wanted, is_it) > 0) add(std::move(entry));
  }
  std::ranges::reverse(layers);
  return layers;
}

std::vector<VersionOpener::Layer> VersionOpener::pin_layers(const std::string& path,
                                                            std::vector<StoredVersion> entries,
                                                            const PartFinder& find_parts) {
  std::vector<Layer> layers;
  std::map<std::pair<Timestamp, ContentId>, size_t> indexes;
  for (StoredVersion& entry : entries) {
    Layer layer{std::move(entry)};
    std::string identity = concat(path, layer.entry.data_directory.bytes());
    for (const PatchEntry::Base& base : bases_of(layer.entry)) {
      const auto found = indexes.find({base.stamp, base.content});
      if (found == indexes.end()) continue;
      layer.bases.push_back(found->second);
      identity += layers[found->second].signature;
    }
    layer.signature = md5(identity);
    {
      const std::lock_guard lock(mutex_);
      if (const auto found = open_layers_.find(layer.signature); found != open_layers_.end())
        layer.open = found->second.lock();
    }
    if (!layer.open) layer.stored = find_parts(layer.entry);
    indexes[{layer.entry.stamp, content_of(layer.entry)}] = layers.size();
    layers.push_back(std::move(layer));
  }
  return layers;
}

Result<std::shared_ptr<const OpenVersion>> VersionOpener::compose(const Bucket& bucket,
                                                                  std::string_view key,
                                                                  std::vector<Layer> layers) {
  // Once a table is unreadable nothing more is shared, so that the next open tries it again.
  bool is_sound = true;
  for (Layer& layer : layers) {
    if (layer.open) continue;
    if (!layer.stored && !layer.stored.is(ErrorCode::kCorrupt)) return layer.stored.error();
    const auto open = assemble(bucket, key, layer.entry, std::move(layer.stored));
    if (open->version.patch) {
      Bases bases;
      for (const size_t index : layer.bases) {
        const OpenVersion& base = *layers[index].open;
        bases[content_of(base.version)] = whole_slices(base.parts);
      }
      is_sound = XLFS_TRY(apply_table(*open, bases)) && is_sound;
    }
    layer.open = open;
    if (!is_sound) continue;
    const std::lock_guard lock(mutex_);
    if (open_layers_.size() >= sweep_at_) {
      std::erase_if(open_layers_, [](const auto& known) { return known.second.expired(); });
      sweep_at_ = 2 * open_layers_.size() + 64;
    }
    open_layers_[layer.signature] = open;
  }
  // A shared layer has the metadata of when it was opened.
  auto top = std::make_shared<OpenVersion>(*layers.back().open);
  std::vector<PartInfo> parts = std::move(top->version.parts);
  top->version = view_of(std::move(layers.back().entry));
  top->version.parts = std::move(parts);
  sealed_version::reveal(ring_, top->bucket, key, top->version);
  for (Layer& layer : layers) top->layers.push_back(std::move(layer.open));
  return top;
}

}  // namespace xlfs
