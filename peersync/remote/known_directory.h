#pragma once

#include "peersync/remote/listing.h"

namespace xlfs::remote {

// When the store was asked, which orders two answers, and when it answered, from which one ages.
struct AnswerTimes {
  SteadyTime asked;
  SteadyTime answered;
};

// What is known of the names directly below one prefix, spelt as in a Listing. It does no I/O.
class KnownDirectory {
 public:
  struct Entry {
    bool exists = false;
    // Null for a directory.
    ObjectPtr object;
    AnswerTimes seen;
  };
  // Sorts after every name.
  static constexpr std::string_view kEnd = "\xff";

  // Empty unless an answer that came at or after `since` tells.
  std::optional<Entry> find(std::string_view name, SteadyTime since) const;
  // Null if it has none, of whatever age.
  ObjectPtr last_known(std::string_view name) const;
  // Whether names() has it.
  bool may_have(std::string_view name) const;
  // Whether it holds anything, if such answers tell.
  std::optional<bool> is_occupied(SteadyTime since) const;
  bool has_object(SteadyTime since) const;
  bool is_complete(SteadyTime since) const;
  // All that may exist.
  std::vector<std::string> names() const;
  // The greatest name before this one, or "".
  std::string name_before(std::string_view name) const;
  size_t size() const { return entries_.size(); }

  // These keep whatever was asked later.
  void learn(std::string_view name, Entry entry);
  // `listing` has every name from `first` to `last`.
  void learn(const Listing& listing, std::string first, std::string last, AnswerTimes seen);
  // Makes the next find() empty, and voids the answers that are on their way.
  void doubt(std::string_view name);
  // No name counts as absent any more for having been left out of one.
  void forget_listings() { ranges_.clear(); }

  // The objects whose fields a later listing can vouch for, for the client cache.
  std::string pack() const;
  // Adds those as entries that are too old to be found. Ignores what is malformed.
  void unpack(std::string_view bytes);

 private:
  struct Range {
    std::string first;
    std::string last;
    AnswerTimes seen;
  };

  const Range* range_of(std::string_view name) const;

  std::map<std::string, Entry, std::less<>> entries_;
  // Where a name without an entry was absent. The latest is last.
  std::vector<Range> ranges_;
};

}  // namespace xlfs::remote
