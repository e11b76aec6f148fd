#include <algorithm>
#include <cstdint>

#include "engine/past/gap_records.h"
#include "engine/past/timeline.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace xlfs;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const Gaps gaps = decode_gaps(input);
  invariant(decode_gaps(encode_gaps(gaps)) == gaps, "gaps changed");
  Gaps joined;
  add_gaps(joined, gaps);
  for (const Gap& gap : gaps) {
    const auto has_it = [&](const Gap& wider) {
      return wider.covers(gap.path) && wider.from <= gap.from && gap.until <= wider.until;
    };
    invariant(gap.from >= gap.until || std::any_of(joined.begin(), joined.end(), has_it),
              "a gap was lost");
  }
  if (const auto page = TimelinePage::decode(input)) {
    invariant(TimelinePage::decode(page->encode())->encode() == page->encode(), "a page changed");
    invariant(page->sharp_time_at(page->start()) <= page->start(), "a sharp time is in the future");
  }
  return 0;
}
