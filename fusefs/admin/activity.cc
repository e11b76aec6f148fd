#include "fusefs/admin/activity.h"

#include "engine/base/duration.h"
#include "engine/base/time_format.h"
#include "fusefs/config/quantities.h"

namespace xlfs {
namespace {

constexpr auto kSlowCall = 100ms;
constexpr auto kLongestSample = 1min;
constexpr size_t kRowsShown = 10;
// A sample counts no further names once it has this many of a kind.
constexpr size_t kMaxNames = 20000;

const char* name_of(Act::Door door) {
  switch (door) {
    case Act::Door::kMount:
      return "mount";
    case Act::Door::kS3:
      return "s3";
    case Act::Door::kAdmin:
      break;
  }
  return "admin";
}

// Leaves out what the act does not have.
Json fields_of(const Act& act) {
  Json fields = {{"via", name_of(act.door)}, {"operation", act.operation}};
  for (const auto& [name, text] : {std::pair("path", &act.path),
                                   {"new_path", &act.new_path},
                                   {"detail", &act.detail},
                                   {"account", &act.account},
                                   {"program", &act.program},
                                   {"address", &act.address}}) {
    if (!text->empty()) fields[name] = *text;
  }
  if (act.uid) fields["uid"] = *act.uid;
  if (act.pid != 0) fields["pid"] = act.pid;
  return fields;
}

std::string caller_of(const Act& act) {
  return act.uid ? concat("uid ", *act.uid) : act.account.empty() ? "anonymous" : act.account;
}

struct Traffic {
  uint64_t calls = 0;
  uint64_t read_bytes = 0;
  uint64_t written_bytes = 0;

  // A call costs about as much as moving this many bytes.
  uint64_t weight() const { return calls * 16384 + read_bytes + written_bytes; }
};
using TrafficByName = std::map<std::string, Traffic>;

void add_traffic(TrafficByName& all, const std::string& name, const Act& act) {
  if (name.empty() || (all.size() >= kMaxNames && !all.contains(name))) return;
  Traffic& traffic = all[name];
  ++traffic.calls;
  if (act.refusal.empty())
    (act.is_change ? traffic.written_bytes : traffic.read_bytes) += act.bytes;
}

Json busiest(const TrafficByName& all) {
  std::vector<std::pair<std::string, Traffic>> rows(all.begin(), all.end());
  std::ranges::stable_sort(rows, std::greater<>(),
                           [](const auto& row) { return row.second.weight(); });
  rows.resize(std::min(rows.size(), kRowsShown));
  Json list = Json::array();
  for (const auto& [name, traffic] : rows)
    list.push_back({{"name", name},
                    {"calls", traffic.calls},
                    {"read_bytes", traffic.read_bytes},
                    {"written_bytes", traffic.written_bytes}});
  return list;
}

void add_slowest(Json& list, std::vector<Act> acts, bool are_in_progress) {
  std::ranges::sort(acts, std::greater<>(), &Act::took);
  acts.resize(std::min(acts.size(), kRowsShown));
  for (const Act& act : acts) {
    Json& fields = list.emplace_back(fields_of(act));
    fields.update({{"user", caller_of(act)},
                   {"seconds", seconds_of(act.took)},
                   {"in_progress", are_in_progress},
                   {"waits_for", act.waited_for != nullptr ? Json(act.waited_for) : Json()}});
  }
}

}  // namespace

struct Activity::Sample {
  uint64_t calls = 0;
  TrafficByName users;
  TrafficByName programs;
  TrafficByName paths;
  std::vector<Act> slow;
};

void Activity::note(Act act) {
  if (act.door == Act::Door::kAdmin) {
    logger_.always(concat("admin: ", caller_of(act), act.address.empty() ? "" : " from ",
                          act.address, ": ", act.operation, act.detail.empty() ? "" : " ",
                          act.detail, act.refusal.empty() ? "" : ": refused: ", act.refusal));
  }
  if (audit_log_ && (!act.refusal.empty() || (act.is_change && !act.is_further_write))) {
    Json line = {{"format_version", kJsonFormatVersion}, {"time", format_rfc3339(Clock().now())}};
    line.update(fields_of(act));
    if (!act.refusal.empty()) line["refused"] = act.refusal;
    audit_log_->add(to_text(line) + '\n');
  }
  if (!wants_all() || act.door == Act::Door::kAdmin) return;
  const std::lock_guard lock(mutex_);
  for (Sample* sample : samples_) {
    ++sample->calls;
    add_traffic(sample->users, caller_of(act), act);
    add_traffic(sample->programs,
                act.door == Act::Door::kMount ? act.program : "S3 from " + act.address, act);
    add_traffic(sample->paths, act.path, act);
    if (act.took >= kSlowCall && sample->slow.size() < kMaxNames) sample->slow.push_back(act);
  }
}

Json Activity::audit_fields() const {
  return audit_log_ ? Json{{"dropped", audit_log_->dropped()}} : Json();
}

std::string Activity::audit_warning() const {
  if (!audit_log_ || audit_log_->dropped() == 0) return "";
  return concat("the audit log lacks ", format_count(audit_log_->dropped(), "line"),
                " that its file did not take in time; put it on a disk that is quick and has room");
}

Result<Json> Activity::top(const http::Request& request, const MountHolder& mount) {
  const std::chrono::milliseconds interval =
      request.query.contains("interval") ? XLFS_TRY(parse_duration(request.parameter("interval")))
                                         : 2s;
  if (interval <= 0s || interval > kLongestSample)
    return invalid("the interval must be more than 0, and a minute at most");
  Sample sample;
  std::unique_lock lock(mutex_);
  const auto place = samples_.insert(samples_.end(), &sample);
  ++sample_count_;
  lock.unlock();
  const SteadyTime began = steady_now();
  while (steady_now() < began + interval && !request.abandoned())
    std::this_thread::sleep_until(std::min(steady_now() + 100ms, began + interval));
  lock.lock();
  --sample_count_;
  samples_.erase(place);
  lock.unlock();
  Json slow = Json::array();
  add_slowest(slow, mount.calls_slower_than(kSlowCall), true);
  add_slowest(slow, std::move(sample.slow), false);
  return Json{{"seconds", seconds_of(steady_now() - began)},
              {"calls", sample.calls},
              {"users", busiest(sample.users)},
              {"programs", busiest(sample.programs)},
              {"paths", busiest(sample.paths)},
              {"slow", std::move(slow)}};
}

}  // namespace xlfs
