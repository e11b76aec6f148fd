#include "fusefs/admin/measurements.h"

#include "engine/base/time_format.h"
#include "fusefs/admin/json_state.h"
#include "peersync/state/state_batch.h"

namespace xlfs {
namespace {

using std::chrono::nanoseconds;
using Figures = Measurements::Figures;

constexpr std::string_view kMonthPrefix = "measurements/";
constexpr std::chrono::months kMonthsKept(13);
constexpr size_t kMaxDrillsAMonth = 1000;

std::string month_name(Timestamp time, std::chrono::months earlier = {}) {
  const std::chrono::year_month_day day(std::chrono::floor<std::chrono::days>(time));
  const std::chrono::year_month month = day.year() / day.month() - earlier;
  return concat(static_cast<int>(month.year()), '-',
                zero_padded(static_cast<unsigned>(month.month()), 2));
}

// A month is stored with all times and durations in nanoseconds.
Json stored(const Tally& tally) {
  return {tally.count, tally.size_bytes};
}
Json stored(const Throughput& done) {
  return {stored(done.delivered), done.time.count()};
}
Json stored(const LatencyCounts& lag) {
  return {lag.ranges, lag.sum.count(), lag.longest.count()};
}
nanoseconds span_in(const Json& value) {
  return nanoseconds(value.get<int64_t>());
}
Tally tally_in(const Json& value) {
  return {value.at(0), value.at(1)};
}
Throughput throughput_in(const Json& value) {
  return {tally_in(value.at(0)), span_in(value.at(1))};
}
LatencyCounts lag_in(const Json& value) {
  return {value.at(0), std::chrono::duration<double>(value.at(1).get<double>()),
          span_in(value.at(2))};
}

Json stored(const Figures& figures) {
  Json links = Json::object();
  for (const auto& [id, link] : figures.links) {
    const PeerStatus& sums = link.sums;
    Json hours = Json::array();
    for (const auto& [hour, rpo] : link.hourly_rpo) hours.push_back({unix_ns(hour), rpo.count()});
    links[id.str()] = {{"since", unix_ns(sums.measured_since)},
                       {"failed", stored(sums.failed_total)},
                       {"outages", sums.outages},
                       {"downtime", sums.downtime.count()},
                       {"longest_outage", sums.longest_outage.count()},
                       {"worst_rpo", sums.worst_rpo ? Json(sums.worst_rpo->count()) : Json()},
                       {"lag", stored(sums.lag)},
                       {"steady_lag", stored(sums.steady_lag)},
                       {"sending", stored(sums.sending)},
                       {"catch_up", sums.catch_up ? Json{stored(sums.catch_up->throughput),
                                                         unix_ns(sums.catch_up->ended_at)}
                                                  : Json()},
                       {"hourly_rpo", std::move(hours)}};
  }
  return {{"since", figures.since ? Json(unix_ns(*figures.since)) : Json()},
          {"observed", figures.observed.count()},
          {"written", stored(figures.written.total)},
          {"busiest_minute", stored(figures.written.busiest_minute)},
          {"links", std::move(links)},
          {"drills", figures.drills},
          {"promotions", figures.promotions}};
}

Result<Figures> load_month(LocalStore& store, std::string_view name) try {
  const Json month = XLFS_TRY(load_json_state(store, concat(kMonthPrefix, name)));
  if (month.empty()) return Figures();
  Figures figures{.observed = span_in(month.at("observed")),
                  .written = {tally_in(month.at("written")), tally_in(month.at("busiest_minute"))},
                  .drills = month.at("drills"),
                  .promotions = month.at("promotions")};
  if (!month.at("since").is_null()) figures.since = from_unix_ns(month.at("since"));
  for (const auto& [id, link] : month.at("links").items()) {
    auto& [sums, hourly_rpo] = figures.links[Uuid::parse(id).value_or(Uuid())];
    sums = {.measured_since = from_unix_ns(link.at("since")),
            .failed_total = tally_in(link.at("failed")),
            .outages = link.at("outages"),
            .downtime = span_in(link.at("downtime")),
            .longest_outage = span_in(link.at("longest_outage")),
            .lag = lag_in(link.at("lag")),
            .steady_lag = lag_in(link.at("steady_lag")),
            .sending = throughput_in(link.at("sending"))};
    if (const Json& worst = link.at("worst_rpo"); !worst.is_null()) sums.worst_rpo = span_in(worst);
    if (const Json& catch_up = link.at("catch_up"); !catch_up.is_null())
      sums.catch_up = {throughput_in(catch_up.at(0)), from_unix_ns(catch_up.at(1))};
    for (const Json& hour : link.at("hourly_rpo"))
      hourly_rpo[from_unix_ns(hour.at(0))] = span_in(hour.at(1));
  }
  return figures;
} catch (const Json::exception&) {
  return Figures();
}

// What a greatest value adds to a sample: itself if it has grown since the last, and else nothing.
template <typename Value>
Value if_grown(const Value& now, const Value& before) {
  return now > before ? now : Value();
}

LatencyCounts growth(LatencyCounts now, const LatencyCounts& before) {
  for (size_t i = 0; i < now.ranges.size(); ++i) now.ranges[i] -= before.ranges[i];
  now.sum -= before.sum;
  // A month's percentiles must not be cut off at less than its samples may have been.
  if (now.count() == 0) now.longest = {};
  return now;
}

PeerStatus growth(const PeerStatus& now, const PeerStatus& before) {
  PeerStatus grown{.worst_rpo = if_grown(now.worst_rpo, before.worst_rpo),
                   .measured_since = now.measured_since,
                   .failed_total = now.failed_total,
                   .outages = now.outages - before.outages,
                   .downtime = now.downtime - before.downtime,
                   .longest_outage = if_grown(now.longest_outage, before.longest_outage),
                   .lag = growth(now.lag, before.lag),
                   .steady_lag = growth(now.steady_lag, before.steady_lag),
                   .sending = now.sending};
  grown.failed_total -= before.failed_total;
  grown.sending.delivered -= before.sending.delivered;
  grown.sending.time -= before.sending.time;
  if (now.catch_up && (!before.catch_up || before.catch_up->ended_at != now.catch_up->ended_at))
    grown.catch_up = now.catch_up;
  return grown;
}

void add_link(Measurements::Link& link, const Measurements::Link& added) {
  PeerStatus& sums = link.sums;
  const PeerStatus& more = added.sums;
  if (sums.measured_since == Timestamp()) sums.measured_since = more.measured_since;
  sums.worst_rpo = std::max(sums.worst_rpo, more.worst_rpo);
  sums.failed_total += more.failed_total;
  sums.outages += more.outages;
  sums.downtime += more.downtime;
  sums.longest_outage = std::max(sums.longest_outage, more.longest_outage);
  sums.lag += more.lag;
  sums.steady_lag += more.steady_lag;
  sums.sending.delivered += more.sending.delivered;
  sums.sending.time += more.sending.time;
  if (more.catch_up &&
      (!sums.catch_up || more.catch_up->throughput.time > sums.catch_up->throughput.time))
    sums.catch_up = more.catch_up;
  for (const auto& [hour, rpo] : added.hourly_rpo)
    link.hourly_rpo[hour] = std::max(link.hourly_rpo[hour], rpo);
}

void add_figures(Figures& sum, const Figures& more) {
  if (!sum.since) sum.since = more.since;
  sum.observed += more.observed;
  sum.written.total += more.written.total;
  Tally& busiest = sum.written.busiest_minute;
  busiest = {std::max(busiest.count, more.written.busiest_minute.count),
             std::max(busiest.size_bytes, more.written.busiest_minute.size_bytes)};
  for (const auto& [id, link] : more.links) add_link(sum.links[id], link);
  for (const Json& drill : more.drills) sum.drills.push_back(drill);
  for (const Json& promotion : more.promotions) sum.promotions.push_back(promotion);
}

}  // namespace

Result<void> Measurements::save_month() {
  XLFS_TRY(save_json_state(store_, concat(kMonthPrefix, month_name_), stored(month_)));
  has_news_ = false;
  return {};
}

Result<void> Measurements::turn_to_this_month() {
  const std::string name = month_name(clock_.now());
  if (name == month_name_) return {};
  if (!month_name_.empty()) XLFS_TRY(save_month());
  month_ = XLFS_TRY(load_month(store_, name));
  month_name_ = name;
  const Figures all = XLFS_TRY(sum_months());
  last_drill_ = all.drills.empty() ? Json() : all.drills.back();
  // Only the newest months are counted, so that a clock which jumps ahead does not erase them all.
  std::vector<std::string> names = XLFS_TRY(state_names(store_, kMonthPrefix));
  std::ranges::sort(names, std::greater<>());
  StateBatch expired(store_, clock_);
  for (size_t i = kMonthsKept.count() + 1; i < names.size(); ++i)
    expired.remove(concat(kMonthPrefix, names[i]));
  return expired.commit();
}

Result<void> Measurements::sample(const std::function<Sample()>& measure) {
  const std::lock_guard lock(mutex_);
  XLFS_TRY(turn_to_this_month());
  const auto [peers, written] = measure();
  const Timestamp now = clock_.now();
  const SteadyTime before = std::exchange(sampled_at_, steady_now());
  const Timestamp since = std::max(started_at_, now - (sampled_at_ - before));
  Figures grown{since, sampled_at_ - before, {written.total}};
  grown.written.total -= last_written_.total;
  grown.written.busiest_minute = {
      if_grown(written.busiest_minute.count, last_written_.busiest_minute.count),
      if_grown(written.busiest_minute.size_bytes, last_written_.busiest_minute.size_bytes)};
  last_written_ = written;
  has_news_ = has_news_ || grown.written.total.count > 0;
  for (const PeerStatus& peer : peers) {
    PeerStatus& last = last_peers_[peer.deployment_id];
    // A link that was made anew counts from nothing.
    if (last.measured_since != peer.measured_since) last = {.measured_since = Timestamp()};
    Link& link = grown.links[peer.deployment_id];
    link.sums = growth(peer, last);
    if (last.measured_since != Timestamp()) link.sums.measured_since = since;
    if (peer.rpo) {
      link.hourly_rpo[std::chrono::floor<std::chrono::hours>(now)] =
          std::max({*peer.rpo, link.sums.worst_rpo.value_or(0ns),
                    if_grown(peer.lag.longest, last.lag.longest)});
    }
    has_news_ = has_news_ || !peer.online || !peer.caught_up;
    last = peer;
  }
  add_figures(month_, grown);
  return {};
}

Result<void> Measurements::note_drill(Json drill) {
  const std::lock_guard lock(mutex_);
  XLFS_TRY(turn_to_this_month());
  if (month_.drills.size() >= kMaxDrillsAMonth) month_.drills.erase(0);
  month_.drills.push_back(last_drill_ = std::move(drill));
  return save_month();
}

Result<void> Measurements::note_promotion(nanoseconds took) {
  const std::lock_guard lock(mutex_);
  XLFS_TRY(turn_to_this_month());
  month_.promotions.push_back(
      {{"time", format_rfc3339(clock_.now())}, {"seconds", seconds_of(took)}});
  return save_month();
}

Result<void> Measurements::save(bool always) {
  const std::lock_guard lock(mutex_);
  return !month_name_.empty() && (always || has_news_) ? save_month() : Result<void>();
}

Result<Figures> Measurements::sum_months() {
  Figures sum;
  for (auto earlier = kMonthsKept; earlier.count() >= 0; --earlier) {
    const std::string name = month_name(clock_.now(), earlier);
    add_figures(sum, name == month_name_ ? month_ : XLFS_TRY(load_month(store_, name)));
  }
  return sum;
}

Result<Figures> Measurements::total() {
  const std::lock_guard lock(mutex_);
  return sum_months();
}

Json Measurements::last_drill() {
  const std::lock_guard lock(mutex_);
  return last_drill_;
}

}  // namespace xlfs
