#include "fusefs/history/tree_reader.h"

#include <algorithm>

#include "fusefs/mapping/store_path.h"

namespace xlfs {

PlacePaths paths_of_place(std::string_view place) {
  if (place.ends_with('/')) place.remove_suffix(1);
  return {std::string(place), place.empty() ? "" : concat(place, '/')};
}

TreeReader::Found TreeReader::find(const std::string& path) const {
  const bool is_directory = path.ends_with('/');
  Child found = XLFS_TRY(child(std::string(directory_above(path)), last_segment_of(path)));
  if (is_directory ? !found.is_directory : !found.object) return std::optional<Entry>();
  return std::optional(Entry{std::move(is_directory ? found.marker : found.object)});
}

Result<void> TreeReader::walk(const std::string& directory, const Visitor& visit) const {
  for (std::vector<std::string> waiting{directory}; !waiting.empty();) {
    const std::string next = std::move(waiting.back());
    waiting.pop_back();
    const auto names = segments(next);
    if (!names && is_outage(names.error())) return names.error();
    if (!names) XLFS_TRY(visit(next, names.error()));
    const size_t first_below = waiting.size();
    for (size_t i = 0; names && i < names->size(); ++i) {
      const std::string& segment = (*names)[i];
      auto found = child(next, segment);
      if (!found && is_outage(found.error())) return found.error();
      if (!found) {
        XLFS_TRY(visit(child_path(next, segment, next.empty()), found.error()));
        // A directory whose own marker is damaged may still have entries that can be read.
        const auto below =
            next.empty() ? std::vector<std::string>() : segments(child_path(next, segment, true));
        if (below && !below->empty()) waiting.push_back(child_path(next, segment, true));
        continue;
      }
      if (found->object)
        XLFS_TRY(visit(child_path(next, segment, false), Entry{std::move(found->object)}));
      if (found->is_directory)
        XLFS_TRY(visit(waiting.emplace_back(child_path(next, segment, true)),
                       Entry{std::move(found->marker)}));
    }
    std::reverse(waiting.begin() + static_cast<ptrdiff_t>(first_below), waiting.end());
  }
  return {};
}

}  // namespace xlfs
