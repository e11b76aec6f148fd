#pragma once

#include "fusefs/export/site_export.h"
#include "fusefs/tree/stored_entry.h"
#include "peersync/gateway/route.h"
#include "peersync/remote/site_wire.h"

namespace xlfs {

// Describes the objects of a call's bucket, as far as its caller may see them. For one call.
class Pages {
 public:
  // The references must outlive it.
  Pages(const ExportParts& parts, const Call& call);

  // These answer the calls of those names.
  Result<site_wire::Page> list();
  Result<site_wire::Page> versions();
  Result<site_wire::Page> describe();

  // For the current version of a key. It has the file's hard links.
  Result<site_wire::Entry> entry_for(std::string name, const std::string& key,
                                     const ObjectVersion& version);

 private:
  Result<site_wire::Page> list_present(const std::string& prefix, const std::string& after);
  Result<site_wire::Page> list_past(const std::string& prefix, const std::string& after,
                                    const HistoryView& view);
  site_wire::Entry past_file(std::string name, const std::string& key,
                             const ObjectVersion& version) const;
  Result<site_wire::Entry> past_directory(std::string name, const std::string& key,
                                          const Child& child, Timestamp at) const;
  bool may_read(std::string_view key, std::string_view version_id = {}) const;

  const ExportParts& parts_;
  const Call& call_;
  const std::unique_ptr<Backing> backing_;
  const EntryReader reader_{*backing_, {}};
  std::optional<bool> has_link_records_;
};

// Refuses a key that no mount would write.
Result<void> check_exported_key(std::string_view key);

}  // namespace xlfs
