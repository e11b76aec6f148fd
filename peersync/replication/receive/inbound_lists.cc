#include "peersync/replication/receive/inbound_lists.h"

#include <algorithm>

#include "peersync/replication/receive/arrival.h"
#include "peersync/replication/wire/field_codec.h"
#include "peersync/state/state_batch.h"

namespace xlfs {
namespace {

using namespace fields;

constexpr uint64_t kFormat = 1;
// Format 1 ends after the newest names.
constexpr uint64_t kListFormat = 2;
constexpr std::string_view kIndexName = "inbound";
constexpr size_t kNamesPerPage = 1024;
// While one key keeps failing, `delivered` stands still. Sifting then keeps the list bounded.
constexpr ptrdiff_t kUnsiftedPages = 8;
// A heartbeat that only moves the times is saved this often, since older times are still true.
constexpr auto kSaveTimesEvery = 1min;

std::string list_name(const Uuid& source) {
  return concat(kIndexName, '-', source.str());
}

std::string page_name(const Uuid& source, uint64_t slot) {
  return concat(list_name(source), '-', slot);
}

Error malformed() {
  return Error(ErrorCode::kCorrupt,
               "the list of what a peer owes is damaged, or of a newer format");
}

std::optional<BatchId> batch_of(const std::optional<Cut>& cut) {
  return cut ? std::optional(cut->batch) : std::nullopt;
}

Tally tally_after(BatchId delivered, std::span<const OwedChange> names) {
  Tally total;
  for (const OwedChange& name : names) {
    if (name.batch > delivered) total += tally_of(name.change);
  }
  return total;
}

}  // namespace

std::string InboundLists::encode(const InboundList& list) {
  Encoder out;
  out.number(kListFormat).bytes(list.name);
  put_all(out, list.last_heard, list.complete_until, list.watermark, list.through, list.delivered);
  out.number(list.pages.size());
  for (const Page& page : list.pages) {
    put(out.number(page.slot).flag(page.sifted), page.last);
  }
  wire::put_names(out, list.tail);
  if (list.watermark) put_gaps(out, list.watermark->exceptions);
  put_all(out, list.watermark_term, list.whole, list.whole_term, list.timeline.start);
  out.number(list.timeline.revision).flag(list.is_first_copy);
  out.number(list.term_ends.size());
  for (const auto& [term, end] : list.term_ends) put_all(out, term, end);
  return out.take();
}

Result<InboundLists::InboundList> InboundLists::decode(std::string_view bytes) {
  Decoder in(bytes);
  const uint64_t format = in.number();
  if (format == 0 || format > kListFormat) in.fail();
  InboundList list{in.string(),           take_optional_time(in), take_optional_time(in),
                   take_optional_cut(in), take_batch(in),         take_batch(in)};
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    Page& page = list.pages.emplace_back(Page{.slot = in.number(), .sifted = in.flag()});
    page.last = take_batch(in);
  }
  list.tail = wire::take_names(in);
  list.whole = list.watermark;
  if (format > 1) {
    if (list.watermark) list.watermark->exceptions = take_gaps(in);
    list.watermark_term = take_term(in);
    list.whole = take_optional_cut(in);
    list.whole_term = take_term(in);
    list.timeline = {in.time(), in.number()};
    list.is_first_copy = in.flag();
    for (size_t left = in.count(); left > 0 && in.ok(); --left)
      list.term_ends.insert({take_term(in), in.time()});
  }
  if (in.ok() && in.at_end()) return list;
  return malformed();
}

InboundLists::InboundLists(LocalStore& store, const Clock& clock, const Logger& logger)
    : store_(store), clock_(clock), logger_(logger) {
  const auto index = store_.load_state(kIndexName);
  if (!index) return;
  Decoder in(*index);
  if (in.number() != kFormat) in.fail();
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    const Uuid source = in.uuid();
    const auto bytes = store_.load_state(list_name(source));
    if (auto list = bytes ? decode(*bytes) : bytes.error()) {
      inbound_[source] = list.take();
    } else {
      logger_.warn("cannot read what ", source.str(), " owes: ", list.error().message);
    }
  }
}

