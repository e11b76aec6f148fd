#include "catalog/iceberg/manifests.h"

#include <algorithm>
#include <array>

#include "catalog/avro/reader.h"

namespace xlfs::iceberg {
namespace {

// manifest_path, manifest_length, and the counts of added, existing and deleted entries.
constexpr std::array<int64_t, 5> kListFields = {500, 501, 504, 505, 506};
// file_path, file_size_in_bytes and status.
constexpr std::array<int64_t, 3> kEntryFields = {100, 104, 0};
constexpr int64_t kDeletedStatus = 2;
constexpr size_t kMaxRows = 4'000'000;

Result<void> add_file(std::vector<NamedFile>& files, std::span<const avro::Value> row) {
  if (!row[0].text || row[1].integer.value_or(-1) < 0) {
    return Error(ErrorCode::kCorrupt, "an entry lacks its path or its size");
  }
  if (files.size() == kMaxRows) {
    return Error(ErrorCode::kTooLarge, "it names over ", kMaxRows, " files");
  }
  files.push_back({std::string(*row[0].text), *row[1].integer});
  return {};
}

}  // namespace

Result<std::vector<NamedFile>> read_manifest_list(std::string_view bytes, uint64_t added_files) {
  std::vector<NamedFile> manifests;
  uint64_t unseen_files = added_files;
  XLFS_TRY(avro::read_rows(bytes, kListFields, [&](auto row) -> Result<void> {
    XLFS_TRY(add_file(manifests, row));
    unseen_files -= std::min<uint64_t>(unseen_files, row[2].integer.value_or(INT64_MAX));
    uint64_t entries = 0;
    for (const avro::Value& count : row.subspan(2)) {
      if (!count.integer) return {};
      entries += static_cast<uint64_t>(*count.integer);
    }
    manifests.back().entries = entries;
    return {};
  }));
  if (unseen_files > 0) {
    return Error(ErrorCode::kCorrupt, "it lacks files that its snapshot added, so it is cut short");
  }
  return manifests;
}

Result<std::vector<NamedFile>> read_manifest(std::string_view bytes,
                                             std::optional<uint64_t> entries) {
  std::vector<NamedFile> files;
  uint64_t rows = 0;
  XLFS_TRY(avro::read_rows(bytes, kEntryFields, [&](auto row) -> Result<void> {
    ++rows;
    const int64_t status = row[2].integer.value_or(-1);
    if (status < 0 || status > kDeletedStatus) {
      return Error(ErrorCode::kCorrupt, "an entry has no valid status");
    }
    return status == kDeletedStatus ? Result<void>() : add_file(files, row);
  }));
  if (entries && rows != *entries) {
    return Error(ErrorCode::kCorrupt, "it has ", rows, " entries, and its manifest list says ",
                 *entries);
  }
  return files;
}

}  // namespace xlfs::iceberg
