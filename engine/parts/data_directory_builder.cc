#include "engine/parts/data_directory_builder.h"

#include <algorithm>

#include "engine/drive/ballast.h"
#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"
#include "engine/parts/shard_writer.h"

namespace xlfs {
namespace {

// All shards of zeros are zeros, so the file depends only on how the part is split.
std::string zeros_path(const Layout& layout, uint64_t size_bytes) {
  return concat(paths::kZeros, "/", layout.data, "-", layout.block_bytes, "-", size_bytes);
}

const ImportedPart* as_imported(const PartPtr& part) {
  return dynamic_cast<const ImportedPart*>(part.get());
}

bool is_zeros(const PartPtr& part) {
  return part->id().is_nil() && part->size_bytes() > 0;
}

}  // namespace

struct DataDirectoryBuilder::Link {
  // Empty if there is nothing to link.
  std::vector<std::string> from;
  DriveMask drives;
  std::string to;
  uint64_t file_bytes = 0;
};

const FilePart* DataDirectoryBuilder::linkable(const Layout& layout, const PartPtr& part) const {
  const FilePart* source = staging_.as_file_part(part.get());
  if (source == nullptr || source->layout() != layout || source->linkable().empty()) return nullptr;
  return source;
}

std::optional<Layout> DataDirectoryBuilder::prevailing_layout(
    std::span<const PartPtr> parts) const {
  std::vector<std::pair<Layout, uint64_t>> tally;
  for (const PartPtr& part : parts) {
    const FilePart* source = staging_.as_file_part(part.get());
    if (source == nullptr || source->linkable().empty()) continue;
    auto entry = std::ranges::find_if(
        tally, [&](const auto& known) { return known.first == source->layout(); });
    if (entry == tally.end()) entry = tally.insert(entry, {source->layout(), 0});
    entry->second += part->size_bytes();
  }
  if (tally.empty()) return std::nullopt;
  return std::ranges::max_element(tally, {}, [](const auto& known) { return known.second; })->first;
}

uint64_t DataDirectoryBuilder::bytes_to_encode(const Layout& layout,
                                               std::span<const PartPtr> parts) const {
  uint64_t bytes = 0;
  for (const PartPtr& part : parts) {
    if (!is_zeros(part) && linkable(layout, part) == nullptr && as_imported(part) == nullptr)
      bytes += part->size_bytes();
  }
  return bytes;
}

std::vector<DriveMask> DataDirectoryBuilder::link(const std::string& directory,
                                                  std::vector<Link> links, DriveMask& drives) {
  std::vector<DriveMask> failed(links.size());
  const auto job = [directory, links = std::move(links)](
                       Drive& drive, int position) -> Result<std::vector<size_t>> {
    XLFS_TRY(using_ballast(drive, [&] { return make_directories(drive, directory); }));
    std::vector<size_t> missed;
    for (size_t i = 0; i < links.size(); ++i) {
      XLFS_TRY(report_progress());
      const Link& one = links[i];
      const auto link_from = [&](const std::string& path) { return drive.link(path, one.to); };
      if (one.drives.has(position) && at_any_path(one.from, link_from)) {
        if (XLFS_TRY(drive.stat(one.to, Drive::Wait::kAllowed)).size_bytes == one.file_bytes)
          continue;
        XLFS_TRY(drive.remove_file(one.to));
      }
      missed.push_back(i);
    }
    return missed;
  };
  const auto outcomes = drives_.gather<std::vector<size_t>>(drives, job);
  drives_.set_offline_unless_full(outcomes);
  drives = outcomes.succeeded;
  for (const int position : drives) {
    for (const size_t index : *outcomes.values[position]) failed[index].add(position);
  }
  return failed;
}

Result<DriveMask> DataDirectoryBuilder::encode(const Layout& layout, const Part& part,
                                               const std::string& path, DriveMask drives) {
  ShardWriter writer(drives_, layout, path, drives, true);
  XLFS_TRY(writer.copy(part));
  return writer.targets();
}

Result<void> DataDirectoryBuilder::renew_zeros(const Layout& layout, uint64_t size_bytes,
                                               DriveMask drives) {
  const std::string temporary = temporary_path();
  const Pin pin = pins_.pin(temporary);
  drives = XLFS_TRY(encode(layout, ZeroPart(size_bytes), temporary, drives));
  drives_.write(drives, [temporary, path = zeros_path(layout, size_bytes)](Drive& drive, int) {
    const Result<void> flushed = drive.sync(temporary);
    return flushed ? move_to(drive, temporary, path) : flushed;
  });
  return {};
}

Result<DriveMask> DataDirectoryBuilder::build(const StoredVersion& version,
                                              std::span<const PartPtr> parts,
                                              FlushList& unflushed) {
  const Layout& layout = version.layout;
  const std::string directory = paths::join(paths::kPending, version.data_directory.str());
  std::vector<Link> links;
  std::vector<Pin> zero_pins;
  for (size_t i = 0; i < parts.size(); ++i) {
    const uint64_t size = parts[i]->size_bytes();
    Link& one = links.emplace_back();
    one.to = paths::join(directory, part_file_name(version.parts[i].number));
    one.file_bytes = layout.file_size(size);
    if (is_zeros(parts[i])) {
      one.from = {zeros_path(layout, size)};
      one.drives = drives_.all();
      zero_pins.push_back(pins_.pin(one.from.front()));
    } else if (const ImportedPart* imported = as_imported(parts[i])) {
      one.from = imported->paths();
      one.drives = drives_.all();
    } else if (const FilePart* source = linkable(layout, parts[i])) {
      one.from = source->files().paths;
      one.drives =
          source->linkable() & (may_be_unflushed(size) ? drives_.current() : drives_.all());
      if (!source->is_flushed()) unflushed.add(one.to);
    }
  }
  DriveMask drives = drives_.online();
  std::vector<DriveMask> missing = link(directory, links, drives);

  for (size_t i = 0; i < parts.size(); ++i) {
    if (!is_zeros(parts[i]) || (missing[i] & drives).empty()) continue;
    // The shared file is absent, or has as many links as the file system allows.
    const DriveMask lacking = missing[i] & drives;
    XLFS_TRY(renew_zeros(layout, parts[i]->size_bytes(), lacking));
    std::vector<size_t> alike;
    std::vector<Link> again;
    for (size_t j = i; j < parts.size(); ++j) {
      if (links[j].from != links[i].from) continue;
      alike.push_back(j);
      again.push_back(links[j]);
      again.back().drives = missing[j];
    }
    DriveMask linked = lacking;
    const std::vector<DriveMask> failed = link(directory, std::move(again), linked);
    for (size_t k = 0; k < alike.size(); ++k) {
      missing[alike[k]] = missing[alike[k]] - (linked - failed[k]);
    }
  }

  for (size_t i = 0; i < parts.size(); ++i) {
    const DriveMask lacking = missing[i] & drives;
    if (lacking.empty()) continue;
    const auto written = encode(layout, *parts[i], links[i].to, lacking);
    if (written) {
      drives = drives - (lacking - *written);
      unflushed.add(links[i].to);
      continue;
    }
    // A version that is beyond repair may still be moved, with the shards that it has left.
    if (!written.is(ErrorCode::kCorrupt) || lacking == drives || drives != drives_.all() ||
        dynamic_cast<const VersionPart*>(parts[i].get()) == nullptr) {
      return written.error();
    }
  }
  unflushed.add(directory);
  unflushed.add(paths::kPending);
  return drives;
}

}  // namespace xlfs