void InboundLists::set_peers(std::span<const Peer> peers) {
  const std::lock_guard lock(mutex_);
  peer_names_.clear();
  for (const Peer& peer : peers) peer_names_[peer.id] = peer.name;
}

std::optional<InboundLists::InboundList> InboundLists::find(const Uuid& source) {
  const std::lock_guard lock(mutex_);
  const auto found = inbound_.find(source);
  return found == inbound_.end() ? std::nullopt : std::optional(found->second);
}

Result<void> InboundLists::save_index(const Uuid& source, bool listed) {
  std::set<Uuid> ids;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [id, list] : inbound_) ids.insert(id);
  }
  ids.insert(source);
  if (!listed) ids.erase(source);
  Encoder out;
  out.number(kFormat).number(ids.size());
  for (const Uuid& id : ids) put(out, id);
  return store_.save_state(kIndexName, out.str());
}

Result<void> InboundLists::write_page(const Uuid& source, const Page& page,
                                      std::span<const OwedChange> names) {
  Encoder out;
  put(out.number(kFormat), page.last);
  wire::put_names(out, names);
  return store_.save_state(page_name(source, page.slot), out.str());
}

Result<std::vector<OwedChange>> InboundLists::read_page(const Uuid& source, const Page& page) {
  const std::string bytes = XLFS_TRY(store_.load_state(page_name(source, page.slot)));
  Decoder in(bytes);
  if (in.number() != kFormat) in.fail();
  const BatchId last = take_batch(in);
  std::vector<OwedChange> names = wire::take_names(in);
  if (!in.ok() || !in.at_end()) return malformed();
  if (last != page.last) names.clear();
  return names;
}

// This only frees space, so it may fail: a slot is overwritten when it is next used.
void InboundLists::clear_pages(const Uuid& source, std::span<const Page> pages) {
  for (const Page& page : pages) static_cast<void>(write_page(source, {page.slot}, {}));
}

Result<void> InboundLists::sift_a_page(const Uuid& source, InboundList& list, BatchId tried) {
  const auto waits = [&](const Page& page) { return !page.sifted && page.last <= tried; };
  if (std::ranges::count_if(list.pages, waits) < kUnsiftedPages) return {};
  Page& page = *std::ranges::find_if(list.pages, waits);
  std::vector<OwedChange> kept;
  HistoryCache histories(store_);
  for (OwedChange& name : XLFS_TRY(read_page(source, page))) {
    // Removals stay, since one may be the only sign that an earlier change will never be sent.
    const bool removes = name.change.kind == Change::Kind::kVersionRemoved ||
                         name.change.kind == Change::Kind::kBucketRemoved;
    if (removes || !XLFS_TRY(has_arrived(store_, histories, name))) {
      kept.push_back(std::move(name));
    }
  }
  XLFS_TRY(write_page(source, page, kept));
  page.sifted = true;
  page.tally = tally_after({}, kept);
  if (kept.empty()) page.last = {};
  return {};
}

// A sender that a new term has replaced keeps the watermark that it had then. And while this site
// is rewinding, its tree does not match the sender's cut, even if all of that cut has arrived.
bool InboundLists::take_watermark(InboundList& list, const wire::Notice& notice,
                                  const SiteStanding& own) {
  if (!notice.watermark || notice.standing.writes_in < own.term || own.is_rewinding) return false;
  const bool is_news = batch_of(notice.watermark) != batch_of(list.watermark) ||
                       notice.watermark->exceptions != list.watermark->exceptions ||
                       notice.standing.writes_in != list.watermark_term;
  if (list.whole && list.whole_term < notice.standing.writes_in)
    list.term_ends[list.whole_term] = list.whole->at;
  list.watermark = notice.watermark;
  list.watermark_term = notice.standing.writes_in;
  if (notice.watermark->exceptions.empty()) {
    list.whole = list.watermark;
    list.whole_term = list.watermark_term;
  }
  return is_news;
}

