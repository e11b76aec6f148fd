#include "fusefs/tree/history_reader.h"

#include <algorithm>

#include "engine/past/shadows.h"

namespace xlfs {

Result<HistoryReader> HistoryReader::open(StoreHistory& store, const HistoryView& view,
                                          std::string_view bucket) {
  return HistoryReader(store, view, bucket, XLFS_TRY(view.gaps_in(store, bucket)));
}

Result<void> HistoryReader::check_known(std::string_view key) const {
  if (std::ranges::none_of(gaps_, [key](const Gap& gap) { return gap.covers(key); })) return {};
  return view_.missing(concat(bucket_, '/', key));
}

Result<bool> HistoryReader::is_all_in_real_keys() const {
  const auto& snapshot = view_.moment().snapshot;
  return snapshot && !XLFS_TRY(still_whole(store_, *snapshot))->is_detached;
}

Result<std::vector<std::string>> HistoryReader::child_names(std::string_view prefix) const {
  XLFS_TRY(check_known(prefix));
  std::vector<std::string> names = XLFS_TRY(store_.child_names(bucket_, prefix));
  if (!XLFS_TRY(is_all_in_real_keys())) {
    for (const std::string_view shadow : kShadowPrefixes) {
      for (std::string& name : XLFS_TRY(store_.child_names(bucket_, concat(shadow, prefix))))
        names.push_back(std::move(name));
    }
  }
  for (const Gap& gap : gaps_) {
    if (!gap.path.starts_with(prefix)) continue;
    const std::string_view rest = std::string_view(gap.path).substr(prefix.size());
    names.emplace_back(rest.substr(0, rest.find('/')));
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

Result<bool> HistoryReader::has_entry(const std::string& prefix, bool has_real_entry) const {
  if (std::ranges::any_of(gaps_, [&](const Gap& gap) { return gap.path.starts_with(prefix); }))
    return true;
  for (const std::string_view shadow :
       {std::string_view(), keys::kStrandedPrefix, keys::kKeptPrefix}) {
    if (shadow.empty() && !has_real_entry) continue;
    for (const std::string& name : XLFS_TRY(store_.child_names(bucket_, concat(shadow, prefix)))) {
      // An entry that cannot be read counts as present. Its error is reported when it is looked up.
      const Result<Child> below = child(prefix, name);
      if (!below || below->object || below->is_directory) return true;
    }
  }
  return false;
}

Result<Child> HistoryReader::child(std::string_view prefix, std::string_view name) const {
  const Moment& moment = view_.moment();
  const std::string key = concat(prefix, name);
  XLFS_TRY(check_known(key));
  XLFS_TRY(check_known(key + '/'));
  Child child = XLFS_TRY(store_.child(bucket_, prefix, name, moment));
  if ((child.object || child.marker) && XLFS_TRY(is_all_in_real_keys())) return child;

  const auto versions = versions_with_shadows(store_, bucket_, key, &moment);
  if (versions.is(ErrorCode::kInvalidName, ErrorCode::kNameTooLong)) return child;
  if (!versions) return versions.error();
  if (view_.is_missing_from(*versions)) return view_.missing(concat(bucket_, '/', key));
  const ObjectVersion* const file = version_at(*versions, moment);
  child.object = file != nullptr && !file->delete_marker ? std::optional(*file) : std::nullopt;

  const auto states = versions_with_shadows(store_, bucket_, key + '/', &moment);
  if (states.is(ErrorCode::kInvalidName, ErrorCode::kNameTooLong)) return child;
  if (!states) return states.error();
  const ObjectVersion* const state = version_at(*states, moment);
  if (state != nullptr && !state->delete_marker)
    return Child{std::move(child.object), true, *state};
  // The delete marker of a real key may be in its shadow.
  child.is_directory = XLFS_TRY(has_entry(key + '/', child.is_directory));
  return child;
}

}  // namespace xlfs
