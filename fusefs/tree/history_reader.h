#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "fusefs/tree/history_view.h"

namespace xlfs {

// Reads one bucket as a HistoryView shows it, from its keys and their shadows (engine/past). A name
// whose state is not known is listed, but gives an error when it is read. Make a new reader for
// each call, so that it sees new gaps.
class HistoryReader {
 public:
  // The references must outlive the reader.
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

  // Whether the shadows can be left unread. Ask after reading the real keys, since it may turn
  // false.
  Result<bool> is_all_in_real_keys() const;
  // Whether anything below `prefix` was live, or may have been. If `has_real_entry` is false, the
  // caller knows that no real key was live, and only the shadows are searched.
  Result<bool> has_entry(const std::string& prefix, bool has_real_entry) const;

  StoreHistory& store_;
  const HistoryView& view_;
  std::string bucket_;
  Gaps gaps_;
};

}  // namespace xlfs
