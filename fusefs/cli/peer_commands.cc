// The commands of commands.h that concern other sites.

#include <iostream>

#include "fusefs/cli/commands.h"
#include "fusefs/cli/site_client.h"
#include "fusefs/config/quantities.h"
#include "fusefs/config/root_credentials.h"
#include "fusefs/host/terminal.h"

namespace xlfs {
namespace {

std::string path_in(const Json& entry) {
  return concat(text(entry.at("bucket")), entry.at("key").is_null() ? "" : "/",
                text(entry.at("key")));
}

// Quotes `word` so that a shell reads it as one word.
std::string shell_word(std::string_view word) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789/.:_-";
  if (word.find_first_not_of(kPlain) == std::string_view::npos) return std::string(word);
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + '\'';
}

// A list may be longer than memory, so each entry is printed as it comes. With --json they make up
// the member `name` of one document, whose other members follow.
Result<Json> print_list(SiteClient& site, std::string_view route, http::Query query,
                        std::string_view name, Manner manner,
                        const std::function<void(const Json&)>& print_entry) {
  bool is_open = false;
  const auto on_entry = [&](const Json& entry) {
    if (!manner.json) return print_entry(entry);
    std::cout << (is_open ? ",\n" : concat("{\"", name, "\": [\n")) << to_text(entry);
    is_open = true;
  };
  Json result = XLFS_TRY(site.list(route, std::move(query), on_entry));
  if (manner.json) {
    print_json(
        concat(is_open ? "\n]," : concat("{\"", name, "\": [],"), to_text(result, 2).substr(1)));
  }
  return result;
}

std::string describe_amount(const Json& peer) {
  if (peer.at("count") == 0) return "nothing";
  return concat(format_count(peer.at("count"), "change"), " (", format_bytes(peer.at("bytes")),
                ")");
}

std::string describe_inbound(const Json& source) {
  const std::string name =
      concat(text(source.at("name")), source.at("removed") ? " (removed)" : "");
  if (source.at("last_heard").is_null()) {
    return concat(name, " has told this site nothing of what it owes; a MinIO site never does.");
  }
  if (source.at("complete_until").is_null()) {
    return concat(
        name, " owes this site ", describe_amount(source),
        " that it has named. Its first copy or a resync is unfinished, so more may be missing.");
  }
  return concat(name, " owes this site ", describe_amount(source), ". That is complete up to ",
                text(source.at("complete_until")),
                "; what it wrote after that cannot be known here.");
}

void print_owed_change(const Json& change) {
  std::string line = concat(text(change.at("peer")), "  ", to_the_second(change.at("time")), "  ",
                            text(change.at("kind")), "  ", path_in(change));
  if (change.at("kind") == "write") line += concat("  ", format_bytes(change.at("size_bytes")));
  if (!change.at("error").is_null()) line += concat("  failed: ", text(change.at("error")));
  print_line(line);
}

void print_remote_conflict(const Json& conflict) {
  print_line(concat(text(conflict.at("path")), " at ", to_the_second(conflict.at("time"))));
  print_line("  " + text(conflict.at("outcome")));
  if (!conflict.at("copy").is_null())
    print_line("  this host's copy: " + text(conflict.at("copy")));
}

void print_conflict(const Json& conflict) {
  if (conflict.contains("copy")) return print_remote_conflict(conflict);
  const auto row = [](const char* label, const Json& version) -> std::vector<std::string> {
    // A key that has no version at all is given as a delete marker of the epoch.
    if (text(version.at("time")).starts_with("1970-01-01T00:00:00"))
      return {concat("  ", label), "no such file", "", "", ""};
    const std::string site = text(version.at(version.at("site").is_null() ? "origin" : "site"));
    return {concat("  ", label), text(version.at("version_id")), text(version.at("time")),
            version.at("delete_marker") ? "deleted" : format_bytes(version.at("size_bytes")),
            site.empty() ? "" : "from " + site};
  };
  print_line(conflict.at("path").is_null() ? path_in(conflict) : text(conflict.at("path")));
  std::vector<std::vector<std::string>> rows = {row("current", conflict.at("current"))};
  for (const Json& loser : conflict.at("losers"))
    rows.push_back(row(loser.value("stranded", false) ? "stranded" : "lost", loser));
  print_table(rows);
}

std::string describe_check(const Json& counts) {
  return concat("Compared ", format_count(counts.at("versions_checked"), "version"), " of ",
                format_count(counts.at("keys_checked"), "key"), ": ",
                format_count(counts.at("differences"), "difference"), ", ",
                counts.at("owed").dump(), " still owed");
}

// Asks only if the removal would leave something on one site alone.
Result<void> confirm_removal(SiteClient& site, const std::string& name) {
  const Json status = XLFS_TRY(site.get("status"));
  for (const Json& peer : status.at("peers")) {
    if (peer.at("name") != name || peer.at("caught_up")) continue;
    XLFS_TRY(check_can_ask(concat(name, " lacks some changes, so peer remove")));
    return confirm(concat(name, " lacks some changes, and will never be sent them. Remove it?"));
  }
  return {};
}

}  // namespace

