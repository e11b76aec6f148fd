#include "catalog/warehouse/locations.h"

#include <algorithm>

namespace xlfs::catalog {
namespace {

constexpr std::string_view kNamespaceDirectory = "namespace-";
constexpr std::string_view kDataPath = "write.data.path";
constexpr std::string_view kMetadataPath = "write.metadata.path";
constexpr std::string_view kMetadataCodec = "write.metadata.compression-codec";
// Every record of a table, and every credential for it, lists these.
constexpr size_t kMaxOtherDirectories = 16;

Result<std::string> directory_at(const BucketFiles& files, std::string_view uri) {
  while (uri.ends_with('/')) uri.remove_suffix(1);
  return XLFS_TRY(files.key_of(uri)) + '/';
}

std::optional<Uuid> uuid_spelt(std::string_view text) {
  const auto uuid = Uuid::parse(text);
  return uuid && uuid->str() == text ? uuid : std::nullopt;
}

}  // namespace

std::string usual_location(const BucketFiles& files, const Entry& space) {
  return files.uri_of(concat(kNamespaceDirectory, space.id.str()));
}

Result<std::string> location_prefix(const BucketFiles& files, std::string_view location) {
  while (location.ends_with('/')) location.remove_suffix(1);
  // The warehouse itself will do, so it is a table's place in the location that is checked.
  if (files.key_of(concat(location, "/table"))) return concat(location, '/');
  return invalid("the location ", printable(location.substr(0, 1024)), " is outside the warehouse ",
                 files.uri_of(""));
}

std::optional<ReservedDirectory> reserved_directory_of(std::string_view key) {
  const size_t first_end = key.find('/');
  if (first_end == std::string_view::npos) return std::nullopt;
  const std::string_view first = key.substr(0, first_end);
  if (const auto table = uuid_spelt(first)) return ReservedDirectory{concat(first, '/'), table};
  const size_t second_end = key.find('/', first_end + 1);
  if (!first.starts_with(kNamespaceDirectory) || second_end == std::string_view::npos)
    return std::nullopt;
  const auto space = uuid_spelt(first.substr(kNamespaceDirectory.size()));
  if (!space) return std::nullopt;
  return ReservedDirectory{std::string(key.substr(0, second_end + 1)), std::nullopt, space};
}

Result<std::vector<std::string>> write_directories(const BucketFiles& files,
                                                   const iceberg::Outline& outline) {
  std::vector<std::string> directories;
  for (const std::string_view name : {kDataPath, kMetadataPath}) {
    if (outline.properties.contains(name))
      directories.push_back(XLFS_TRY(directory_at(files, value_of(outline.properties, name))));
  }
  return directories;
}

bool add_directory(Entry& entry, const std::string& directory) {
  const auto holds = [&directory](const std::string& known) {
    return directory.starts_with(known);
  };
  if (std::ranges::any_of(entry.directories(), holds)) return false;
  std::vector<std::string>& others = entry.other_directories;
  if (others.size() >= kMaxOtherDirectories) others.erase(others.begin());
  others.push_back(directory);
  return true;
}

Result<std::string> new_metadata_key(const BucketFiles& files, const Entry& entry,
                                     const iceberg::Outline& outline) {
  const Metadata& properties = outline.properties;
  const std::string codec =
      properties.contains(kMetadataCodec) ? to_lower(value_of(properties, kMetadataCodec)) : "none";
  if (codec != "none" && codec != "gzip") return invalid(kMetadataCodec, " must be none or gzip");
  std::string directory = entry.home + "metadata/";
  if (properties.contains(kMetadataPath))
    directory = XLFS_TRY(directory_at(files, value_of(properties, kMetadataPath)));
  return concat(directory, zero_padded(entry.version, 5), '-', Uuid::random().str(),
                codec == "gzip" ? kGzipMetadataSuffix : ".metadata.json");
}

}  // namespace xlfs::catalog
