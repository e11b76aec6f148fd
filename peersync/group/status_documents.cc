#include "peersync/group/status_documents.h"

#include <algorithm>
#include <future>

#include "engine/api/bucket_settings.h"
#include "engine/base/time_format.h"
#include "peersync/group/site_summary.h"
#include "peersync/protocol/json.h"

namespace xlfs {
namespace {

// One aspect of a bucket or an identity, with mc's words for its presence and for a difference.
struct Aspect {
  // A setting or a field, or the start of the names of several.
  std::string_view prefix;
  const char* present;
  const char* mismatch;
};

struct Section {
  bool SummaryQuery::*wanted;
  const char* plural;
  const char* singular;
  std::optional<iam::Kind> kind;
  std::vector<Aspect> aspects;
};

const std::vector<Section>& sections() {
  namespace field = iam::field;
  static const std::vector<Section> kSections = {
      {&SummaryQuery::buckets,
       "Buckets",
       "Bucket",
       std::nullopt,
       {{settings::kPolicy, "HasPolicySet", "PolicyMismatch"},
        {settings::kTagging, "HasTagsSet", "TagMismatch"},
        {settings::kObjectLock, "HasOLockConfigSet", "OLockConfigMismatch"},
        {settings::kEncryption, "HasSSECfgSet", "SSEConfigMismatch"},
        {settings::kQuota, "HasQuotaCfgSet", "QuotaCfgMismatch"}}},
      {&SummaryQuery::policies,
       "Policies",
       "Policy",
       iam::Kind::kPolicy,
       {{field::kMain, nullptr, "PolicyMismatch"}}},
      {&SummaryQuery::users,
       "Users",
       "User",
       iam::Kind::kUser,
       {{field::kAttached, "HasPolicyMapping", "PolicyMismatch"},
        {field::kDisabled, nullptr, "UserInfoMismatch"}}},
      {&SummaryQuery::groups,
       "Groups",
       "Group",
       iam::Kind::kGroup,
       {{field::kAttached, "HasPolicyMapping", "PolicyMismatch"},
        {field::kDisabled, nullptr, "GroupDescMismatch"},
        {field::kMember, nullptr, "GroupDescMismatch"}}},
  };
  return kSections;
}

// Reduces a setting to the parts that carry meaning, since MinIO rewrites what it is given.
std::string essence_of(std::string_view name, const std::string& document) {
  if (name == settings::kQuota && !document.empty()) {
    const Json quota = json_or_null(document);
    const uint64_t size_bytes = std::max(count_at(quota, "quota"), count_at(quota, "size"));
    return size_bytes == 0 ? "" : concat(size_bytes);
  }
  if (!name.ends_with("XML")) return document;
  std::vector<std::string> texts;
  for (const std::string_view piece : split(document, '<')) {
    const size_t end = piece.find('>');
    if (end != std::string_view::npos && !trim(piece.substr(end + 1)).empty())
      texts.emplace_back(trim(piece));
  }
  std::ranges::sort(texts);
  return iam::join_names(texts);
}

// What the sites hold, by name and then by site.
using Holdings = std::map<std::string, std::map<Uuid, Metadata>>;

Holdings holdings_of(const Section& section, const std::map<Uuid, SiteSummary>& summaries) {
  Holdings holdings;
  for (const auto& [site, summary] : summaries) {
    for (const auto& [subject, values] : summary.identities) {
      if (subject.kind == section.kind) holdings[subject.name][site] = values;
    }
    if (section.kind) continue;
    for (const BucketInfo& bucket : summary.buckets) {
      Metadata& values = holdings[bucket.name][site];
      for (const auto& [name, setting] : bucket.settings)
        values[name] = essence_of(name, setting.document);
    }
  }
  return holdings;
}

Metadata part_of(Metadata values, const Aspect& aspect) {
  std::erase_if(values, [&](const auto& entry) {
    return entry.second.empty() || !entry.first.starts_with(aspect.prefix);
  });
  return values;
}

// Fills in each site's row, and gives whether all sites agree.
bool compare(const Section& section, const std::map<Uuid, Metadata>& held, const Group& group,
             Json& rows) {
  bool agree = held.size() == group.sites.size();
  for (const SiteEntry& site : group.sites) {
    const auto found = held.find(site.id);
    Json& row = rows[site.id.str()];
    row = {{"DeploymentID", site.id.str()}, {concat("Has", section.singular), found != held.end()}};
    if (found == held.end()) continue;
    if (!section.kind) row["HasReplicationCfg"] = true;
    for (const Aspect& aspect : section.aspects) {
      const Metadata own = part_of(found->second, aspect);
      if (aspect.present != nullptr) row[aspect.present] = !own.empty();
      if (std::ranges::all_of(
              held, [&](const auto& other) { return part_of(other.second, aspect) == own; }))
        continue;
      row[aspect.mismatch] = true;
      agree = false;
    }
  }
  return agree;
}

void add_section(const Section& section, const std::map<Uuid, SiteSummary>& summaries,
                 const Group& group, bool lists_all, Json& status) {
  const Holdings holdings = holdings_of(section, summaries);
  const std::string counted = section.kind == iam::Kind::kPolicy ? "IAMPolicies" : section.plural;
  status[concat("Max", section.plural)] = holdings.size();
  for (const auto& [name, held] : holdings) {
    Json rows;
    const bool agree = compare(section, held, group, rows);
    if (!agree || lists_all) status[concat(section.singular, "Stats")][name] = std::move(rows);
    for (const auto& entry : held) {
      Json& summary = status["StatsSummary"][entry.first.str()];
      const std::string total = concat("Total", counted, "Count");
      const std::string replicated = "Replicated" + counted;
      summary[total] = count_at(summary, total.c_str()) + 1;
      summary[replicated] = count_at(summary, replicated.c_str()) + (agree ? 1 : 0);
    }
  }
}

Result<std::map<Uuid, SiteSummary>> gather(const SiteContext& site, const Group& group,
                                           const SummaryQuery& query) {
  std::map<Uuid, std::future<Result<std::string>>> replies;
  for (const SiteEntry& entry : group.sites) {
    if (entry.id == site.store.deployment_id()) continue;
    replies[entry.id] =
        std::async(std::launch::async, [&site, &query, entry]() -> Result<std::string> {
          return XLFS_TRY(RemoteSite::of_peer(site, entry)).call(summary_request(query));
        });
  }
  std::map<Uuid, SiteSummary> summaries;
  summaries[site.store.deployment_id()] =
      XLFS_TRY(parse_summary(XLFS_TRY(format_summary(site.store, site.registry, group, query))));
  for (auto& [id, pending] : replies) {
    const auto reply = pending.get();
    auto theirs = reply ? parse_summary(*reply) : reply.error();
    if (theirs && theirs->deployment_id == id) summaries[id] = theirs.take();
  }
  return summaries;
}

Json json_of(const Tally& tally) {
  return {{"count", tally.count}, {"bytes", tally.size_bytes}};
}

Json describe_link(const PeerStatus& peer) {
  const Json rate = {{"currRate", peer.bytes_per_s.current},
                     {"avgRate", peer.bytes_per_s.average},
                     {"peakRate", peer.bytes_per_s.max}};
  // A change that waits for a retry counts as a failure now, however long ago it was last tried.
  const auto at_least_waiting = [&peer](Tally tries) {
    return json_of({std::max(tries.count, peer.failed_count), tries.size_bytes});
  };
  return {{"deploymentID", peer.deployment_id.str()},
          {"endpoint", http::Endpoint{.url = peer.url}.authority()},
          {"isOnline", peer.online},
          {"lastOnline", peer.last_online ? format_rfc3339(*peer.last_online) : kZeroTime},
          {"totalDowntime", peer.downtime.count()},
          {"latency",
           {{"curr", peer.latency.current.count()},
            {"avg", peer.latency.average.count()},
            {"max", peer.latency.max.count()}}},
          {"replicatedCount", peer.sent_count},
          {"replicatedSize", peer.sent_bytes},
          {"failed",
           {{"lastMinute", at_least_waiting(peer.failed_last_minute)},
            {"lastHour", at_least_waiting(peer.failed_last_hour)},
            {"totals", at_least_waiting(peer.failed_total)}}},
          {"transferSummary", {{"Total", rate}}}};
}

Json describe_metrics(const SiteContext& site) {
  Json links = Json::object();
  Tally queued;
  Gauge<double> workers;
  for (const PeerStatus& peer : site.replicator.statuses()) {
    links[peer.deployment_id.str()] = describe_link(peer);
    // During a walk nothing may have been counted yet.
    queued.count += std::max<uint64_t>(peer.owed_count, peer.caught_up ? 0 : 1);
    queued.size_bytes += peer.owed_bytes;
    workers = {workers.current + peer.workers.current, workers.average + peer.workers.average,
               workers.max + peer.workers.max};
  }
  const Tally received = site.replicator.received();
  return {
      {"uptime", std::chrono::ceil<std::chrono::seconds>(steady_now() - site.started).count()},
      {"replicaCount", received.count},
      {"replicaSize", received.size_bytes},
      // No history of the queue is kept, so all three give its present size.
      {"queued", {{"curr", json_of(queued)}, {"avg", json_of(queued)}, {"max", json_of(queued)}}},
      {"activeWorkers",
       {{"curr", static_cast<int>(workers.current)},
        {"avg", workers.average},
        {"max", static_cast<int>(workers.max)}}},
      {"replMetrics", links}};
}

const char* word_for(ResyncStatus::State state) {
  switch (state) {
    case ResyncStatus::State::kOngoing:
      return "Ongoing";
    case ResyncStatus::State::kCompleted:
      return "Completed";
    case ResyncStatus::State::kCanceled:
      return "Canceled";
  }
  broken_invariant("unknown state of a resync");
}

}  // namespace

Result<std::string> format_site_status(const SiteContext& site, const http::Request& request) {
  const Group group = site.membership.group();
  Json status = {{"Enabled", !group.sites.empty()}};
  if (group.sites.empty()) return dump_json(status);
  const Json info = XLFS_TRY(
      parse_json(format_group_info({group, site.is_tables_replica()}, site.store.deployment_id())));
  for (const Json& entry : member_at(info, "sites"))
    status["Sites"][text_at(entry, "deploymentID")] = entry;
  const SummaryQuery query = summary_query(request);
  const auto summaries = XLFS_TRY(gather(site, group, query));
  for (const Section& section : sections()) {
    if (query.*section.wanted) add_section(section, summaries, group, !query.name.empty(), status);
  }
  status["Metrics"] = describe_metrics(site);
  return dump_json(status);
}

std::string format_removal(const std::vector<std::string>& untold) {
  // mc takes any other text for a partial removal.
  if (untold.empty())
    return dump_json(
        {{"status", "Requested site(s) were removed from cluster replication successfully."}});
  return dump_json({{"status", "Partial"},
                    {"errorDetail", concat("removed here; cannot reach ", iam::join_names(untold),
                                           ", which will be told on returning")}});
}

std::string format_resync_operation(std::string_view operation, const ResyncStatus& status) {
  return dump_json(
      {{"op", operation}, {"id", status.id.str()}, {"status", word_for(status.state)}});
}

std::string format_resync_progress(const Uuid& peer, const std::optional<ResyncStatus>& status,
                                   Timestamp now, bool is_final) {
  Json line = {{"aggregated", Json::object()}, {"final", is_final}};
  if (status) {
    line["aggregated"]["siteResync"] = {{"collected", format_rfc3339(now)},
                                        {"resyncID", status->id.str()},
                                        {"deplID", peer.str()},
                                        {"resyncStatus", word_for(status->state)},
                                        {"startTime", format_rfc3339(status->started_at)},
                                        {"lastUpdate", format_rfc3339(status->updated_at)},
                                        {"replicationCount", status->checked.count},
                                        {"completedReplicationSize", status->checked.size_bytes},
                                        {"failedReplicationCount", status->failed.count},
                                        {"failedReplicationSize", status->failed.size_bytes}};
  }
  return dump_json(line) + '\n';
}

}  // namespace xlfs
