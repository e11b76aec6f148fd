// The commands of commands.h that show and limit who uses a site.
#include <grp.h>
#include <pwd.h>

#include <cmath>

#include "fusefs/cli/commands.h"
#include "fusefs/cli/site_client.h"
#include "fusefs/config/quantities.h"
#include "fusefs/host/terminal.h"

namespace xlfs {
namespace {

using UsageTableRows = std::vector<std::vector<std::string>>;

// The name that this host has for the id, or else the number.
std::string owner_name(const Json& id, bool is_group) {
  if (id.is_null()) return "(none)";
  const group* const found_group = is_group ? getgrgid(id) : nullptr;
  const passwd* const found_user = is_group ? nullptr : getpwuid(id);
  return found_group != nullptr  ? found_group->gr_name
         : found_user != nullptr ? found_user->pw_name
                                 : id.dump();
}

Result<std::string> owner_id(const std::string& name, bool is_group) {
  if (parse_integer<uint32_t>(name)) return name;
  if (const group* const found = is_group ? getgrnam(name.c_str()) : nullptr)
    return concat(found->gr_gid);
  if (const passwd* const found = is_group ? nullptr : getpwnam(name.c_str()))
    return concat(found->pw_uid);
  return invalid("this host has no ", is_group ? "group" : "user", " '", name,
                 "'; give a name or a number");
}

std::vector<std::string> usage_row(std::string name, const Json& held) {
  return {std::move(name),
          held.at("files").dump(),
          held.at("directories").dump(),
          format_bytes(held.at("current_bytes")),
          format_bytes(held.at("history_bytes")),
          format_bytes(held.at("snapshot_bytes"))};
}

void print_quotas(const Json& quotas) {
  UsageTableRows rows = {{"PATH", "FOR", "USED", "OF WHICH OLD", "LIMIT", "FILES", "LIMIT"}};
  for (const Json& quota : quotas) {
    const std::string who =
        !quota.at("user").is_null()    ? "user " + owner_name(quota.at("user"), false)
        : !quota.at("group").is_null() ? "group " + owner_name(quota.at("group"), true)
                                       : "all";
    rows.push_back({quota.at("path"), who, format_bytes(quota.at("used_bytes")),
                    format_bytes(quota.at("history_bytes")),
                    quota.at("limit_bytes").is_null() ? "-" : format_bytes(quota.at("limit_bytes")),
                    quota.at("used_files").dump(),
                    quota.at("limit_files").is_null() ? "-" : quota.at("limit_files").dump()});
  }
  rows.size() > 1 ? print_table(rows) : print_line("There is no quota.");
}

// A user of the site's own host comes as "uid N".
std::string caller_name(const Json& caller) {
  const std::string name = caller;
  const auto uid =
      name.starts_with("uid ") ? parse_integer<uint32_t>(name.substr(4)) : std::nullopt;
  return uid ? owner_name(*uid, false) : name;
}

void print_top(const Json& top) {
  const double seconds = top.at("seconds");
  const auto rate = [seconds](const Json& count) {
    return static_cast<uint64_t>(std::llround(count.get<double>() / seconds));
  };
  print_line(concat(format_count(rate(top.at("calls")), "call"), " a second"));
  for (const auto& [member, title] :
       {std::pair("users", "USER"), {"programs", "PROGRAM"}, {"paths", "PATH"}}) {
    UsageTableRows rows = {{}, {"CALLS/S", "READ/S", "WRITTEN/S", title}};
    for (const Json& row : top.at(member)) {
      rows.push_back({concat(rate(row.at("calls"))), format_bytes(rate(row.at("read_bytes"))),
                      format_bytes(rate(row.at("written_bytes"))),
                      std::string_view(member) == "users" ? caller_name(row.at("name"))
                                                          : text(row.at("name"))});
    }
    if (rows.size() > 2) print_table(rows);
  }
  UsageTableRows rows = {{}, {"SLOW CALL", "TOOK", "WAITS FOR", "USER", "PROGRAM", "PATH"}};
  for (const Json& call : top.at("slow")) {
    const std::chrono::milliseconds took(
        static_cast<int64_t>(call.at("seconds").get<double>() * 1000));
    rows.push_back({call.at("operation"),
                    concat(format_duration(took), call.at("in_progress") ? " so far" : ""),
                    text(call.at("waits_for")), caller_name(call.at("user")),
                    call.value("program", ""), call.value("path", "")});
  }
  if (rows.size() > 2) print_table(rows);
}

}  // namespace

Result<void> run_usage(const Target& target, const std::string& path,
                       const std::optional<std::string>& by, Manner manner) {
  SitePath place = XLFS_TRY(connect_for_path(target, path));
  http::Query query = {{"path", place.path}};
  if (by) query["by"] = *by;
  const Json usage = XLFS_TRY(place.site.get("usage", std::move(query)));
  if (print_as_json(manner, usage)) return {};
  const char* const title = by == "user" ? "USER" : by == "group" ? "GROUP" : "PATH";
  UsageTableRows rows = {{title, "FILES", "DIRECTORIES", "CURRENT", "HISTORY", "SNAPSHOTS"}};
  for (const Json& row : usage.at("rows"))
    rows.push_back(usage_row(
        by == "directory" ? text(row.at(*by)) : owner_name(row.at(*by), by == "group"), row));
  rows.push_back(usage_row(by ? "total" : text(usage.at("path")), usage.at("total")));
  print_table(rows);
  return {};
}

Result<void> run_quota(const Target& target, const QuotaRequest& request, Manner manner) {
  SitePath place = XLFS_TRY(connect_for_path(target, request.path));
  http::Query query = {{"path", place.path}};
  if (request.user) query["user"] = XLFS_TRY(owner_id(*request.user, false));
  if (request.group) query["group"] = XLFS_TRY(owner_id(*request.group, true));
  if (request.size_bytes) query["size"] = concat(*request.size_bytes);
  if (request.files) query["files"] = concat(*request.files);
  const Json reply = XLFS_TRY(
      request.verb == "list"
          ? place.site.get("quotas", std::move(query))
          : place.site.post(request.verb == "set" ? "quotas" : "quotas/remove", std::move(query)));
  if (print_as_json(manner, reply)) return {};
  if (request.verb == "remove") {
    print_line("Removed the quota.");
  } else {
    print_quotas(request.verb == "list" ? reply.at("quotas") : Json::array({reply}));
  }
  return {};
}

Result<void> run_top(const Target& target, std::chrono::milliseconds interval, bool once,
                     Manner manner) {
  for (bool has_shown = false, has_failed = false;;) {
    const Result<Json> top = XLFS_TRY(SiteClient::connect(target))
                                 .get("top", {{"interval", concat(interval.count(), "ms")}});
    // A restart of the daemon breaks one round off.
    if (!top && (!has_shown || has_failed)) return top.error();
    has_failed = !top;
    if (has_failed) continue;
    has_shown = true;
    if (!once && !manner.json) begin_screen();
    manner.json ? print_json(to_text(*top)) : print_top(*top);
    if (once || !flush_output()) return {};
  }
}

}  // namespace xlfs