Result<void> run_peer_add(const Target& target, const NewPeer& peer) {
  Json body = {{"name", peer.name},
               {"url", peer.url},
               {"own_name", peer.own_name},
               {"own_url", peer.own_url}};
  if (!peer.mode.empty()) body["mode"] = peer.mode;
  if (const auto credentials = XLFS_TRY(peer_credentials(peer.credentials_file))) {
    body["access_key"] = credentials->access_key;
    body["secret_key"] = credentials->secret_key;
  }
  XLFS_TRY(XLFS_TRY(SiteClient::connect(target)).post("peers", {}, to_text(body)));
  print_line(concat("Joined ", peer.name, ". `xlfs sync --peers` waits until it has everything."));
  return {};
}

Result<void> run_peer_set(SiteClient& site, const PeerChange& change) {
  http::Query query = {{"name", change.name}};
  if (!change.mode.empty()) query["mode"] = change.mode;
  if (!change.url.empty()) query["url"] = change.url;
  if (change.bandwidth_bytes_per_s) query["bandwidth"] = concat(*change.bandwidth_bytes_per_s);
  XLFS_TRY(site.post("peers/set", std::move(query)));
  return {};
}

Result<void> run_peer_remove(SiteClient& site, const std::string& name, Manner manner) {
  if (!manner.yes) XLFS_TRY(confirm_removal(site, name));
  const Json reply = XLFS_TRY(site.post("peers/remove", {{"name", name}}));
  print_line(concat("Removed ", name, ". Both sites keep their data."));
  for (const Json& other : reply.at("not_told")) {
    print_line(concat(text(other), " could not be told; it will be if it returns."));
  }
  return {};
}

Result<void> run_peer_forget(SiteClient& site, const std::string& name, Manner manner) {
  XLFS_TRY(ask(manner, "peer forget",
               concat("Drop the list of what ", name, " still owed, and .at/", name, "?")));
  XLFS_TRY(site.post("peers/remove", {{"name", name}, {"forget", "true"}}));
  return {};
}

Result<void> run_peer_renew(SiteClient& site, const std::string& name) {
  XLFS_TRY(site.post("peers/renew", {{"name", name}}));
  print_line(
      concat("This site and ", name, " have a new secret, and the old one no longer works."));
  return {};
}

Result<void> run_peer_resync(SiteClient& site, const std::string& name, bool cancel) {
  XLFS_TRY(site.post("peers/resync", {{"name", name}, {"cancel", cancel ? "true" : "false"}}));
  print_line(cancel
                 ? concat("Cancelled. What ", name, " is known to lack is still sent.")
                 : concat("Offering ", name, " every version. `xlfs status` shows the progress, ",
                          "and `xlfs sync --peers` waits for the end."));
  return {};
}

Result<void> run_peer_verify(SiteClient& site, const std::string& name, bool deep, Manner manner) {
  const Json report = XLFS_TRY([&] {
    ProgressLine progress;
    return site.follow("peers/verify", {{"name", name}, {"deep", deep ? "true" : "false"}},
                       [&](const Json& counts) { progress.show(describe_check(counts)); });
  }());
  if (!print_as_json(manner, report)) {
    for (const Json& finding : report.at("findings")) {
      const std::string version = text(finding.at("version_id"));
      print_line(
          concat(finding.at("kind") == "owed" ? "Still owed: " : "Differs: ", path_in(finding),
                 version.empty() ? "" : ", version ", version, ": ", text(finding.at("reason"))));
    }
    print_line(describe_check(report) + '.');
  }
  if (report.at("differences") == 0) return {};
  return Error(ErrorCode::kCorrupt, "this site and ", name,
               " differ; `xlfs peer resync` on the site that has a version sends it again");
}