Result<wire::NoticeReply> InboundLists::take(wire::Notice notice, const SiteStanding& own) {
  const std::lock_guard writing(write_mutex_);
  const Uuid& source = notice.sender;
  std::optional<InboundList> found = find(source);
  const bool is_new = !found;
  InboundList list = std::move(found).value_or(InboundList());
  {
    const std::lock_guard lock(mutex_);
    const auto peer = peer_names_.find(source);
    if (peer == peer_names_.end() || notice.receiver != store_.deployment_id()) {
      return Error(ErrorCode::kAccessDenied, "the sender is not a peer of this site");
    }
    list.name = peer->second;
  }

  bool must_save = is_new || steady_now() - list.saved_at >= kSaveTimesEvery;
  list.last_heard = clock_.now();
  if (notice.after == list.through) {
    must_save = must_save || !notice.names.empty() || notice.through != list.through ||
                (notice.complete_until && !list.complete_until);
    list.through = notice.through;
    std::move(notice.names.begin(), notice.names.end(), std::back_inserter(list.tail));
    if (notice.complete_until) list.complete_until = notice.complete_until;
  }
  if (notice.has_gaps && std::exchange(list.complete_until, std::nullopt)) must_save = true;
  must_save = take_watermark(list, notice, own) || must_save;
  must_save =
      std::exchange(list.is_first_copy, notice.is_first_copy) != notice.is_first_copy || must_save;
  list.parked_count = notice.parked_count;
  list.parked_cause = printable(notice.parked_cause);
  StateBatch saved(store_, clock_);
  if (notice.proposal) saved.hurry();
  if (notice.timeline) {
    saved.add(notice.timeline->record(source, clock_.now()));
    list.timeline = {notice.timeline->start(), notice.timeline->revision()};
    must_save = true;
  }
  list.delivered = notice.delivered;
  XLFS_TRY(sift_a_page(source, list, notice.tried));
  const auto is_done = [&](const OwedChange& name) { return name.batch <= notice.delivered; };
  must_save = std::erase_if(list.tail, is_done) > 0 || must_save;
  if (list.tail.size() >= kNamesPerPage) {
    // Pick a slot that the saved list does not use, so that a crash leaves the saved list whole.
    std::set<uint64_t> used;
    for (const Page& page : list.pages) used.insert(page.slot);
    Page page{.last = list.tail.back().batch, .tally = tally_after({}, list.tail)};
    while (used.contains(page.slot)) ++page.slot;
    XLFS_TRY(write_page(source, page, std::exchange(list.tail, {})));
    list.pages.push_back(page);
  }
  const auto done =
      std::stable_partition(list.pages.begin(), list.pages.end(),
                            [&](const Page& page) { return page.last > notice.delivered; });
  const std::vector<Page> dropped(done, list.pages.end());
  list.pages.erase(done, list.pages.end());

  if (must_save || !dropped.empty()) {
    saved.save(list_name(source), encode(list));
    XLFS_TRY(saved.commit());
    list.saved_at = steady_now();
  }
  if (is_new) XLFS_TRY(save_index(source, true));
  wire::NoticeReply reply{.through = list.through,
                          .watermark = list.watermark,
                          .timeline = list.timeline,
                          .standing = own};
  // A replaced sender's cuts no longer count. Acknowledge them, so that it does not wait.
  if (notice.standing.writes_in < own.term && notice.watermark) reply.watermark = notice.watermark;
  {
    const std::lock_guard lock(mutex_);
    inbound_[source] = std::move(list);
  }
  clear_pages(source, dropped);
  reply.now = clock_.now();
  return reply;
}

