#include "fusefs/cli/dr_document.h"

#include <algorithm>
#include <cmath>

#include "fusefs/cli/dr_safeguards.h"
#include "fusefs/cli/dr_wording.h"
#include "fusefs/cli/markdown.h"
#include "fusefs/cli/pool_wording.h"
#include "fusefs/cli/scrub_wording.h"
#include "fusefs/config/quantities.h"

namespace xlfs {
namespace {

using markdown::literal;
using markdown::print_block;
using markdown::print_rows;

std::string amount(const Json& changes, const Json& bytes) {
  return concat(format_count(changes, "change"), ", ", format_bytes(bytes));
}

std::string amount(const Json& load, double factor = 1) {
  return concat(
      figure(load.at("changes").get<double>() * factor), " changes, ",
      format_bytes(static_cast<uint64_t>(std::ceil(load.at("bytes").get<double>() * factor))));
}

std::string name_in(const Json& holder) {
  return literal(text(holder.at("name")));
}

std::string verdict(const Json& report, const Json& seconds) {
  const Json& target = report.at("target_rpo_seconds");
  if (target.is_null() || seconds.is_null()) return "";
  return seconds <= target ? ": within the objective" : ": **over the objective**";
}

void print_preface(const Json& report) {
  const Json& site = report.at("site");
  const std::string id = text(site.at("deployment_id"));
  print_block("# Recovery point and recovery time: site " +
              (site.at("name").is_null() ? id : name_in(site)));
  print_block(concat("Written by xlfs ", text(report.at("version")), " at ",
                     to_the_second(report.at("time")), " on deployment ", id,
                     ". It covers the loss of this site; each peer's report covers its own. "
                     "Measurements are kept for 13 months. They begin at ",
                     to_the_second(report.at("measured_since")), ", and the site has run for ",
                     time_span(report.at("measured_seconds")),
                     " since. Durations are rounded up. Blanks are in bold brackets: FILL IN is "
                     "outside xlfs, and NOT MEASURED has not happened in that window."));
  if (report.at("measured_seconds") < kDaySeconds) {
    print_block("**The window is shorter than a day**, so it may miss the daily peak.");
  }
  const Json& target = report.at("target_rpo_seconds");
  print_block("RPO objective: " +
              (target.is_null() ? fill_in("the objective; or give --rpo") : time_span(target)));
}

std::string promise_of(const Json& peer) {
  if (peer.at("mode") == "strict")
    return "strict: a PUT or fsync succeeds only once the peer has it";
  if (peer.at("mode") == "sync")
    return "sync: a PUT or fsync waits for the peer, but succeeds without it if it is down";
  return "async: writes do not wait for the peer";
}

void print_scope(const Json& report) {
  print_block("## Scope");
  const Json& site = report.at("site");
  const Json& usage = report.at("scope").at("usage");
  print_block(concat(
      "The site is ", text(site.at("role")), ", on ", format_count(site.at("drives"), "drive"),
      " with parity ", site.at("parity").dump(), ". They are in ",
      format_count(site.at("failure_domains"), "failure domain"),
      ", or file systems, and it survives the loss of ", site.at("failure_domains_to_spare").dump(),
      ". It holds ",
      usage.is_null() ? not_measured("it is still being counted")
                      : concat(format_bytes(usage.at("current_bytes")), " in ",
                               format_count(usage.at("objects"), "object"), " and ",
                               format_bytes(usage.at("noncurrent_bytes")), " in old versions"),
      "."));
  if (const Json pools = site.value("pools", Json::array()); count_pools_in_use(pools) > 1) {
    print_block("The drives form several pools. That parity is the least of any of them.");
    for (const Json& pool : pools) {
      if (!pool.at("parity").is_null()) print_block(concat("- ", describe_pool(pool), "."));
    }
  }
  for (const Json& problem : site.at("drive_problems"))
    print_block(concat("**Now: ", literal(text(problem)), ".**"));
  DocumentRows buckets = {{"Bucket", "Sent to peers", "Old versions"}};
  for (const Json& bucket : report.at("scope").at("buckets")) {
    buckets.push_back({name_in(bucket), bucket.at("sent") ? "yes" : "**no: this is its only copy**",
                       bucket.at("old_versions_expire") ? "expire" : "never expire"});
  }
  if (buckets.size() > 1) print_rows(buckets);
  if (report.at("peers").empty()) return;

  DocumentRows peers = {{"Peer", "URL", "Runs", "Mode", "Bandwidth limit", "Now"}};
  for (const Json& peer : report.at("peers")) {
    const Json& limit = peer.at("bandwidth_bytes_per_s");
    peers.push_back({name_in(peer), literal(text(peer.at("url"))),
                     peer.at("software").is_null() ? not_measured("not reached yet")
                                                   : text(peer.at("software")),
                     promise_of(peer), limit.is_null() ? "none" : format_bytes(limit) + "/s",
                     peer.at("online") ? "online" : "**offline**"});
  }
  print_rows(peers);
  print_block(
      "Versions, deletions, bucket settings, identities and webhook targets are replicated; other "
      "server settings and the master key are not. A MinIO peer gets no extended attributes, ACLs "
      "or hard links.");
}

void print_write_rate(const Json& report) {
  const Json& writes = report.at("writes");
  print_block("## Write rate");
  print_rows({{"Made at this site", "Value", "Window"},
              {"In all", amount(writes.at("changes"), writes.at("bytes")),
               "since " + to_the_second(report.at("measured_since"))},
              {"Mean, a second", amount(writes.at("per_second")), "the same"},
              {"Busiest, a second", amount(writes.at("per_second_when_busiest")),
               report.at("measured_seconds") < 60 ? "the same" : "the busiest minute of it"}});
  print_block(
      "A changed file counts with its whole size, though an xlfs peer is sent only the parts that "
      "changed.");
}

void print_worst_rpo(const Json& report) {
  print_block("## RPO");
  print_block(
      "Files that must agree with each other, as those of a database must, go back to the last "
      "whole cut on the peer. The RPO is the age of the oldest change that this cut lacks. The "
      "objective is judged by the worst that it has been.");
  DocumentRows rows = {{"Peer", "Worst RPO", "Window"}};
  for (const Json& peer : report.at("peers")) {
    const Json& worst = peer.at("worst_rpo_seconds");
    rows.push_back({name_in(peer),
                    span_or(worst, peer.at("now").at("rpo_seconds").is_null()
                                       ? "the first copy has not arrived"
                                       : "nothing has been written") +
                        verdict(report, worst),
                    "since " + to_the_second(peer.at("measured_since"))});
  }
  print_rows(rows);
}

void print_steady_state(const Json& report) {
  print_block("## Steady-state lag");
  print_block(
      "Lag runs from a version's last write until the peer has stored it, for changes made while "
      "the peer was online and had caught up. It applies to files that each stand alone. What "
      "is at risk is the write rate times the 99th percentile. Percentiles are rounded up to a "
      "step of 1, 1.5, 2, 3, 5 or 7.");
  DocumentRows rows = {{"Peer", "p99 lag", "Median", "Longest", "At risk, mean rate",
                        "At risk, busiest rate", "Window"}};
  for (const Json& peer : report.at("peers")) {
    const Json& steady = peer.at("steady_state");
    const std::string since = " since " + to_the_second(peer.at("measured_since"));
    if (steady.is_null()) {
      rows.push_back(
          {name_in(peer), not_measured("no such change"), "", "", "", "", "0 changes" + since});
      continue;
    }
    const Json& p99 = steady.at("p99_lag_seconds");
    rows.push_back(
        {name_in(peer), time_span(p99), time_span(steady.at("p50_lag_seconds")),
         time_span(steady.at("max_lag_seconds")), amount(steady.at("at_risk")),
         amount(steady.at("at_risk_when_busiest")),
         concat(format_count(steady.at("samples"), "change"), since,
                steady.at("samples") < 100 ? "; under 100, so p99 is the longest" : "")});
  }
  print_rows(rows);
}

std::vector<std::string> drain_row(const Json& peer) {
  const Json& drain = peer.at("drain");
  if (drain.is_null()) return {name_in(peer), not_measured("nothing has been sent"), "", ""};
  const Json& busy = drain.at("utilization");
  const auto estimate = [&](const Json& seconds) {
    if (!seconds.is_null()) return time_span(seconds);
    return !busy.is_null() && busy >= 1
               ? "**never**: the mean write rate is above the measured throughput"
               : not_measured("nothing has been written, or no bytes sent");
  };
  const std::string source =
      drain.at("basis") == "catch-up"
          ? "the catch-up that ended at " + to_the_second(drain.at("ended"))
          : "everyday sending since " + to_the_second(peer.at("measured_since"));
  return {name_in(peer),
          concat(amount(drain.at("changes"), drain.at("bytes")), " in ",
                 time_span(drain.at("seconds")), ", in ", source),
          peer.at("now").at("walking") ? not_measured("the backlog is still being counted")
                                       : estimate(drain.at("backlog_now_seconds")),
          estimate(drain.at("hour_of_outage_seconds"))};
}

void print_degraded(const Json& report) {
  print_block("## Degraded RPO and drain time");
  print_block(concat(
      "While a peer is away, the RPO grows with the outage, and it returns to the steady state "
      "only when the backlog has drained. At the mean write rate, each hour of an outage leaves ",
      report.at("writes").at("changes") == 0
          ? not_measured("nothing has been written")
          : amount(report.at("writes").at("per_second"), kHourSeconds),
      " on this site alone. Longest outage to plan for: ",
      fill_in("from the network's and the peer's service levels")));
  DocumentRows outages = {{"Peer", "Outages", "In all", "Longest outage",
                           "Longest lag of a delivered change", "Window"}};
  DocumentRows drains = {{"Peer", "Measured throughput", "Estimate for the backlog now",
                          "Estimate for each hour of outage"}};
  for (const Json& peer : report.at("peers")) {
    const Json& degraded = peer.at("degraded");
    const Json& lag = degraded.at("max_lag_seconds");
    outages.push_back(
        {name_in(peer), degraded.at("outages").dump(), time_span(degraded.at("downtime_seconds")),
         degraded.at("outages") == 0 ? not_measured("there was none")
                                     : time_span(degraded.at("longest_outage_seconds")),
         span_or(lag, "no change has been delivered"),
         "since " + to_the_second(peer.at("measured_since"))});
    drains.push_back(drain_row(peer));
  }
  print_rows(outages);
  print_rows(drains);
  print_block(
      "The estimates count from the peer's return, and assume that writes go on at the mean rate "
      "and that the link does no better than was measured. Everyday sending does not fill a link: "
      "for a closer estimate, stop the peer under load, start it again and repeat this report.");
}

void print_single_copy(const Json& report) {
  print_block("## Single-copy window now");
  const Json& single = report.at("single_copy");
  if (report.at("peers").empty()) {
    return print_block(
        "**This site has no peer.** All that it holds is on its own drives only, and would be lost "
        "with it. Other copies, and their RPO and RTO: " +
        fill_in("backups, if any"));
  }
  print_block(single.is_null()
                  ? not_measured("no peer is known to have a whole copy until its first copy or "
                                 "check of every key ends")
                  : concat("At ", to_the_second(report.at("time")),
                           ", what only this site holds is at most the last ",
                           time_span(single.at("seconds")),
                           " of writes: ", amount(single.at("changes"), single.at("bytes")),
                           ", and ", format_count(single.at("unsettled_files"), "file"),
                           " still in the mount's journal."));
  DocumentRows rows = {{"Peer", "RPO now", "Owed", "Last whole cut there"}};
  for (const Json& peer : report.at("peers")) {
    const Json& now = peer.at("now");
    rows.push_back(
        {name_in(peer), span_or(now.at("rpo_seconds"), "the first copy has not arrived"),
         (now.at("walking") ? "at least " : "") +
             amount(now.at("owed_count"), now.at("owed_bytes")),
         now.at("watermark").is_null() ? "none known" : to_the_second(now.at("watermark"))});
  }
  print_rows(rows);
}

void print_failed_tail(const Json& report) {
  print_block("## Failed tail and scan time");
  if (!report.at("peers").empty()) {
    DocumentRows rows = {
        {"Peer", "Keys failing now", "Oldest was written", "Failed tries", "Window"}};
    for (const Json& peer : report.at("peers")) {
      const Json& failed = peer.at("failed");
      rows.push_back({name_in(peer), failed.at("keys").dump(),
                      failed.at("oldest").is_null() ? "" : to_the_second(failed.at("oldest")),
                      failed.at("tries").dump(),
                      "since " + to_the_second(peer.at("measured_since"))});
    }
    print_rows(rows);
    print_block(
        "A key that fails is in no lag figure until it arrives. It is never dropped, and the pause "
        "between tries grows to about a minute. The scan is a safety net, for a change that both "
        "the change log and the retry set have lost.");
  }
  const Json& scan = report.at("scan");
  if (scan.is_null())
    return print_block("Scan time: " + not_measured("no whole scan has ended since the start"));
  print_block(concat("The last whole scan ended at ", to_the_second(scan.at("ended")),
                     ", and took ", time_span(scan.at("seconds")), " for ",
                     format_count(scan.at("keys"), "key"), ". The scanner pauses for ",
                     time_span(scan.at("pause_seconds")),
                     " between scans. The counts below extrapolate that speed, which falls once "
                     "the metadata outgrows the host's memory."));
  DocumentRows rows = {{"RPO", "Most objects for which a scan and a pause fit within it"}};
  for (const Json& limit : scan.at("keys_within")) {
    rows.push_back({time_span(limit.at("rpo_seconds")), limit.at("keys").is_null()
                                                            ? not_measured("the scan met no key")
                                                            : limit.at("keys").dump()});
  }
  print_rows(rows);
}

void print_rto(const Json& report) {
  const Json& rto = report.at("rto");
  print_block("## RTO");
  if (!report.at("peers").empty()) {
    const std::string detection = fill_in("time to notice and decide");
    const std::string dns = fill_in("DNS or load balancer failover time");
    const std::string restart = fill_in("time to restart the applications");
    print_rows(
        {{"Step", "Active-active", "Active-passive"},
         {"Detect the loss", detection, detection},
         {"Let the peer take writes", "no step: it already does",
          rto.at("promotion_seconds").is_null()
              ? not_measured("this site has not been promoted; a planned switch measures it")
              : concat(time_span(rto.at("promotion_seconds")), ", when this site was promoted at ",
                       to_the_second(rto.at("promoted")))},
         {"Send clients there", dns, dns},
         {"Resume work", restart, restart},
         {"RTO", fill_in("the sum"), fill_in("the sum")}});
  }
  print_block(concat("If only the daemon is lost, the site restarts in place. Its last start took ",
                     time_span(rto.at("daemon_start_seconds")),
                     ", and a start after a crash also replays the journal."));
}

std::string exposure_with(const Json& report, const Json& peer) {
  if (report.at("site").at("role") == "passive" || peer.at("role") == "passive") {
    return "what the old site takes after a promotion is stranded, and listed";
  }
  if (peer.at("role").is_null() && peer.at("software") != "MinIO")
    return not_measured("it depends on the peer's role");
  return "**both take writes** during a partition";
}

void print_split_brain(const Json& report) {
  print_block("## Split-brain exposure");
  DocumentRows rows = {{"Peer", "Its role", "Exposure", "Its clock"}};
  for (const Json& peer : report.at("peers")) {
    const Json& skew = peer.at("skew_seconds");
    rows.push_back({name_in(peer),
                    peer.at("software") == "MinIO" ? "always active"
                    : peer.at("role").is_null()    ? not_measured("it did not answer")
                                                   : text(peer.at("role")),
                    exposure_with(report, peer),
                    skew.is_null() ? not_measured("no reading")
                    : skew == 0    ? "no different, to within half a round trip"
                                   : time_span(std::abs(skew.get<double>())) +
                                      (skew < 0 ? " behind" : " ahead")});
  }
  print_rows(rows);
  print_block(
      concat("There is no quorum between sites. Where two change the same file, the later by their "
             "clocks becomes current on both, the other is kept as an old version, and `xlfs "
             "conflicts` lists the file. File locks do not span sites. Open now: ",
             format_count(report.at("split_brain").at("conflicts"), "conflict"), "."));
  print_block("Source of truth for settling conflicts and redoing lost writes: " +
              fill_in("the system outside xlfs, and its owner"));
}

void print_promotion(const Json& report) {
  print_block("## Promotion steps");
  print_block(concat("SITE is the mountpoint on the host where the command runs, and NAME is ",
                     name_in(report.at("site")),
                     ". Steps 1 to 4 are for an xlfs peer. xlfs-runbooks(7) has the details."));
  markdown::print_steps(
      {("If this site still runs, stop its applications, and run `xlfs role SITE active "
        "--take-over` on the peer. Nothing is lost then; go on at step 5."),
       ("On the peer, keep the output of `xlfs owed SITE --inbound`. It lists what never arrived, "
        "and the time after which nothing is known."),
       "On the peer, run `xlfs role SITE active`. That makes it the tables primary too.",
       "For a database, go back to the last whole cut with `xlfs restore PATH --at NAME`.",
       "Send clients to the peer: " + fill_in("how, and who decides"),
       ("If this site returns, it turns passive and follows the peer by itself. Then settle "
        "`xlfs conflicts SITE` on the peer.")});
}

}  // namespace

void print_dr_document(const Json& report) {
  const bool has_peers = !report.at("peers").empty();
  print_preface(report);
  print_scope(report);
  print_write_rate(report);
  if (has_peers) {
    print_worst_rpo(report);
    print_rpo_chart(report);
    print_steady_state(report);
    print_degraded(report);
  }
  print_single_copy(report);
  print_failed_tail(report);
  print_rto(report);
  print_drills(report);
  print_snapshots_and_backups(report);
  print_scrub_section(report);
  if (has_peers) {
    print_split_brain(report);
    print_promotion(report);
  }
}

}  // namespace xlfs
