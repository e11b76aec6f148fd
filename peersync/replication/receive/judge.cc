#include "peersync/replication/receive/judge.h"

#include "engine/base/digest.h"
#include "engine/meta/marker_history.h"
#include "engine/meta/replication_marks.h"
#include "engine/past/shadows.h"

namespace xlfs {
namespace {

using Ruling = wire::Answer::Kind;

// Compares what a user would miss of a directory: that it exists, and who may use it.
bool has_same_access(const wire::Entry& entry, const ObjectVersion* own) {
  const bool exists_here = own != nullptr && !own->delete_marker;
  if (!exists_here || entry.kind != wire::Entry::Kind::kVersion)
    return exists_here == (entry.kind == wire::Entry::Kind::kVersion);
  for (const std::string_view key : {keys::kMode, keys::kUid, keys::kGid}) {
    if (value_of(entry.user, key) != value_of(own->user, key)) return false;
  }
  return value_of(entry.system, keys::kXattrs) == value_of(own->system, keys::kXattrs);
}

// Whether a directory's state is the offered one, or a later one.
bool includes_state(const ObjectVersion& own, const wire::Entry& entry) {
  return std::pair(term_in(own.system), own.stamp) >=
             std::pair(term_in(entry.system), entry.stamp) &&
         (own.delete_marker ||
          time_in(own.system, kAttributesStampKey) >= time_in(entry.system, kAttributesStampKey));
}

}  // namespace

bool is_of_older_term(const wire::Entry& entry, TermId term) {
  if (is_shadow(entry.key)) return false;
  if (entry.kind == wire::Entry::Kind::kRemoval)
    return term_in(entry.system, keys::kRemovedInTerm) < term;
  return entry.system.contains(keys::kOrigin) && term_in(entry.system) < term;
}

Judge::Judge(LocalStore& store, InboundLists& inbound, const Clock& clock, TermId term)
    : store_(store), now_(clock.now()), term_(term) {
  for (const InboundSource& source : inbound.sources()) {
    if (source.last_whole) accepted_[source.id] = source.last_whole->batch;
  }
  accepted_[store.deployment_id()] = kNoBatch;
}

bool Judge::had_arrived(const wire::Entry& entry) const {
  const auto accepted =
      accepted_.find(Uuid::parse(value_of(entry.system, keys::kOrigin)).value_or(Uuid()));
  const auto made_in = parse_integer<uint64_t>(value_of(entry.system, keys::kBatch));
  return accepted != accepted_.end() && made_in && BatchId{*made_in} <= accepted->second;
}

Result<Ruling> Judge::judge(const wire::Entry& entry, std::span<const ObjectVersion> held,
                            std::vector<Operation>& corrections) {
  const auto current =
      std::ranges::find_if_not(held, [](const auto& one) { return marks::is_hidden(one); });
  const ObjectVersion* const own = current == held.end() ? nullptr : &*current;
  if (entry.kind == wire::Entry::Kind::kRemoval) {
    if (own != nullptr && own->id == entry.id) {
      corrections.emplace_back(UpdateVersion{
          .bucket = entry.bucket, .key = entry.key, .id = entry.id, .tell_peers = true});
    }
    return Ruling::kStored;
  }
  return entry.key.ends_with('/') ? judge_directory(entry, own, corrections)
                                  : judge_version(entry, held);
}

Result<Ruling> Judge::judge_version(const wire::Entry& entry, std::span<const ObjectVersion> held) {
  const auto origin = Uuid::parse(value_of(entry.system, keys::kOrigin));
  bool is_superseded = false;
  for (const ObjectVersion& version : held) {
    const bool is_hidden = marks::is_hidden(version);
    // A removal of this term is on its way to every site anyway.
    if (version.id == entry.id)
      return is_hidden && term_in(version.system, keys::kRemovedInTerm) < term_ ? Ruling::kGone
                                                                                : Ruling::kStored;
    is_superseded = is_superseded ||
                    (!is_hidden && term_in(version.system) == term_in(entry.system) &&
                     version.stamp > entry.stamp && batch_at(origin.value_or(Uuid()), version));
  }
  const auto stranded =
      store_.stat(entry.bucket, concat(keys::kStrandedPrefix, entry.key), entry.id);
  if (stranded) return Ruling::kStranded;
  if (!stranded.is(ErrorCode::kNotFound, ErrorCode::kNoSuchVersion)) return stranded.error();
  if (is_superseded) return Ruling::kStored;
  return had_arrived(entry) ? Ruling::kGone : Ruling::kStranded;
}

// The state is compared with this site's as it was when the state's own term ended.
Result<Ruling> Judge::judge_state(const wire::Entry& entry) {
  const std::vector<ObjectVersion> states = XLFS_TRY(store_.versions(entry.bucket, entry.key));
  const ObjectVersion* last = nullptr;
  for (const ObjectVersion& state : states) {
    if (term_in(state.system) > term_in(entry.system)) continue;
    if (!is_stranded_state(state)) {
      last = &state;
      break;
    }
    if (state.stamp == entry.stamp) return Ruling::kStranded;
  }
  const bool was_here =
      (last != nullptr && includes_state(*last, entry)) || has_same_access(entry, last);
  return was_here || had_arrived(entry) ? Ruling::kStored : Ruling::kStranded;
}

// A directory has one state, not versions. On every site, a state of this term beats any older one.
Result<Ruling> Judge::judge_directory(const wire::Entry& entry, const ObjectVersion* own,
                                      std::vector<Operation>& corrections) {
  const std::string_view path = std::string_view(entry.key).substr(0, entry.key.size() - 1);
  const size_t name_at = path.rfind('/') + 1;
  const bool is_live = own != nullptr && !own->delete_marker;
  // The keys below the directory may keep it in being. It then shows its marker's last live state,
  // which need not be the same on the other site.
  const Child shown =
      is_live || entry.key == keys::kBucketMarker
          ? Child{.is_directory = true, .marker = is_live ? std::optional(*own) : std::nullopt}
          : XLFS_TRY(store_.child(entry.bucket, path.substr(0, name_at), path.substr(name_at)));
  const bool has_it = own != nullptr && term_in(own->system) < term_ && includes_state(*own, entry);
  const Ruling ruling = XLFS_TRY(judge_state(entry));
  if (has_it && is_live == shown.is_directory) return ruling;
  if (own != nullptr && term_in(own->system) >= term_) {
    // The other site may have stored its journal over this state after receiving it.
    corrections.emplace_back(
        UpdateVersion{.bucket = entry.bucket, .key = entry.key, .id = own->id, .tell_peers = true});
    return ruling;
  }

  const auto is_unchanged = [stamp = own != nullptr ? own->stamp : Timestamp()](
                                const ObjectVersion* now) -> Result<void> {
    if ((now != nullptr ? now->stamp : Timestamp()) == stamp) return {};
    return Error(ErrorCode::kBusy, "the directory has just changed");
  };
  PutVersion put{
      .bucket = entry.bucket, .key = entry.key, .written_at = now_, .precondition = is_unchanged};
  if (shown.is_directory && shown.marker) {
    put.user = shown.marker->user;
    for (const std::string_view key : {keys::kInode, keys::kXattrs, keys::kName}) {
      copy_value(shown.marker->system, put.system, key);
    }
  }
  set_term(put.system, keys::kTerm, term_);
  if (shown.is_directory) {
    put.user.emplace(keys::kEtag, to_hex(md5("")));
    corrections.emplace_back(std::move(put));
  } else {
    corrections.emplace_back(
        DeleteKey{entry.bucket, entry.key, now_, put.system, {}, is_unchanged});
  }
  return ruling;
}

}  // namespace xlfs
