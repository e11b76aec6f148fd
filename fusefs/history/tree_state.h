#pragma once

#include "engine/scan/change_index.h"
#include "fusefs/tree/history_view.h"

namespace xlfs {

// Reads the whole tree by store path, as a view shows it or as it is stored now. Thread-safe.
class TreeState {
 public:
  // A file, or a directory. `version` is absent for a directory that never had a marker.
  struct Entry {
    std::optional<ObjectVersion> version;

    const ObjectVersion* get() const { return version ? &*version : nullptr; }
  };
  // Absent if nothing has that path. An error says that the state of the path is not known.
  using Found = Result<std::optional<Entry>>;

  // Without a view, it is the present. The store must outlive this object.
  TreeState(StoreHistory& store, std::optional<HistoryView> view)
      : store_(store), view_(std::move(view)) {}

  Found find(const std::string& path) const;
  // Visits everything below a directory, or below the root if that is "", and each directory before
  // its entries. A path that cannot be read is visited with the error. The visitor's error ends it.
  using Visitor = std::function<Result<void>(const std::string& path, const Result<Entry>&)>;
  Result<void> walk(const std::string& directory, const Visitor& visit) const;

  const std::optional<HistoryView>& view() const { return view_; }

 private:
  Result<std::vector<std::string>> segments(const std::string& directory) const;
  Result<Child> child(const std::string& directory, std::string_view segment) const;
  Result<Child> bucket(std::string_view name) const;

  StoreHistory& store_;
  const std::optional<HistoryView> view_;
};

// How far the clock of a peer may be from this site's, before the two refuse each other.
constexpr std::chrono::minutes kGreatestSkew(15);

// The changes that may make two states of `site` differ, whichever of them is the earlier. An
// absent view is the present.
ChangeIndex::Range changes_between(const Uuid& site, const HistoryView& one,
                                   const std::optional<HistoryView>& other);

// The sorted paths, and the directories above each that start with `prefix`. A directory without a
// marker comes and goes with its entries.
std::vector<std::string> with_directories_above(std::vector<std::string> paths,
                                                std::string_view prefix);

}  // namespace xlfs
