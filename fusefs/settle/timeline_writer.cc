#include "fusefs/settle/timeline_writer.h"

#include <utility>

namespace xlfs {

Result<void> TimelineWriter::add_to(Batch& batch, std::span<const Blur> blurs, Timestamp now) {
  proposed_.reset();
  if (blurs.empty()) return {};
  if (!stored_) {
    auto last = timeline_page_at(*store_, site_, Timestamp::max());
    // The times of a damaged page stay unknown.
    stored_ = last.is(ErrorCode::kCorrupt) ? TimelinePage(now) : XLFS_TRY(last);
  }
  TimelinePage page = *stored_;
  for (const Blur& blur : blurs) page.add(blur);
  if (page.revision() == stored_->revision()) return {};
  batch.operations.emplace_back(page.record(site_, now));
  proposed_ = std::move(page);
  return {};
}

void TimelineWriter::note_committed(std::optional<Timestamp> cut) {
  if (proposed_) stored_ = std::exchange(proposed_, std::nullopt);
  if (cut && stored_ && stored_->is_full() && *cut > stored_->start()) stored_ = TimelinePage(*cut);
}

}  // namespace xlfs
