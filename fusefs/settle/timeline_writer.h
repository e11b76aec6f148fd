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
  // The last batch has been committed. A new page may start at a cut.
  void note_committed(std::optional<Timestamp> cut);

 private:
  StoreHistory* const store_;
  const Uuid site_;
  // Absent until it has been read.
  std::optional<TimelinePage> stored_;
  std::optional<TimelinePage> proposed_;
};

}  // namespace xlfs
