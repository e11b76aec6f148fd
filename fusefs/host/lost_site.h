#pragma once

#include "engine/drive/drive.h"
#include "fusefs/config/refill_note.h"
#include "fusefs/config/site_config.h"

namespace xlfs {

// The drives of a site that has lost more than its parity, while they are made ready to be filled
// again. No daemon can have them for as long as this object lives. It never deletes a file.
class LostSite {
 public:
  // Fails, and changes nothing, unless every drive is there and is either the site's or may be
  // filled. Also fails if the site can start, unless a refill of it is under way.
  static Result<LostSite> examine(const SiteConfig& config);

  // Nil if no drive is left to say.
  const Uuid& id() const { return id_; }
  // Set if a refill was begun, and has not ended.
  const std::optional<RefillNote>& note() const { return note_; }
  // The drives that still hold something of the lost site.
  std::vector<std::string> remaining_drives() const;

  // Leaves the note on every drive, and then moves all that remains to remains_directory().
  Result<void> set_aside(const RefillNote& note);
  // Relative to a drive.
  static std::string remains_directory(const Uuid& lost_site);
  // Removes the notes.
  static Result<void> end_refill(const SiteConfig& config);

 private:
  std::vector<std::shared_ptr<Drive>> drives_;
  std::vector<std::shared_ptr<Drive>> remaining_;
  Uuid id_;
  std::optional<RefillNote> note_;
};

// A site whose refill was interrupted must not start, since it would pass for a whole one.
Result<void> check_no_refill_is_under_way(const SiteConfig& config);

}  // namespace xlfs
