#include "peersync/replication/receive/inbound_lists.h"

#include <algorithm>

#include "engine/base/text.h"
#include "peersync/replication/receive/arrival.h"
#include "peersync/replication/wire/field_codec.h"
#include "peersync/state/state_batch.h"

namespace xlfs {
namespace {

using namespace fields;
using std::chrono::steady_clock;

constexpr uint64_t kFormat = 1;
// Format 1 ends after the newest names.
constexpr uint64_t kLedgerFormat = 2;
constexpr std::string_view kIndexName = "inbound";
constexpr size_t kNamesPerPage = 1024;
// While one key keeps failing, `delivered` stands still. Sifting then bounds the ledger.
constexpr ptrdiff_t kUnsiftedPages = 8;
// A heartbeat that only moves the times is saved this often. Older times are still true.
constexpr auto kSaveTimesEvery = std::chrono::minutes(1);

std::string ledger_name(const Uuid& source) {
  return concat(kIndexName, '-', source.str());
}

std::string page_name(const Uuid& source, uint64_t slot) {
  return concat(ledger_name(source), '-', slot);
}

Error malformed() {
  return {ErrorCode::kCorrupt, "the list of what a peer owes is damaged, or of a newer format"};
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

std::string Ledgers::encode(const Ledger& ledger) {
  Encoder out;
  out.number(kLedgerFormat).bytes(ledger.name);
  put_all(out, ledger.last_heard, ledger.complete_until, ledger.watermark, ledger.through,
          ledger.delivered);
  out.number(ledger.pages.size());
  for (const Page& page : ledger.pages) {
    put(out.number(page.slot).flag(page.sifted), page.last);
  }
  wire::put_names(out, ledger.tail);
  if (ledger.watermark) put_gaps(out, ledger.watermark->exceptions);
  put_all(out, ledger.watermark_term, ledger.whole, ledger.whole_term, ledger.timeline.start);
  out.number(ledger.timeline.revision).flag(ledger.is_first_copy);
  out.number(ledger.term_ends.size());
  for (const auto& [term, end] : ledger.term_ends) put_all(out, term, end);
  return out.take();
}

Result<Ledgers::Ledger> Ledgers::decode(std::string_view bytes) {
  Decoder in(bytes);
  const uint64_t format = in.number();
  if (format == 0 || format > kLedgerFormat) in.fail();
  Ledger ledger{in.string(),           take_optional_time(in), take_optional_time(in),
                take_optional_cut(in), take_batch(in),         take_batch(in)};
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    Page& page = ledger.pages.emplace_back(Page{.slot = in.number(), .sifted = in.flag()});
    page.last = take_batch(in);
  }
  ledger.tail = wire::take_names(in);
  ledger.whole = ledger.watermark;
  if (format > 1) {
    if (ledger.watermark) ledger.watermark->exceptions = take_gaps(in);
    ledger.watermark_term = take_term(in);
    ledger.whole = take_optional_cut(in);
    ledger.whole_term = take_term(in);
    ledger.timeline = {take_time(in), in.number()};
    ledger.is_first_copy = in.flag();
    for (size_t left = in.count(); left > 0 && in.ok(); --left)
      ledger.term_ends.insert({take_term(in), take_time(in)});
  }
  if (in.ok() && in.at_end()) return ledger;
  return malformed();
}

Ledgers::Ledgers(LocalStore& store, const Clock& clock, const Logger& logger)
    : store_(store), clock_(clock), logger_(logger) {
  const auto index = store_.load_state(kIndexName);
  if (!index) return;
  Decoder in(*index);
  if (in.number() != kFormat) in.fail();
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    const Uuid source = take_id(in);
    const auto bytes = store_.load_state(ledger_name(source));
    if (auto ledger = bytes ? decode(*bytes) : bytes.error()) {
      ledgers_[source] = ledger.take();
    } else {
      logger_.warn(concat("cannot read what ", source.str(), " owes: ", ledger.error().message));
    }
  }
}

void Ledgers::set_peers(std::span<const Peer> peers) {
  const std::lock_guard lock(mutex_);
  peer_names_.clear();
  for (const Peer& peer : peers) peer_names_[peer.id] = peer.name;
}

std::optional<Ledgers::Ledger> Ledgers::find(const Uuid& source) {
  const std::lock_guard lock(mutex_);
  const auto found = ledgers_.find(source);
  return found == ledgers_.end() ? std::nullopt : std::optional(found->second);
}

Result<void> Ledgers::save_index(const Uuid& source, bool listed) {
  std::set<Uuid> ids;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [id, ledger] : ledgers_) ids.insert(id);
  }
  ids.insert(source);
  if (!listed) ids.erase(source);
  Encoder out;
  out.number(kFormat).number(ids.size());
  for (const Uuid& id : ids) put(out, id);
  return store_.save_state(kIndexName, out.str());
}

Result<void> Ledgers::write_page(const Uuid& source, const Page& page,
                                 std::span<const OwedChange> names) {
  Encoder out;
  put(out.number(kFormat), page.last);
  wire::put_names(out, names);
  return store_.save_state(page_name(source, page.slot), out.str());
}

