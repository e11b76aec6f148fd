#include "engine/heal/meta_remains.h"

#include <algorithm>

#include "engine/base/little_endian.h"
#include "engine/meta/version_view.h"
#include "engine/meta/xl_format.h"

namespace xlfs {
namespace {

using xl_format::kChecksumBytes;
using xl_format::kPrefixBytes;

// The digits of the checksum, which differ from drive to drive.
constexpr size_t kChecksumDigits = kChecksumBytes - 1;

// A byte on which the copies have no majority, such as the drive's shard number, stays as it is.
void take_majority(std::string& own, std::span<const std::string> files, size_t first, size_t end) {
  const auto voters = std::ranges::count_if(files, [](const auto& file) { return !file.empty(); });
  for (size_t at = first; at < std::min(end, own.size()); ++at) {
    const auto has_it = [at](const std::string& file) { return at < file.size(); };
    for (const std::string& candidate : files) {
      if (!has_it(candidate)) continue;
      const auto votes = std::ranges::count_if(
          files, [&](const auto& file) { return has_it(file) && file[at] == candidate[at]; });
      if (2 * votes <= voters) continue;
      own[at] = candidate[at];
      break;
    }
  }
}

Result<XlMeta> parse_unchecked(std::string file) {
  const uint64_t end = XlMeta::size_without_data(file);
  if (end != 0 && end <= file.size()) {
    const uint64_t sum = XXH64(file.data() + kPrefixBytes, end - kPrefixBytes - kChecksumBytes, 0);
    file[end - kChecksumBytes] = xl_format::kUint32;
    store_little_endian(file.data() + end - kChecksumDigits,
                        __builtin_bswap32(static_cast<uint32_t>(sum)), kChecksumDigits);
  }
  return XlMeta::parse(std::move(file));
}

}  // namespace

MetaCopies mend_by_majority(std::span<const std::string> files) {
  MetaCopies copies(files.size(), MetaCopy{MetaCopy::State::kDamaged});
  for (size_t position = 0; position < files.size(); ++position) {
    auto meta = XlMeta::parse(files[position]);
    if (!meta) {
      std::string own = files[position];
      take_majority(own, files, 0, kPrefixBytes);
      if (const uint64_t end = XlMeta::size_without_data(own); end != 0)
        take_majority(own, files, kPrefixBytes, end - kChecksumDigits);
      meta = XlMeta::parse(std::move(own));
    }
    if (meta) copies[position] = {MetaCopy::State::kValid, meta.take()};
  }
  return copies;
}

std::vector<XlMeta::Header> newest_entries_in(std::span<const std::string> files) {
  std::vector<XlMeta::Header> newest;
  for (const std::string& file : files) {
    const auto meta = parse_unchecked(file);
    for (size_t i = 0; meta && i < meta->size(); ++i) {
      if (const auto entry = meta->version(i); entry && !is_visible(*entry)) continue;
      newest.push_back(meta->header(i));
      break;
    }
  }
  return newest;
}

}  // namespace xlfs
