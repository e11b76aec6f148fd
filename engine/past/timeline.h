#pragma once

#include "engine/api/site_store.h"

// This folder lets a view of the past show only states that programs really passed through. Gaps
// (gap_records.h) record what removed versions leave unknown, and shadows (shadows.h) keep the
// versions that can no longer be current. The timeline deals with a third problem:
//
// The mount stores a run of changes to a file as one version, dated by the last change. The time
// from the first change to the last is a *blur*: the versions at a time within it are not a true
// state. Each site records its blurs in a timeline, of which its peers keep a copy.
namespace xlfs {

struct Blur {
  Timestamp from;
  Timestamp until;
};

// One page of a timeline: the blurs from `start`, the time of a cut, until the next page starts.
class TimelinePage {
 public:
  explicit TimelinePage(Timestamp start = {}) : start_(start) {}
  // Fails with kCorrupt.
  static Result<TimelinePage> decode(std::string_view bytes);
  std::string encode() const;

  Timestamp start() const { return start_; }
  // The end of its last blur.
  Timestamp end() const { return blurs_.empty() ? start_ : blurs_.back().until; }
  // Grows each time that add() records a blur.
  uint64_t revision() const { return revision_; }
  bool is_full() const;
  void add(Blur blur);
  // The latest time at or before `time` that is in no blur.
  Timestamp sharp_time_at(Timestamp time) const;
  // The earliest time at or after `time` that is in no blur of this page.
  Timestamp sharp_time_from(Timestamp time) const;
  PutVersion record(const Uuid& site, Timestamp now) const;

 private:
  Timestamp start_;
  uint64_t revision_ = 0;
  // Sorted by time. No two overlap.
  std::vector<Blur> blurs_;
};

// The page of a site's timeline that holds `time`, or an empty page if there is none.
Result<TimelinePage> timeline_page_at(StoreHistory& store, const Uuid& site, Timestamp time);
// The same, but without a listing if a page starts at just that time.
Result<TimelinePage> timeline_page_from(StoreHistory& store, const Uuid& site, Timestamp start);
Result<std::optional<TimelinePage>> timeline_page_after(StoreHistory& store, const Uuid& site,
                                                        Timestamp start);
// Deletes the pages of every site's timeline that ended before the day of `time`.
Result<void> forget_timelines_before(SiteStore& store, Timestamp time);

}  // namespace xlfs
