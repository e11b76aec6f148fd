#include <algorithm>

#include "engine/past/gap_records.h"
#include "engine/past/timeline.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

void fuzz(std::string_view input) {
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
}

Seeds seeds() {
  TimelinePage page(from_unix_ns(10));
  page.add({from_unix_ns(20), from_unix_ns(30)});
  return {page.encode(), encode_gaps({{"directory/", from_unix_ns(1), from_unix_ns(9)},
                                      {"file", from_unix_ns(5)}})};
}

const Fuzzer kFuzzer("past", fuzz, seeds);

}  // namespace
}  // namespace xlfs
