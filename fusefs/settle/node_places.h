#pragma once

#include <algorithm>

#include "fusefs/tree/tree.h"

// Where a node is, for those who choose which nodes to settle or to wait for.
namespace xlfs {

// Whether any name of the node is in the directory, at any depth.
inline bool lies_below(const Node& node, const Node& directory) {
  return std::ranges::any_of(node.links, [&](const Link& link) {
    return link.parent.get() == &directory || lies_below(*link.parent, directory);
  });
}

// The paths that settling the node may change: those of its names, and those where it is stored.
inline std::vector<std::string> paths_touched_by(const Tree& tree, const Node& node) {
  std::vector<std::string> paths = tree.paths_of(node);
  for (const StoredName& name : node.stored) paths.push_back(name.path);
  return paths;
}

}  // namespace xlfs
