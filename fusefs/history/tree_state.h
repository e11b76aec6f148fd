#pragma once

#include "engine/scan/change_index.h"
#include "fusefs/history/tree_reader.h"
#include "fusefs/tree/history_view.h"

namespace xlfs {

// A site's tree as a view shows it, or as it is stored now.
class TreeState final : public TreeReader {
 public:
  // Without a view, it is the present. The store must outlive this object.
  TreeState(StoreHistory& store, std::optional<HistoryView> view)
      : store_(store), view_(std::move(view)) {}

  const std::optional<HistoryView>& view() const { return view_; }

 private:
  Result<std::vector<std::string>> segments(const std::string& directory) const override;
  Result<Child> child(const std::string& directory, std::string_view segment) const override;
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
