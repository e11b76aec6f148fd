#pragma once

#include <optional>
#include <span>

#include "engine/api/site_store.h"
#include "engine/past/timeline.h"

namespace xlfs {

// Records this site's blurs in the batches that cause them. For one batch at a time.
class TimelineWriter {
 public:
  // `store` is null if it keeps no history, and then there are no blurs.
  TimelineWriter(StoreHistory* store, const Uuid& site) : store_(store), site_(site) {}

  Result<void> add_to(Batch& batch, std::span<const Blur> blurs, Timestamp now);
  // Call this once the last batch has been committed. If it was a cut, a new page may start there.
  void note_committed(std::optional<Timestamp> cut);

 private:
  StoreHistory* const store_;
  const Uuid site_;
  // The last stored page. It is absent until it has been read.
  std::optional<TimelinePage> stored_;
  std::optional<TimelinePage> proposed_;
};

}  // namespace xlfs
