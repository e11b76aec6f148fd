#include "engine/past/gaps.h"

#include <algorithm>

#include "engine/base/digest.h"
#include "engine/base/text.h"
#include "engine/meta/version_name.h"

namespace xlfs {
namespace {

constexpr uint64_t kGapsFormat = 1;
constexpr size_t kMaxGaps = 256;
// So many of the newest are never widened.
constexpr size_t kExactGaps = 64;

size_t depth_of(std::string_view path) {
  return std::count(path.begin(), path.end(), '/') + (path.empty() || path.ends_with('/') ? 0 : 1);
}

std::string_view directory_above(std::string_view path) {
  if (path.ends_with('/')) path.remove_suffix(1);
  return path.substr(0, path.rfind('/') + 1);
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
  std::sort(gaps.begin(), gaps.end(), [](const Gap& a, const Gap& b) { return a.until > b.until; });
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
    out.bytes(gap.path).signed_number(unix_ns(gap.from)).signed_number(unix_ns(gap.until));
  }
}

Gaps take_gaps(Decoder& in) {
  Gaps gaps;
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    gaps.push_back(
        {in.string(), from_unix_ns(in.signed_number()), from_unix_ns(in.signed_number())});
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
    if (gap.from >= gap.until || std::any_of(gaps.begin(), gaps.end(), has_it)) continue;
    gaps.push_back(gap);
    if (gaps.size() > kMaxGaps) widen_oldest(gaps);
  }
}

Result<Gaps> read_gaps(ObjectStore& store, std::string_view bucket) {
  const auto record = store.stat(keys::kSystemBucket, concat(kGapsPrefix, bucket));
  if (record.is(ErrorCode::kNotFound)) return Gaps();
  if (!record) return record.error();
  return decode_gaps(value_of(record->system, kGapsKey));
}

PutVersion gaps_record(std::string_view bucket, const Gaps& gaps, Timestamp now) {
  PutVersion put{std::string(keys::kSystemBucket), concat(kGapsPrefix, bucket), now};
  put.system.emplace(kGapsKey, encode_gaps(gaps));
  put.user.emplace(keys::kEtag, to_hex(md5(value_of(put.system, kGapsKey))));
  return put;
}

bool lacks_state_at(std::span<const ObjectVersion> versions, const Moment& moment) {
  const auto is_missing = [&](std::string_view name) {
    const auto is_it = [&](const ObjectVersion& one) { return version_name(one.id) == name; };
    return !name.empty() && std::none_of(versions.begin(), versions.end(), is_it);
  };
  const ObjectVersion* next = nullptr;
  const ObjectVersion* shown = nullptr;
  for (const ObjectVersion& version : versions) {
    if (moment.includes(version.stamp, version.system)) {
      shown = &version;
      break;
    }
    if (time_in(version.system, keys::kParkedSince).value_or(Timestamp::max()) <=
        moment.time_for(version.system))
      return true;
    const bool came_later = term_in(version.system, keys::kJoinedIn) > moment.term &&
                            term_in(version.system) != moment.term;
    if (term_in(version.system) < moment.next_term && !came_later) {
      next = &version;
    } else if (is_missing(value_of(version.system, keys::kReplaces)) &&
               time_in(version.system, keys::kOpenSince) <= moment.time) {
      // The version does not count, but a checkpoint that it replaced may have.
      return true;
    }
  }
  if (next == nullptr) return false;
  const Timestamp time = moment.time_for(next->system);
  if (const std::string_view replaced = value_of(next->system, keys::kReplaces);
      !replaced.empty()) {
    if (shown != nullptr && version_name(shown->id) == replaced) return false;
    if (time_in(next->system, keys::kOpenSince).value_or(Timestamp()) <= time) return true;
  }
  return is_missing(value_of(next->system, keys::kParent));
}

}  // namespace xlfs