void InboundLists::save() {
  const std::lock_guard writing(write_mutex_);
  for (const InboundSource& source : sources()) {
    const auto list = source.is_peer ? find(source.id) : std::nullopt;
    if (!list) continue;
    if (const auto saved = store_.save_state(list_name(source.id), encode(*list)); !saved) {
      logger_.debug("cannot save a peer's last heartbeat: ", saved.error().message);
    }
  }
}

std::vector<InboundSource> InboundLists::sources() {
  const std::lock_guard lock(mutex_);
  std::map<Uuid, InboundSource> by_id;
  for (const auto& [id, list] : inbound_) {
    InboundSource& source = by_id[id];
    source = {id, list.name, false, list.last_heard, list.complete_until};
    if (const auto& cut = list.watermark)
      source.watermark = {id, cut->batch, cut->at, list.watermark_term, cut->exceptions};
    if (const auto& cut = list.whole)
      source.last_whole = {id, cut->batch, cut->at, list.whole_term};
    source.term_ends = list.term_ends;
    source.is_first_copy = list.is_first_copy;
    source.parked_count = list.parked_count;
    source.parked_cause = list.parked_cause;
  }
  for (const auto& [id, name] : peer_names_) {
    InboundSource& source = by_id[id];
    source.id = id;
    source.name = name;
    source.is_peer = true;
  }
  std::vector<InboundSource> all;
  for (auto& [id, source] : by_id) all.push_back(std::move(source));
  std::ranges::stable_sort(all, {}, &InboundSource::name);
  return all;
}

Result<void> InboundLists::list(const Uuid& source, const OwedVisitor& visit) {
  const std::optional<InboundList> list = find(source);
  if (!list) return {};
  const auto each = [&](const std::function<Result<bool>(const OwedChange&)>& see) -> Result<void> {
    for (size_t i = 0; i <= list->pages.size(); ++i) {
      const std::vector<OwedChange> names =
          i < list->pages.size() ? XLFS_TRY(read_page(source, list->pages[i])) : list->tail;
      for (const OwedChange& name : names) {
        if (name.batch > list->delivered && !XLFS_TRY(see(name))) return {};
      }
    }
    return {};
  };
  Supersessions later;
  XLFS_TRY(each([&](const OwedChange& name) -> Result<bool> {
    later.note(name);
    return true;
  }));
  HistoryCache histories(store_);
  return each([&](const OwedChange& name) -> Result<bool> {
    if (later.is_superseded(name) || XLFS_TRY(has_arrived(store_, histories, name))) return true;
    return visit(name);
  });
}

Result<Tally> InboundLists::count(const Uuid& source) {
  const std::optional<InboundList> list = find(source);
  if (!list) return Tally();
  Tally total = tally_after(list->delivered, list->tail);
  for (size_t i = 0; i < list->pages.size(); ++i) {
    const Page& page = list->pages[i];
    // Only the first page can have been delivered in part.
    if (i > 0 && page.tally) {
      total += *page.tally;
      continue;
    }
    const Tally tally = tally_after(list->delivered, XLFS_TRY(read_page(source, page)));
    total += tally;
    const std::lock_guard lock(mutex_);
    const auto current = inbound_.find(source);
    if (i == 0 || current == inbound_.end() || i >= current->second.pages.size()) continue;
    Page& same = current->second.pages[i];
    if (same.last == page.last && !same.tally) same.tally = tally;
  }
  return total;
}

Result<void> InboundLists::forget(const Uuid& source) {
  const std::lock_guard writing(write_mutex_);
  const std::optional<InboundList> list = find(source);
  if (!list) return Error(ErrorCode::kNotFound, "nothing is known of that site");
  std::unique_lock lock(mutex_);
  if (peer_names_.contains(source)) {
    return Error(ErrorCode::kBusy, list->name, " is still a peer; remove it first");
  }
  lock.unlock();
  XLFS_TRY(save_index(source, false));
  clear_pages(source, list->pages);
  lock.lock();
  inbound_.erase(source);
  return {};
}

}  // namespace xlfs
