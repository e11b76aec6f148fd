#include "fusefs/admin/snapshot_sizes.h"

#include <set>

#include "fusefs/admin/json_state.h"

namespace xlfs {
namespace {

constexpr std::string_view kSizesState = "snapshot-sizes";

// The bytes of `version` that `other`, which may be null, does not share.
uint64_t bytes_beyond(const ObjectVersion& version, const ObjectVersion* other) {
  const uint64_t own_bytes = version.patch ? version.patch->own_bytes : data_bytes_of(version);
  if (other == nullptr) return own_bytes;
  if (content_of(version) == content_of(*other)) return 0;
  // A later patch keeps the bytes that it builds on, and has overwritten about as many as it has.
  if (other->patch && other->stamp > version.stamp)
    return std::min(own_bytes, other->patch->own_bytes);
  if (version.patch) return own_bytes;
  std::set<PartId> shared{PartId()};
  for (const PartInfo& part : other->parts) shared.insert(part.id);
  uint64_t bytes = 0;
  for (const PartInfo& part : version.parts)
    bytes += shared.contains(part.id) ? 0 : part.size_bytes;
  return bytes;
}

}  // namespace

Result<uint64_t> SnapshotSizes::only_in(const HistoryView& view, const View& before,
                                        const View& after,
                                        const std::function<Result<void>()>& go_on) const {
  uint64_t bytes = 0;
  const auto count = [&](const Difference& difference) -> Result<void> {
    if (!difference.before) return {};
    const TreeState::Found earlier =
        before ? TreeState(store_, before)
                     .find(difference.old_path.empty() ? difference.path : difference.old_path)
               : std::optional<TreeState::Entry>();
    bytes += std::min(
        bytes_beyond(*difference.before, difference.after ? &*difference.after : nullptr),
        bytes_beyond(*difference.before, earlier && *earlier ? (*earlier)->get() : nullptr));
    return {};
  };
  XLFS_TRY(diff_.run("", view, after, count, go_on));
  return bytes;
}

Result<std::map<Uuid, uint64_t>> SnapshotSizes::measure(
    bool with_newest, const std::function<Result<void>()>& go_on) {
  const std::lock_guard lock(mutex_);
  std::vector<View> views{std::nullopt};
  for (const auto& snapshot : whole_snapshots(store_.snapshots()))
    views.emplace_back(HistoryView(snapshot));
  views.emplace_back();
  const auto id_of = [](const View& view) { return view ? view->moment().snapshot->id : Uuid(); };
  const Json known = XLFS_TRY(load_json_state(store_, kSizesState)).value("bytes", Json::object());
  Json kept = Json::object();
  std::map<Uuid, uint64_t> sizes;
  for (size_t i = 1; i + 1 < views.size() && (with_newest || views[i + 1]); ++i) {
    const std::string neighbours = concat(id_of(views[i - 1]).str(), ' ', id_of(views[i]).str(),
                                          ' ', id_of(views[i + 1]).str());
    const Json figure = known.value(neighbours, Json());
    const auto bytes = figure.is_number_unsigned()
                           ? figure.get<uint64_t>()
                           : only_in(*views[i], views[i - 1], views[i + 1], go_on);
    // A snapshot has been deleted meanwhile.
    if (bytes.is(ErrorCode::kStale)) continue;
    if (!bytes) return bytes.error();
    sizes[id_of(views[i])] = *bytes;
    if (views[i + 1]) kept[neighbours] = *bytes;
  }
  // The figures can be worked out again, so full drives do not fail the call.
  if (kept != known) std::ignore = save_json_state(store_, kSizesState, {{"bytes", kept}});
  return sizes;
}

}  // namespace xlfs
