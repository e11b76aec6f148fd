#pragma once

#include "fusefs/history/tree_state.h"

namespace xlfs {

// One way in which two states of the tree differ. Paths are store paths.
struct Difference {
  enum class Kind { kAdded, kChanged, kRenamed, kRemoved, kUnknown };

  Kind kind{};
  std::string path;
  // For kRenamed, the path that it had.
  std::string old_path;
  // For kChanged and kRenamed. A directory's times do not count as attributes, nor does any atime.
  bool has_new_bytes = false;
  bool has_new_attributes = false;
  // Each is absent where there is nothing, or a directory without a marker.
  std::optional<ObjectVersion> before;
  std::optional<ObjectVersion> after;
  // For kUnknown.
  std::string cause;
};

// Compares two states of a site at and below a place. Thread-safe.
class TreeDiff {
 public:
  // Its error ends the comparison.
  using Visitor = std::function<Result<void>(const Difference&)>;

  // The references must outlive this object.
  TreeDiff(LocalStore& store, ChangeIndex& index) : store_(store), index_(index) {}

  // Visits the differences in the order of their paths. A renamed directory stands for the entries
  // that only moved with it. `place` is a store path, or "" for all. Without `to`, the second state
  // is the present. `go_on` is called now and then, and its error ends the comparison.
  Result<void> run(const std::string& place, const HistoryView& from,
                   const std::optional<HistoryView>& to, const Visitor& visit,
                   const std::function<Result<void>()>& go_on) const;

 private:
  LocalStore& store_;
  ChangeIndex& index_;
};

// The steps of such a comparison, for any store. `go_on` is as for TreeDiff::run.

// Every path at or below `place` that either state may have, sorted.
Result<std::vector<std::string>> paths_in_either(const TreeReader& one, const TreeReader& other,
                                                 const std::string& place,
                                                 const std::function<Result<void>()>& go_on);
Result<void> compare_paths(const TreeReader& before, const TreeReader& after,
                           std::vector<std::string> paths, const TreeDiff::Visitor& visit,
                           const std::function<Result<void>()>& go_on);
// Gives a kChanged, in which nothing may be new.
Difference compare_entries(const std::string& path, const TreeReader::Entry& before,
                           const TreeReader::Entry& after);

}  // namespace xlfs
