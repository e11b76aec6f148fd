#include "engine/fold/fold_rules.h"

#include <algorithm>

#include "engine/patch/part_layout.h"

namespace xlfs {
namespace {

// The fewest patches that are merged below a current version, and below an older one.
constexpr size_t kLeastMerged = 8;
constexpr size_t kLeastMergedOfOld = 2;
// A patch joins a merge unless it is more than twice as large as those above it, plus this.
constexpr uint64_t kMergeSlackBytes = 64 * kKiB;
// What it costs to read one more slice, and to link one more part, counted in bytes.
constexpr uint64_t kBytesPerSlice = kKiB;
constexpr uint64_t kBytesPerLink = 64 * kKiB;

// A merge copies only the pack. The other parts of a patch are shared.
uint64_t pack_bytes_of(const StoredVersion& patch) {
  return patch.parts.empty() ? 0 : patch.parts.back().size_bytes;
}

}  // namespace

LayerGraph::LayerGraph(std::span<const StoredVersion> entries) {
  // Each entry comes before all that it builds on.
  for (const StoredVersion& entry : entries) {
    if (!entry.has_part_files()) continue;
    for (const PatchEntry::Base& base : bases_of(entry)) {
      ++layers_[{base.stamp, base.content}].users;
    }
    const auto first = layers_.lower_bound({entry.stamp, ContentId()});
    if (first == layers_.end() || first->first.first != entry.stamp) continue;
    if (const auto own = layers_.find({entry.stamp, content_of(entry)}); own != layers_.end())
      own->second.entry = &entry;
  }
}

const LayerGraph::Layer* LayerGraph::find(const PatchEntry::Base& base) const {
  const auto found = layers_.find({base.stamp, base.content});
  return found == layers_.end() || found->second.entry == nullptr ? nullptr : &found->second;
}

std::set<const StoredVersion*> LayerGraph::below(const StoredVersion& top) const {
  std::set<const StoredVersion*> found;
  for (std::vector<const StoredVersion*> unvisited{&top}; !unvisited.empty();) {
    const StoredVersion& entry = *unvisited.back();
    unvisited.pop_back();
    for (const PatchEntry::Base& base : bases_of(entry)) {
      const Layer* const layer = find(base);
      if (layer != nullptr && found.insert(layer->entry).second) unvisited.push_back(layer->entry);
    }
  }
  return found;
}

std::set<ContentId> LayerGraph::to_merge(const StoredVersion& top, bool is_current,
                                         const ContentId& barrier) const {
  std::set<ContentId> run;
  uint64_t bytes = 0;
  for (const StoredVersion* entry = &top; content_of(*entry) != barrier;) {
    run.insert(content_of(*entry));
    bytes += pack_bytes_of(*entry);
    const std::vector<PatchEntry::Base> bases = bases_of(*entry);
    const Layer* const next =
        bases.empty() ? nullptr
                      : find(*std::ranges::max_element(bases, {}, &PatchEntry::Base::stamp));
    if (next == nullptr || !is_patch(*next->entry) ||
        pack_bytes_of(*next->entry) > 2 * bytes + kMergeSlackBytes ||
        (!is_current && (!is_support(*next->entry) || next->users > 1))) {
      break;
    }
    entry = next->entry;
  }
  if (run.size() < (is_current ? kLeastMerged : kLeastMergedOfOld)) run.clear();
  return run;
}

uint64_t LayerGraph::overhead_of(const StoredVersion& top) const {
  uint64_t patch_bytes = top.size_bytes;
  uint64_t plain_bytes = 0;
  for (const StoredVersion* entry : below(top)) {
    if (is_patch(*entry)) {
      patch_bytes += entry->size_bytes;
    } else {
      plain_bytes += data_bytes_of(view_of(*entry));
    }
  }
  return patch_bytes + plain_bytes - std::min(plain_bytes, data_bytes_of(view_of(top)));
}

bool LayerGraph::has_only_supports(const StoredVersion& top) const {
  return std::ranges::all_of(below(top),
                             [](const StoredVersion* entry) { return is_support(*entry); });
}

uint64_t least_overhead_to_fold(uint64_t size_bytes) {
  return std::min(size_bytes / 8, 2 * kMiB);
}

bool is_worth_folding(const OpenVersion& patched) {
  uint64_t burden = 0;
  std::set<PartPtr> packs;
  for (const auto& layer : patched.layers) {
    const ObjectVersion& version = layer->version;
    burden += version.patch ? version.patch->own_bytes : data_bytes_of(version);
    if (version.patch) packs.insert(layer->patch_parts.back());
  }
  uint64_t useful = 0;
  uint64_t cost = 0;
  for (const PartPtr& part : folded_parts(patched)) {
    cost += kBytesPerLink;
    const ComposedPart* const composed = as_composed(part);
    if (composed == nullptr) {
      useful += part->id().is_nil() ? 0 : part->size_bytes();
      continue;
    }
    cost += part->size_bytes();
    for (const Slice& slice : composed->slices()) {
      if (packs.contains(slice.part)) {
        burden += kBytesPerSlice;
      } else if (!slice.is_hole()) {
        useful += slice.length;
      }
    }
  }
  return burden >= useful + cost / 2;
}

}  // namespace xlfs
