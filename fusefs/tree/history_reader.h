#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "fusefs/tree/history_view.h"

namespace xlfs {

// One bucket as it was in a past state, from its keys and their shadows. Whatever is not known is
// an error, and a listing includes its name. Make one for each call, so that it sees new gaps.
class HistoryReader {
 public:
  // The references must outlive it.
  static Result<HistoryReader> open(StoreHistory& store, const HistoryView& view,
                                    std::string_view bucket);

  // Fails if the state of that key or prefix is not known.
  Result<void> check_known(std::string_view key) const;
  // As StoreHistory's child_names() and child().
  Result<std::vector<std::string>> child_names(std::string_view prefix) const;
  Result<Child> child(std::string_view prefix, std::string_view name) const;

 private:
  HistoryReader(StoreHistory& store, const HistoryView& view, std::string_view bucket, Gaps gaps)
      : store_(store), view_(view), bucket_(bucket), gaps_(std::move(gaps)) {}

  // Whether anything below a prefix was live, or may have been. Without `has_real_entry`, none of
  // the real keys was.
  Result<bool> has_entry(const std::string& prefix, bool has_real_entry) const;

  StoreHistory& store_;
  const HistoryView& view_;
  std::string bucket_;
  Gaps gaps_;
};

}  // namespace xlfs
