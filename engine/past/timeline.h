#pragma once

#include "engine/api/site_store.h"

// The mount stores a run of changes to a file as one version, dated by the last. The time from the
// first to the last is a blur: the versions of a time within it are not a state that the programs
// passed through. Each site records its blurs in a timeline, which its peers keep a copy of.
namespace xlfs {

struct Blur {
  Timestamp from;
  Timestamp until;
};

// The blurs from `start`, which is a cut, until the next page starts.
class TimelinePage {
 public:
  explicit TimelinePage(Timestamp start = {}) : start_(start) {}
  // Fails with kCorrupt.
  static Result<TimelinePage> decode(std::string_view bytes);
  std::string encode() const;

  Timestamp start() const { return start_; }
  // Grows with every blur that changes it.
  uint64_t revision() const { return revision_; }
  bool is_full() const;
  void add(Blur blur);
  // The last time, up to this one, that is in no blur.
  Timestamp sharp_time_at(Timestamp time) const;
  PutVersion record(const Uuid& site, Timestamp now) const;

 private:
  Timestamp start_;
  uint64_t revision_ = 0;
  // In order, and apart.
  std::vector<Blur> blurs_;
};

// The page of a site's timeline that holds `time`. It is empty if there is none.
Result<TimelinePage> timeline_page_at(StoreHistory& store, const Uuid& site, Timestamp time);
Result<std::optional<TimelinePage>> timeline_page_after(StoreHistory& store, const Uuid& site,
                                                        Timestamp start);
// Of every site: the pages that ended before the day of `time`.
Result<void> forget_timelines_before(SiteStore& store, Timestamp time);

}  // namespace xlfs