Result<std::vector<OwedChange>> Ledgers::read_page(const Uuid& source, const Page& page) {
  const std::string bytes = XLFS_TRY(store_.load_state(page_name(source, page.slot)));
  Decoder in(bytes);
  if (in.number() != kFormat) in.fail();
  const BatchId last = take_batch(in);
  std::vector<OwedChange> names = wire::take_names(in);
  if (!in.ok() || !in.at_end()) return malformed();
  if (last != page.last) names.clear();
  return names;
}

// Only frees space: a slot that keeps its names is overwritten when it is next used.
void Ledgers::clear_pages(const Uuid& source, std::span<const Page> pages) {
  for (const Page& page : pages) static_cast<void>(write_page(source, {page.slot}, {}));
}

Result<void> Ledgers::sift_a_page(const Uuid& source, Ledger& ledger, BatchId tried) {
  const auto waits = [&](const Page& page) { return !page.sifted && page.last <= tried; };
  if (std::count_if(ledger.pages.begin(), ledger.pages.end(), waits) < kUnsiftedPages) return {};
  Page& page = *std::find_if(ledger.pages.begin(), ledger.pages.end(), waits);
  std::vector<OwedChange> kept;
  HistoryCache histories(store_);
  for (OwedChange& name : XLFS_TRY(read_page(source, page))) {
    // A removal may be all that says that an earlier name will never be sent.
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

// A site that a new term has left behind keeps the cut that the term accepted from it. And while
// this site is rewinding, what it holds is not the sender's cut, even when all of that has arrived.
bool Ledgers::take_watermark(Ledger& ledger, const wire::Notice& notice, const SiteStanding& own) {
  if (!notice.watermark || notice.standing.writes_in < own.term || own.is_rewinding) return false;
  const bool is_news = batch_of(notice.watermark) != batch_of(ledger.watermark) ||
                       notice.watermark->exceptions != ledger.watermark->exceptions ||
                       notice.standing.writes_in != ledger.watermark_term;
  if (ledger.whole && ledger.whole_term < notice.standing.writes_in)
    ledger.term_ends[ledger.whole_term] = ledger.whole->at;
  ledger.watermark = notice.watermark;
  ledger.watermark_term = notice.standing.writes_in;
  if (notice.watermark->exceptions.empty()) {
    ledger.whole = ledger.watermark;
    ledger.whole_term = ledger.watermark_term;
  }
  return is_news;
}

Result<wire::NoticeReply> Ledgers::take(wire::Notice notice, const SiteStanding& own) {
  const std::lock_guard writing(write_mutex_);
  const Uuid& source = notice.sender;
  std::optional<Ledger> found = find(source);
  const bool is_new = !found;
  Ledger ledger = std::move(found).value_or(Ledger());
  {
    const std::lock_guard lock(mutex_);
    const auto peer = peer_names_.find(source);
    if (peer == peer_names_.end() || notice.receiver != store_.deployment_id()) {
      return Error{ErrorCode::kAccessDenied, "the sender is not a peer of this site"};
    }
    ledger.name = peer->second;
  }

  bool must_save = is_new || steady_clock::now() - ledger.saved_at >= kSaveTimesEvery;
  ledger.last_heard = clock_.now();
  if (notice.after == ledger.through) {
    must_save = must_save || !notice.names.empty() || notice.through != ledger.through ||
                (notice.complete_until && !ledger.complete_until);
    ledger.through = notice.through;
    std::move(notice.names.begin(), notice.names.end(), std::back_inserter(ledger.tail));
    if (notice.complete_until) ledger.complete_until = notice.complete_until;
  }
  if (notice.has_gaps && std::exchange(ledger.complete_until, std::nullopt)) must_save = true;
  must_save = take_watermark(ledger, notice, own) || must_save;
  must_save = std::exchange(ledger.is_first_copy, notice.is_first_copy) != notice.is_first_copy ||
              must_save;
  ledger.parked_count = notice.parked_count;
  ledger.parked_cause = printable(notice.parked_cause);
  StateBatch saved(store_, clock_);
  if (notice.timeline) {
    saved.add(notice.timeline->record(source, clock_.now()));
    ledger.timeline = {notice.timeline->start(), notice.timeline->revision()};
    must_save = true;
  }
  ledger.delivered = notice.delivered;
  XLFS_TRY(sift_a_page(source, ledger, notice.tried));
  const auto is_done = [&](const OwedChange& name) { return name.batch <= notice.delivered; };
  must_save = std::erase_if(ledger.tail, is_done) > 0 || must_save;
  if (ledger.tail.size() >= kNamesPerPage) {
    // No slot of the ledger on the drives is written, so a crash leaves that one whole.
    std::set<uint64_t> used;
    for (const Page& page : ledger.pages) used.insert(page.slot);
    Page page{.last = ledger.tail.back().batch, .tally = tally_after({}, ledger.tail)};
    while (used.contains(page.slot)) ++page.slot;
    XLFS_TRY(write_page(source, page, std::exchange(ledger.tail, {})));
    ledger.pages.push_back(page);
  }
  const auto done =
      std::stable_partition(ledger.pages.begin(), ledger.pages.end(),
                            [&](const Page& page) { return page.last > notice.delivered; });
  const std::vector<Page> dropped(done, ledger.pages.end());
  ledger.pages.erase(done, ledger.pages.end());

  if (must_save || !dropped.empty()) {
    saved.save(ledger_name(source), encode(ledger));
    XLFS_TRY(saved.commit());
    ledger.saved_at = steady_clock::now();
  }
  if (is_new) XLFS_TRY(save_index(source, true));
  wire::NoticeReply reply{.through = ledger.through,
                          .watermark = ledger.watermark,
                          .timeline = ledger.timeline,
                          .standing = own};
  // Its cuts no longer count, so it need not wait for them to.
  if (notice.standing.writes_in < own.term && notice.watermark) reply.watermark = notice.watermark;
  {
    const std::lock_guard lock(mutex_);
    ledgers_[source] = std::move(ledger);
  }
  clear_pages(source, dropped);
  reply.now = clock_.now();
  return reply;
}

void Ledgers::save() {
  const std::lock_guard writing(write_mutex_);
  for (const InboundSource& source : sources()) {
    const auto ledger = source.is_peer ? find(source.id) : std::nullopt;
    if (!ledger) continue;
    if (const auto saved = store_.save_state(ledger_name(source.id), encode(*ledger)); !saved) {
      logger_.debug(concat("cannot save a peer's last heartbeat: ", saved.error().message));
    }
  }
}

std::vector<InboundSource> Ledgers::sources() {
  const std::lock_guard lock(mutex_);
  std::map<Uuid, InboundSource> by_id;
  for (const auto& [id, ledger] : ledgers_) {
    InboundSource& source = by_id[id];
    source = {id, ledger.name, false, ledger.last_heard, ledger.complete_until};
    if (const auto& cut = ledger.watermark)
      source.watermark = {id, cut->batch, cut->at, ledger.watermark_term, cut->exceptions};
    if (const auto& cut = ledger.whole)
      source.last_whole = {id, cut->batch, cut->at, ledger.whole_term};
    source.term_ends = ledger.term_ends;
    source.is_first_copy = ledger.is_first_copy;
    source.parked_count = ledger.parked_count;
    source.parked_cause = ledger.parked_cause;
  }
  for (const auto& [id, name] : peer_names_) {
    InboundSource& source = by_id[id];
    source.id = id;
    source.name = name;
    source.is_peer = true;
  }
  std::vector<InboundSource> all;
  for (auto& [id, source] : by_id) all.push_back(std::move(source));
  std::stable_sort(all.begin(), all.end(), [](auto& a, auto& b) { return a.name < b.name; });
  return all;
}

Result<void> Ledgers::list(const Uuid& source, const OwedVisitor& visit) {
  const std::optional<Ledger> ledger = find(source);
  if (!ledger) return {};
  const auto each = [&](const std::function<Result<bool>(const OwedChange&)>& see) -> Result<void> {
    for (size_t i = 0; i <= ledger->pages.size(); ++i) {
      const std::vector<OwedChange> names =
          i < ledger->pages.size() ? XLFS_TRY(read_page(source, ledger->pages[i])) : ledger->tail;
      for (const OwedChange& name : names) {
        if (name.batch > ledger->delivered && !XLFS_TRY(see(name))) return {};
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

Result<Tally> Ledgers::count(const Uuid& source) {
  const std::optional<Ledger> ledger = find(source);
  if (!ledger) return Tally();
  Tally total = tally_after(ledger->delivered, ledger->tail);
  for (size_t i = 0; i < ledger->pages.size(); ++i) {
    const Page& page = ledger->pages[i];
    // Only the first can have been delivered in part.
    if (i > 0 && page.tally) {
      total += *page.tally;
      continue;
    }
    const Tally tally = tally_after(ledger->delivered, XLFS_TRY(read_page(source, page)));
    total += tally;
    const std::lock_guard lock(mutex_);
    const auto current = ledgers_.find(source);
    if (i == 0 || current == ledgers_.end() || i >= current->second.pages.size()) continue;
    Page& same = current->second.pages[i];
    if (same.last == page.last && !same.tally) same.tally = tally;
  }
  return total;
}

Result<void> Ledgers::forget(const Uuid& source) {
  const std::lock_guard writing(write_mutex_);
  const std::optional<Ledger> ledger = find(source);
  if (!ledger) return Error{ErrorCode::kNotFound, "nothing is known of that site"};
  std::unique_lock lock(mutex_);
  if (peer_names_.contains(source)) {
    return Error{ErrorCode::kBusy, concat(ledger->name, " is still a peer; remove it first")};
  }
  lock.unlock();
  XLFS_TRY(save_index(source, false));
  clear_pages(source, ledger->pages);
  lock.lock();
  ledgers_.erase(source);
  return {};
}

}  // namespace xlfs
