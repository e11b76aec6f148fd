#pragma once

#include <mutex>
#include <span>

#include "catalog/records/record.h"

namespace xlfs::catalog {

// The entries of one warehouse that clients see. Thread-safe.
//
// A replica may lack some records. So a namespace also exists if anything is in it, and if two
// entries have one name, the one that was named later holds it.
class Pointers {
 public:
  // Readers see all of either call or none of it. An entry that is dropped is removed.
  void apply(std::span<const Entry> changes);
  void replace(std::span<const Entry> entries);

  std::optional<Entry> find(const Name& name) const;
  std::optional<Entry> find(const Uuid& id) const;
  bool has_namespace(const Namespace& space) const;
  // Whether a table, a view or another namespace is in `space`. The root is the empty namespace.
  bool has_contents(const Namespace& space) const;
  // The last parts of the names directly in `space` that come after `after`, sorted.
  std::vector<std::string> list(const Namespace& space, Kind kind, std::string_view after,
                                size_t limit) const;
  // The tables and views whose home holds `key` or, if `key` is a prefix, lies within it.
  std::vector<Entry> owners_of(std::string_view key) const;
  // The tables and views with any directory that holds `key` or starts with it.
  std::vector<Entry> users_of(std::string_view key) const;
  // Sorted by name.
  std::vector<Entry> all() const;

 private:
  using DirectoryIndex = std::map<std::string, std::vector<Uuid>, std::less<>>;

  void put(const Entry& entry);
  std::vector<Entry> look_up(const DirectoryIndex& index, std::string_view key,
                             bool is_prefix) const;
  const Entry& holder(const std::vector<Uuid>& claims) const;

  mutable std::mutex mutex_;
  std::map<Uuid, Entry> entries_;
  std::map<Name, std::vector<Uuid>> names_;
  DirectoryIndex homes_;
  DirectoryIndex directories_;
};

}  // namespace xlfs::catalog
