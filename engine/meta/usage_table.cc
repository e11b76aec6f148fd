#include "engine/meta/usage_table.h"

#include <set>

#include "engine/api/metadata_keys.h"
#include "engine/meta/version_view.h"

namespace xlfs {
namespace {

uint32_t owner_in(const StoredVersion& version, std::string_view key) {
  return parse_integer<uint32_t>(value_of(version.user, key)).value_or(kNoOwner);
}

uint64_t written_after(const StoredVersion& version) {
  return parse_integer<uint64_t>(value_of(version.system, keys::kWrittenAfter)).value_or(0);
}

template <typename Map>
void add_to(Map& map, const typename Map::key_type& key, const typename Map::mapped_type& more,
            int sign = 1) {
  const auto entry = map.try_emplace(key).first;
  entry->second.add(more, sign);
  if (entry->second == typename Map::mapped_type()) map.erase(entry);
}

// Goes through a key's entries from the newest, and says which bytes each adds to those before.
class SharedBytesFilter {
 public:
  uint64_t own_bytes_of(const StoredVersion& version, bool is_current) {
    uint64_t bytes = 0;
    if (version.delete_marker) {
      parts_.clear();
      is_counted_ = false;
    } else if (const auto patch = patch_entry_of(version); patch && is_current) {
      bytes = patch->data_bytes;
      is_counted_ = true;
    } else {
      std::set<PartId> parts;
      for (const PartInfo& part : own_parts_of(version)) {
        if (!part.id.is_nil() && !parts_.contains(part.id)) bytes += part.size_bytes;
        parts.insert(part.id);
      }
      if (!patch) {
        parts_ = std::move(parts);
        if (std::exchange(is_counted_, false)) bytes = 0;
      }
    }
    if (version.system.contains(keys::kMovedTo)) is_counted_ = true;
    return version.system.contains(keys::kExtraName) ? 0 : bytes;
  }

  // Says that the next entry that is no patch is counted elsewhere.
  void skip_base() { is_counted_ = true; }

 private:
  // The parts of the last entry that was no patch.
  std::set<PartId> parts_;
  // The next such entry is the base of the current version, or its bytes have moved to another key.
  bool is_counted_ = false;
};

}  // namespace

bool ends_counting(const StoredVersion& version) {
  return is_visible(version) && !is_patch(version);
}

UsageTable UsageTable::of(std::string_view bucket, std::string_view key,
                          std::span<const StoredVersion> versions) {
  UsageTable table;
  // A shadow's versions count as history of the key that it belongs to. See past/shadows.h.
  const std::string_view shadow_prefix =
      key.starts_with(keys::kKeptPrefix) ? keys::kKeptPrefix : keys::kStrandedPrefix;
  const bool is_shadow = key.starts_with(shadow_prefix);
  if (is_shadow) key.remove_prefix(shadow_prefix.size());
  if (versions.empty() || key.empty() || bucket == keys::kSystemBucket ||
      key.starts_with(keys::kRecordPrefix))
    return table;
  const std::string directory = concat(bucket, '/', directory_above(key));

  BucketUsage totals;
  SharedBytesFilter filter;
  // A kept checkpoint shares most of its parts with the file that it was made of.
  if (is_shadow && versions.front().system.contains(keys::kCheckpoint)) filter.skip_base();
  const StoredVersion* newer = nullptr;
  for (const StoredVersion& version : versions) {
    if (!is_visible(version)) continue;
    const bool is_current = newer == nullptr && !is_shadow && !version.delete_marker;
    UsageRow row{directory, owner_in(version, keys::kUid), owner_in(version, keys::kGid)};
    if (key.ends_with('/')) {
      if (is_current) table.rows[std::move(row)].directories = 1;
      return table;
    }
    const uint64_t size_bytes = version.delete_marker ? 0 : plain_size_of(version);
    totals.add({is_current ? 1U : 0U, is_current ? size_bytes : 0, version.delete_marker ? 0U : 1U,
                size_bytes, version.delete_marker ? 1U : 0U});
    const auto bytes = static_cast<int64_t>(filter.own_bytes_of(version, is_current));
    if (newer != nullptr && written_after(*newer) > written_after(version)) {
      row.written_after = written_after(version);
      row.replaced_after = written_after(*newer);
    }
    newer = &version;
    add_to(table.rows, row,
           is_current ? UsageAmount{.files = version.system.contains(keys::kExtraName) ? 0 : 1,
                                    .bytes = bytes}
                      : UsageAmount{.history_bytes = bytes});
  }
  if (!is_shadow) add_to(table.buckets, std::string(bucket), totals);
  return table;
}

void UsageTable::add(const UsageTable& other, int sign) {
  for (const auto& [name, totals] : other.buckets) add_to(buckets, name, totals, sign);
  for (const auto& [row, amount] : other.rows) add_to(rows, row, amount, sign);
}

void UsageTable::encode(Encoder& out) const {
  out.number(buckets.size());
  for (const auto& [name, totals] : buckets) {
    out.bytes(name);
    for (const uint64_t number : {totals.objects, totals.current_bytes, totals.versions,
                                  totals.total_bytes, totals.delete_markers})
      out.signed_number(static_cast<int64_t>(number));
  }
  out.number(rows.size());
  std::string_view last;
  for (const auto& [row, amount] : rows) {
    const size_t shared = std::ranges::mismatch(last, row.directory).in1 - last.begin();
    last = row.directory;
    out.number(shared).bytes(last.substr(shared)).number(row.uid).number(row.gid);
    out.number(row.written_after).number(row.replaced_after);
    for (const int64_t number :
         {amount.files, amount.directories, amount.bytes, amount.history_bytes})
      out.signed_number(number);
  }
}

UsageTable UsageTable::decode(Decoder& in) {
  UsageTable table;
  const auto total = [&in] { return static_cast<uint64_t>(in.signed_number()); };
  const auto owner = [&in] { return static_cast<uint32_t>(in.up_to(UINT32_MAX)); };
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    BucketUsage& totals = table.buckets[in.string()];
    totals = {total(), total(), total(), total(), total()};
  }
  std::string directory;
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    directory.resize(in.up_to(directory.size()));
    directory += in.bytes();
    UsageRow row{directory, owner(), owner(), in.number(), in.number()};
    table.rows.emplace_hint(table.rows.end(), std::move(row),
                            UsageAmount{in.signed_number(), in.signed_number(), in.signed_number(),
                                        in.signed_number()});
  }
  return table;
}

}  // namespace xlfs
