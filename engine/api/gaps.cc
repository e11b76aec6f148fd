#include "engine/api/gaps.h"

#include <algorithm>

#include "engine/base/text.h"

namespace xlfs {
namespace {

constexpr uint64_t kGapsFormat = 1;
constexpr size_t kMaxGaps = 256;
// This many of the newest gaps are never widened.
constexpr size_t kExactGaps = 64;

size_t depth_of(std::string_view path) {
  return std::ranges::count(path, '/') + (path.empty() || path.ends_with('/') ? 0 : 1);
}

// One gap for each path, from the first of its times to the last.
Gaps joined_by_path(const Gaps& gaps) {
  std::map<std::string_view, Gap> by_path;
  for (const Gap& gap : gaps) {
    Gap& joined = by_path.try_emplace(gap.path, gap).first->second;
    joined.from = std::min(joined.from, gap.from);
    joined.until = std::max(joined.until, gap.until);
  }
  Gaps joined;
  for (auto& [path, gap] : by_path) joined.push_back(std::move(gap));
  return joined;
}

void widen_oldest(Gaps& gaps) {
  std::ranges::sort(gaps, std::greater<>(), &Gap::until);
  Gaps old = joined_by_path({gaps.begin() + kExactGaps, gaps.end()});
  gaps.resize(kExactGaps);
  while (old.size() > kExactGaps) {
    size_t deepest = 0;
    for (const Gap& gap : old) deepest = std::max(deepest, depth_of(gap.path));
    for (Gap& gap : old) {
      if (depth_of(gap.path) == deepest) gap.path = std::string(directory_above(gap.path));
    }
    old = joined_by_path(old);
  }
  gaps.insert(gaps.end(), old.begin(), old.end());
}

}  // namespace

bool Gap::covers(std::string_view other_path) const {
  return path.empty() || path.ends_with('/') ? other_path.starts_with(path) : other_path == path;
}

void put_gaps(Encoder& out, const Gaps& gaps) {
  out.number(gaps.size());
  for (const Gap& gap : gaps) {
    out.bytes(gap.path).time(gap.from).time(gap.until);
  }
}

Gaps take_gaps(Decoder& in) {
  Gaps gaps;
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    gaps.push_back({in.string(), in.time(), in.time()});
  }
  return gaps;
}

std::string encode_gaps(const Gaps& gaps) {
  Encoder out;
  if (!gaps.empty()) put_gaps(out.number(kGapsFormat), gaps);
  return out.take();
}

Gaps decode_gaps(std::string_view bytes) {
  if (bytes.empty()) return {};
  Decoder in(bytes);
  if (in.number() != kGapsFormat) in.fail();
  Gaps gaps = take_gaps(in);
  return in.ok() && in.at_end() ? gaps : Gaps{Gap()};
}

void add_gaps(Gaps& gaps, const Gaps& more) {
  for (const Gap& gap : more) {
    const auto has_it = [&](const Gap& known) {
      return known.covers(gap.path) && known.from <= gap.from && gap.until <= known.until;
    };
    if (gap.from >= gap.until || std::ranges::any_of(gaps, has_it)) continue;
    gaps.push_back(gap);
    if (gaps.size() > kMaxGaps) widen_oldest(gaps);
  }
}

}  // namespace xlfs
