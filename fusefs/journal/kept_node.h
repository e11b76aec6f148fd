#pragma once

#include "fusefs/journal/journal_entry.h"

namespace xlfs {

// A node as kept memory has it. For a node that is unsettled, the journal's state counts instead.
struct KeptNode {
  // The words of its block. kChangedIn is 0, or the first record that may tell of a later state.
  enum Word : size_t { kId, kReferences, kChangedIn };

  NodeEntry entry;
  uint64_t data_bytes = 0;
  uint32_t foreign_metadata_bytes = 0;
  bool displaced = false;
  // For a node below .at/. Only the top of a past tree has the view's name and description.
  bool is_past = false;
  InodeNumber present_inode{};
  std::string view_name;
  std::string view_description;

  // For an open file, as in FileState.
  bool stored_is_checkpoint = false;
  std::string home;
  std::optional<Orphan> orphan;
  struct Place {
    std::string bucket;
    NodeEntry::Name name;
    VersionId version;
  };
  std::optional<Place> displaced_from;

  static Result<KeptNode> decode(std::string_view bytes);
};

// Writes the node to kept memory, after any directory above it that is not there yet. Needs the
// tree's lock.
void keep_node(KeptMemory& memory, Node& node);

}  // namespace xlfs
