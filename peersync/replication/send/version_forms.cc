#include "peersync/replication/send/version_forms.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/patch/difference.h"
#include "engine/patch/part_layout.h"
#include "engine/patch/patch_codec.h"

namespace xlfs {
namespace {

constexpr uint64_t kMaxQuicklyComparedBytes = 32 * kMiB;
constexpr int kMaxDifferencesTried = 3;

VersionForm numbered_form(std::vector<PartPtr> parts, std::optional<Patch> patch) {
  VersionForm form{{}, std::move(parts), std::move(patch)};
  for (const PartPtr& part : form.parts) {
    form.infos.push_back(
        {static_cast<uint32_t>(form.infos.size() + 1), part->size_bytes(), part->id()});
  }
  return form;
}

}  // namespace

VersionForms::VersionForms(LocalStore& store, const Shipment& shipment,
                           std::shared_ptr<const OpenVersion> open)
    : store_(store),
      shipment_(shipment),
      open_(std::move(open)),
      way_(shipment.known ? Way::kSameContent : Way::kWhole) {
  if (!shipment.known) return;
  const auto is_earlier = [this](const KnownVersion& one) {
    return one.stamp < open_->version.stamp;
  };
  earlier_ = {shipment.known->begin(),
              std::partition_point(shipment.known->begin(), shipment.known->end(), is_earlier)};
}

bool VersionForms::has_same_content() const {
  const ObjectVersion& version = open_->version;
  if (std::ranges::count(earlier_, version.content, &KnownVersion::content) > 0) return true;
  const std::string_view source = value_of(version.system, keys::kSource);
  if (source.empty()) return false;
  // The peer may still have a source that is gone here.
  const size_t space = source.find(' ');
  const auto found = store_.stat(shipment_.bucket, source.substr(space + 1),
                                 VersionId{Uuid::parse(source.substr(0, space)).value_or(Uuid())});
  return !found || found->content == version.content;
}

bool VersionForms::builds_on_known() const {
  const ObjectVersion& version = open_->version;
  if (!version.patch) return false;
  const std::vector<ContentId>& bases = version.patch->bases;
  return bases.empty() || version.system.contains(keys::kSource) ||
         (!earlier_.empty() && contains(bases, earlier_.back().content));
}

VersionForm VersionForms::patch_of(std::span<const Slice> slices) const {
  EncodedPatch patch = encode_patch(slices);
  const ObjectVersion& version = open_->version;
  return numbered_form(std::move(patch.parts),
                       Patch{version.size_bytes, data_bytes_of(version), std::move(patch.bases)});
}

VersionForm VersionForms::whole() const {
  if (open_->version.patch) return numbered_form(folded_parts(*open_), {});
  VersionForm form;
  for (size_t i = 0; i < open_->parts.size(); ++i) {
    if (open_->parts[i]->size_bytes() == 0) continue;
    form.infos.push_back(open_->version.parts[i]);
    form.parts.push_back(open_->parts[i]);
  }
  return form;
}

Result<std::optional<VersionForm>> VersionForms::next(Pace pace) {
  const ObjectVersion& version = open_->version;
  if (way_ == Way::kSameContent) {
    way_ = Way::kAsStored;
    if (has_same_content())
      return patch_of(Slices{{0, version.size_bytes, std::make_shared<BasePart>(version.content)}});
  }
  if (way_ == Way::kAsStored) {
    way_ = Way::kDifference;
    if (builds_on_known())
      return numbered_form(open_->patch_parts, Patch{version.size_bytes, version.patch->data_bytes,
                                                     version.patch->bases});
  }
  while (way_ == Way::kDifference && !earlier_.empty() &&
         differences_tried_ < kMaxDifferencesTried) {
    const auto old = store_.open(shipment_.bucket, shipment_.key, earlier_.back().id);
    earlier_ = earlier_.first(earlier_.size() - 1);
    if (!old) continue;
    ++differences_tried_;
    const Slices slices = share_same_parts(whole_slices(open_->parts), **old);
    if (pace == Pace::kQuick && new_bytes_in(slices) > kMaxQuicklyComparedBytes)
      return std::nullopt;
    const Slices shared = XLFS_TRY(share_equal_bytes(slices, **old));
    if (new_bytes_in(shared) < data_bytes_of(version)) return patch_of(shared);
    break;
  }
  way_ = Way::kWhole;
  return whole();
}

}  // namespace xlfs
