#include "peersync/replication/wire/terms.h"

#include "peersync/replication/wire/field_codec.h"

namespace xlfs {
namespace {

using namespace fields;

constexpr std::string_view kTermsState = "terms";
constexpr uint64_t kTermsFormat = 1;
constexpr std::string_view kTermHeader = "X-Xlfs-Term";
constexpr std::string_view kWritingTermHeader = "X-Xlfs-Writing-Term";

TermId term_in_header(const http::Request& request, std::string_view name) {
  return TermId{parse_integer<uint64_t>(request.headers.get(name)).value_or(0)};
}

}  // namespace

void put_standing(Encoder& out, const SiteStanding& standing) {
  put_all(out, standing.term, standing.opener, standing.writes_in);
  out.flag(standing.is_passive).flag(standing.is_rewinding).flag(standing.keeps_history);
}

SiteStanding take_standing(Decoder& in) {
  return {take_term(in), in.uuid(), take_term(in), in.flag(), in.flag(), in.flag()};
}

void set_term_headers(http::Headers& headers, const SiteStanding& standing) {
  headers.set(kTermHeader, concat(static_cast<uint64_t>(standing.term)));
  headers.set(kWritingTermHeader, concat(static_cast<uint64_t>(standing.writes_in)));
}

bool has_term_headers(const http::Headers& headers) {
  return headers.has(kTermHeader);
}

TermId term_of_caller(const http::Request& request) {
  return term_in_header(request, kTermHeader);
}

TermId writing_term_of_caller(const http::Request& request) {
  return term_in_header(request, kWritingTermHeader);
}

// A term that this site never finished rewinding to was never in force here.
void Terms::State::begin(TermId id, const Uuid& opened_by, Timestamp since) {
  if (since != Timestamp::max()) {
    for (Term& earlier : terms) earlier.since = std::min(earlier.since, since);
  }
  terms.push_back({id, since});
  opener = opened_by;
  judged_through = judges_batch = {};
  judge = {};
}

Result<void> Terms::load() {
  const auto bytes = store_.load_state(kTermsState);
  if (bytes.is(ErrorCode::kNotFound)) return {};
  if (!bytes)
    return Error(bytes.error().code,
                 "cannot read which term this site is in: " + bytes.error().message);
  Decoder in(*bytes);
  if (in.number() != kTermsFormat) in.fail();
  State loaded{{}, in.uuid(), take_term(in), take_batch(in), in.uuid(), take_batch(in)};
  for (size_t left = in.count(); left > 0 && in.ok(); --left)
    loaded.terms.push_back({take_term(in), in.time()});
  if (!in.ok() || loaded.terms.empty())
    return Error(ErrorCode::kUnsupported, "a later xlfs recorded this site's term; run that one");
  store_.set_term(loaded.writes_in);
  awaits_verdicts_ = loaded.is_rewinding() && loaded.judge.is_nil();
  const std::lock_guard lock(mutex_);
  state_ = std::move(loaded);
  return {};
}

Terms::State Terms::state() {
  const std::lock_guard lock(mutex_);
  return state_;
}

Result<void> Terms::save(State next) {
  Encoder out;
  put_all(out.number(kTermsFormat), next.opener, next.writes_in, next.judged_through, next.judge,
          next.judges_batch);
  out.number(next.terms.size());
  for (const Term& term : next.terms) put_all(out, term.id, term.since);
  XLFS_TRY(store_.save_state(kTermsState, out.str()));
  store_.set_term(next.writes_in);
  const std::lock_guard lock(mutex_);
  state_ = std::move(next);
  return {};
}

// A term's id is a time, so that of two sites promoted during one partition the later one wins.
TermId Terms::next_id(const State& state) const {
  return TermId{std::max<uint64_t>(static_cast<uint64_t>(state.term()) + 1, unix_ns(clock_.now()))};
}

SiteStanding Terms::standing() {
  const std::lock_guard lock(mutex_);
  return {state_.term(),
          state_.opener,
          state_.writes_in,
          role_.role() == Role::kPassive,
          state_.is_rewinding() || awaits_verdicts_,
          store_.keeps_history()};
}

void Terms::date(Moment& moment) {
  for (const Term& term : state().terms) {
    if (term.since > moment.time && term.id != TermId{}) {
      moment.next_term = term.id;
      return;
    }
    moment.term = term.id;
  }
}

void Terms::date(Moment& moment, TermId written_in) {
  moment.term = written_in;
  for (const Term& term : state().terms) {
    if (term.id > written_in) moment.next_term = std::min(moment.next_term, term.id);
  }
}

bool Terms::was_in_force(TermId id) {
  const std::vector<Term> terms = state().terms;
  const auto term = std::ranges::find(terms, id, &Term::id);
  return term != terms.end() &&
         term->since < (term + 1 == terms.end() ? Timestamp::max() : term[1].since);
}

Result<void> Terms::hear(const SiteStanding& theirs, std::string_view peer_name) {
  if (theirs.term <= standing().term) return {};
  const std::lock_guard lock(change_mutex_);
  State next = state();
  if (theirs.term <= next.term()) return {};
  if (theirs.opener.is_nil()) {
    next.begin(next.writes_in = theirs.term, {}, clock_.now());
    XLFS_TRY(save(std::move(next)));
    awaits_verdicts_ = false;
    return {};
  }
  if (role_.role() == Role::kActive) {
    logger_.warn("the peer ", peer_name,
                 " reports that another site has been promoted, so this one is now passive");
  }
  awaits_verdicts_ = true;
  XLFS_TRY(role_.set(Role::kPassive));
  next.begin(theirs.term, theirs.opener, Timestamp::max());
  return save(std::move(next));
}

Result<void> Terms::open() {
  const std::lock_guard lock(change_mutex_);
  State next = state();
  next.begin(next.writes_in = next_id(next), store_.deployment_id(), clock_.now());
  XLFS_TRY(save(std::move(next)));
  awaits_verdicts_ = false;
  return role_.set(Role::kActive);
}

Result<void> Terms::share() {
  const std::lock_guard lock(change_mutex_);
  State next = state();
  if (standing().is_rewinding)
    return Error(ErrorCode::kBusy,
                 "this site is still rewinding to the promoted one; try again when `xlfs status` "
                 "no longer says so");
  if (std::exchange(next.writes_in, next.term()) != next.term()) XLFS_TRY(save(std::move(next)));
  return role_.set(Role::kActive);
}

Result<void> Terms::release() {
  const std::lock_guard lock(change_mutex_);
  State next = state();
  if (next.opener.is_nil()) return {};
  if (standing().is_rewinding)
    return Error(ErrorCode::kBusy,
                 "a site is still rewinding to the promoted one; join when its `xlfs status` no "
                 "longer says so");
  next.opener = {};
  next.writes_in = next.term();
  return save(std::move(next));
}

bool Terms::is_judged(const ObjectVersion& version, BatchId made_in) {
  const std::lock_guard lock(mutex_);
  if (state_.opener.is_nil() || state_.writes_in == state_.term() ||
      made_in <= state_.judged_through || term_in(version.system) >= state_.term()) {
    return true;
  }
  awaits_verdicts_ = true;
  return false;
}

Result<void> Terms::note_verdicts(TermId term, BatchId judged_through, const Uuid& judge,
                                  BatchId judges_batch) {
  const std::lock_guard lock(change_mutex_);
  State next = state();
  if (term != next.term()) return {};
  next.judged_through = judged_through;
  next.judge = judge;
  next.judges_batch = judges_batch;
  if (judge.is_nil() && next.is_rewinding()) next.terms.back().since = clock_.now();
  for (Term& earlier : next.terms) earlier.since = std::min(earlier.since, next.terms.back().since);
  XLFS_TRY(save(std::move(next)));
  awaits_verdicts_ = false;
  return {};
}

Uuid Terms::awaited_judge() {
  const std::lock_guard lock(mutex_);
  return state_.is_rewinding() && !awaits_verdicts_ ? state_.judge : Uuid();
}

Result<void> Terms::note_watermark(const Uuid& site, const Cut& cut) {
  if (awaited_judge() != site) return {};
  const std::lock_guard lock(change_mutex_);
  State next = state();
  if (awaited_judge() != site || cut.batch < next.judges_batch) return {};
  // The term starts at a cut, because a cut is in no blur (see timeline.h). So the view of a later
  // time never falls back to before the judge's corrections.
  const Timestamp since = std::max(cut.at, from_unix_ns(static_cast<int64_t>(next.term())));
  for (Term& term : next.terms) term.since = std::min(term.since, since);
  logger_.info("this site has rewound to the promoted one, and follows it");
  return save(std::move(next));
}

}  // namespace xlfs
