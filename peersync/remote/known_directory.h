#pragma once

#include "peersync/remote/listing.h"

namespace xlfs::remote {

// When the store was asked, which orders two answers, and when it answered, which gives the age.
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

  // Gives nothing unless an answer that came at or after `since` covers the name.
  std::optional<Entry> find(std::string_view name, SteadyTime since) const;
  // The object last seen under this name, however long ago, or null.
  ObjectPtr last_known(std::string_view name) const;
  // Whether names() includes this name.
  bool may_have(std::string_view name) const;
  // Whether the directory holds anything, or nothing if the answers since `since` do not tell.
  std::optional<bool> is_occupied(SteadyTime since) const;
  bool has_object(SteadyTime since) const;
  bool is_complete(SteadyTime since) const;
  // Every name that may exist.
  std::vector<std::string> names() const;
  // The greatest name before this one, or "".
  std::string name_before(std::string_view name) const;
  size_t size() const { return entries_.size(); }

  // Neither learn() overwrites the answer to a request that was sent later.
  void learn(std::string_view name, Entry entry);
  // `listing` has every name from `first` to `last`.
  void learn(const Listing& listing, std::string first, std::string last, AnswerTimes seen);
  // Makes the next find() empty, and voids the answers that are on their way.
  void doubt(std::string_view name);
  // The same for each object whose fields hold this text.
  void doubt_mentions_of(std::string_view text);
  // Afterwards no name counts as absent just because a listing left it out.
  void forget_listings() { ranges_.clear(); }

  // Encodes, for the client cache, the objects whose fields a later listing can confirm.
  std::string pack() const;
  // Adds what pack() encoded, as entries too old for find(). Ignores what is malformed.
  void unpack(std::string_view bytes);

 private:
  struct Range {
    std::string first;
    std::string last;
    AnswerTimes seen;
  };

  const Range* range_of(std::string_view name) const;

  std::map<std::string, Entry, std::less<>> entries_;
  // The ranges that listings covered, latest last. A name in one that has no entry was absent.
  std::vector<Range> ranges_;
};

}  // namespace xlfs::remote