Result<void> run_owed(SiteClient& site, bool inbound, Manner manner) {
  const Json result = XLFS_TRY(print_list(site, "owed", {{"inbound", inbound ? "true" : "false"}},
                                          "changes", manner, print_owed_change));
  if (manner.json) return {};
  if (result.at("peers").empty()) print_line("This site has no peer.");
  for (const Json& peer : result.at("peers")) {
    print_line(inbound ? describe_inbound(peer)
                       : concat(text(peer.at("name")), peer.at("online") ? "" : " is offline and",
                                " is owed ", describe_amount(peer),
                                peer.at("walking") ? ", and the store is still being gone through."
                                                   : "."));
  }
  if (!inbound && !result.at("peers").empty() && result.at("unsettled_files") != 0) {
    print_line(concat("Not listed: ", format_count(result.at("unsettled_files"), "file"),
                      " with changes that are only in the journal."));
  }
  return {};
}

Result<void> run_conflicts(SiteClient& site, Manner manner) {
  const Json result =
      XLFS_TRY(print_list(site, "conflicts", {}, "conflicts", manner, print_conflict));
  if (manner.json) return {};
  const std::string advice =
      result.value("advice",
                   "Settle each with `xlfs restore PATH VERSION`, naming the side to keep, or keep "
                   "all that is current with --settle.");
  print_line(result.at("count") == 0
                 ? "No conflicts."
                 : concat(format_count(result.at("count"), "conflict"), ". ", advice));
  return {};
}

Result<void> run_resolve_conflicts(SiteClient& site, Manner manner) {
  XLFS_TRY(ask(
      manner, "conflicts --settle",
      "Keep what is current for every conflict? The other versions then expire as old ones do."));
  const Json reply = XLFS_TRY(site.post("conflicts/settle", {}));
  if (print_as_json(manner, reply)) return {};
  print_line(concat("Settled ", format_count(reply.at("count"), "conflict"), '.'));
  return {};
}

Result<void> run_role(const Target& target, const std::string& role, bool takes_over,
                      Manner manner) {
  http::Query query = {{"role", role}};
  if (takes_over) query["take_over"] = "true";
  const Json reply = XLFS_TRY(XLFS_TRY(SiteClient::connect(target)).post("role", std::move(query)));
  if (print_as_json(manner, reply)) return {};
  const char* verb = reply.at("previous_role") == role ? "was already" : "is now";
  print_line(concat("This site ", verb, ' ', role,
                    role == "active" ? "."
                                     : ": it takes writes from peers only. `xlfs sync --peers` "
                                       "waits until they have all that it took before."));
  const Json away = reply.value("away", Json::array());
  const bool has_opened_term = reply.value("opened_term", false);
  if (has_opened_term && away.empty()) {
    print_line("The other sites have handed over all that they had, and are passive.");
    return {};
  }
  for (const Json& name : has_opened_term ? away : Json::array()) {
    print_line(concat("If ", text(name),
                      " returns, it turns passive and follows this site. What it had not delivered "
                      "is then listed by `xlfs conflicts`."));
  }
  const std::string root = reply.at("mountpoint").is_null()
                               ? concat("--site ", shell_word(target.site), " /")
                               : shell_word(text(reply.at("mountpoint")));
  for (const Json& source : reply.at("inbound")) {
    print_line(describe_inbound(source));
    if (source.at("count") != 0) print_line("`xlfs owed --inbound` lists them.");
    if (source.at("watermark").is_null() || reply.at("previous_role") == role) continue;
    const std::string name = text(source.at("name"));
    print_line(concat("If ", name, " is lost, each file here is whole, but they may not all be of ",
                      "one moment. To go back to ", text(source.at("watermark")),
                      ", when they were:"));
    print_line(concat("  xlfs restore ", root, " --at ", shell_word(name)));
  }
  return {};
}

}  // namespace xlfs
