#pragma once

#include <map>
#include <set>

#include "engine/index/page_files.h"

// A sorted map from keys to values, as a B-tree of pages. No page is ever changed. An update writes
// new pages in place of those that it touches, up to a new top page, so readers need no lock. Each
// PageRef has its page's checksum, so the top one vouches for the whole tree.
//
// Neighbours that are written together share a file, and have one parent. When one of them changes,
// the others are copied to new files, so that no file holds a dead page.
namespace xlfs {

// The top page of a tree. Absent if the tree is empty.
using TreeTop = std::optional<PageRef>;

struct TreeChanges {
  // All keys that start with one of these prefixes are removed, before `values` are applied.
  std::set<std::string> cleared;
  // The key is removed if the value is absent.
  std::map<std::string, std::optional<std::string>, std::less<>> values;

  bool is_cleared(std::string_view key) const;
  bool empty() const { return cleared.empty() && values.empty(); }
};

struct TreeItem {
  // Keeps the views of `item` alive.
  std::shared_ptr<const Page> leaf;
  Page::Item item;
};

// The first item whose key is not less than `key`, if there is one.
Result<std::optional<TreeItem>> seek_in_tree(PageFiles& files, const TreeTop& top,
                                             std::string_view key, PageFiles::Reach reach);

// Where an update puts its pages, and which files it has touched.
struct TreeUpdate {
  DriveMask drives;
  uint64_t next_number = 0;
  // These are of no use if the update has failed.
  PageFiles::Places written;
  // These are of no use once the new tree is the only one.
  PageFiles::Places replaced;
};
Result<TreeTop> update_tree(PageFiles& files, const TreeTop& top, const TreeChanges& changes,
                            TreeUpdate& update);

// All files of a tree. It reads no leaf but a lone one.
Result<PageFiles::Places> files_of_tree(PageFiles& files, const TreeTop& top);

}  // namespace xlfs
