// `xlfs refill`, which makes a site that has lost too many drives anew from a peer.

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <thread>

#include "fusefs/cli/site_client.h"
#include "fusefs/config/protection.h"
#include "fusefs/config/root_credentials.h"
#include "fusefs/daemon/daemon.h"
#include "fusefs/daemon/process.h"
#include "fusefs/host/lost_site.h"
#include "fusefs/host/terminal.h"
#include "peersync/http/tls.h"

namespace xlfs {
namespace {

constexpr auto kStartPollInterval = 20ms;

// The site's daemon, without a mount, for as long as the refill takes.
class RefillDaemon {
 public:
  RefillDaemon() = default;
  RefillDaemon(const RefillDaemon&) = delete;
  RefillDaemon& operator=(const RefillDaemon&) = delete;
  ~RefillDaemon() { std::ignore = stop(); }

  // Call this with no other thread running.
  Result<SiteClient> start(const DaemonRequest& request) {
    flush_output();
    pid_ = XLFS_TRY(fork_dependent());
    if (pid_ == 0) {
      const Result<void> ran = run_daemon(request, false);
      if (!ran) print_notice(ran.error().message);
      _exit(ran ? 0 : 1);
    }
    for (; waitpid(pid_, nullptr, WNOHANG) == 0; std::this_thread::sleep_for(kStartPollInterval)) {
      if (auto site = SiteClient::connect({request.source}); site && site->get("status"))
        return site;
    }
    pid_ = 0;
    return Error(ErrorCode::kUnavailable, "the new site has not started");
  }

  Result<void> stop() {
    if (pid_ <= 0) return {};
    kill(pid_, SIGTERM);
    int status = 0;
    if (waitpid(std::exchange(pid_, 0), &status, 0) > 0 && status == 0) return {};
    return Error(ErrorCode::kIo, "the new site has not stopped cleanly");
  }

 private:
  pid_t pid_ = 0;
};

// The peer's entry for which `field` is `value`, or null.
Json entry_for_site(const Json& status, const char* field, std::string_view value) {
  for (const Json& site : status.at("peers")) {
    if (text(site.at(field)) == value) return site;
  }
  return {};
}

Result<RefillNote> identify(const LostSite& lost, const Json& peer, const RefillRequest& request) {
  if (lost.note()) return *lost.note();
  if (lost.id().is_nil() && request.name.empty())
    return invalid("no drive is left to say which site this was; give its name with --name");
  const Json entry = request.name.empty() ? entry_for_site(peer, "deployment_id", lost.id().str())
                                          : entry_for_site(peer, "name", request.name);
  if (entry.is_null() || (!lost.id().is_nil() && entry.at("deployment_id") != lost.id().str())) {
    return Error(ErrorCode::kNotFound, request.url,
                 " does not have this site as a peer; give the URL of one that does");
  }
  // With no drive left to lock, only this keeps a mistyped name from removing a site that works.
  if (lost.id().is_nil() && entry.at("online"))
    return invalid("the peer still reaches ", text(entry.at("name")), " at ", text(entry.at("url")),
                   "; stop that site first");
  const Json& bandwidth = entry.at("bandwidth_bytes_per_s");
  return RefillNote{Uuid::parse(text(entry.at("deployment_id"))).value_or(Uuid()),
                    text(entry.at("name")),
                    text(entry.at("url")),
                    text(peer.at("name")),
                    text(entry.at("mode")),
                    bandwidth.is_null() ? 0 : bandwidth.get<uint64_t>()};
}

class Refill {
 public:
  Refill(const RefillRequest& request, DaemonRequest daemon, SiteConfig config,
         Credentials peer_root, SiteClient peer)
      : request_(request),
        daemon_request_(std::move(daemon)),
        config_(std::move(config)),
        peer_root_(std::move(peer_root)),
        peer_(std::move(peer)) {}

  // Each step can be repeated, so running the command again goes on after an interruption.
  Result<void> run(Manner manner) {
    XLFS_TRY(prepare_drives(manner));
    if (const Result<void> filled = fill(); !filled) {
      return Error(filled.error().code, filled.error().message,
                   "; fix that and run the same command again");
    }
    XLFS_TRY(LostSite::end_refill(config_));
    print_line(concat("Refilled ", note_.name, ". Start it as usual. It is passive until you run ",
                      "`xlfs role SITE active`."));
    return {};
  }

 private:
  bool has_peers_root() const {
    return std::tie(config_.root->access_key, config_.root->secret_key) ==
           std::tie(peer_root_.access_key, peer_root_.secret_key);
  }

  // Whether the peer has any other peer than this site.
  bool is_large_group(const Json& status) const {
    return std::ranges::any_of(status.at("peers"),
                               [this](const Json& site) { return site.at("name") != note_.name; });
  }

  Result<void> prepare_drives(Manner manner) {
    LostSite lost = XLFS_TRY(LostSite::examine(config_));
    const auto status = peer_.get("status");
    if (!status)
      return Error(status.error().code, "cannot ask ", request_.url, ": ", status.error().message);
    note_ = XLFS_TRY(identify(lost, *status, request_));
    if (status->at("role") != "active")
      return invalid("the peer is passive; promote it first with `xlfs role SITE active` there");
    if (is_large_group(*status) && !has_peers_root() && !peer_.is_confidential())
      return invalid("the peer must be told this site's root password, so give an https URL");
    if (!lost.note()) {
      XLFS_TRY(ask(manner, "refill",
                   concat("Make ", note_.name, " anew from ", request_.url,
                          "? It will lack the changes that it had not sent there.")));
    }
    XLFS_TRY(lost.set_aside(note_));
    for (const std::string& drive : lost.remaining_drives()) {
      print_line(concat("Kept what was left on ", drive, " in ", drive, '/',
                        LostSite::remains_directory(note_.lost_site)));
    }
    return {};
  }

  // A site can join a larger group only at the invitation of a member.
  Result<void> join(SiteClient& own, const Json& status) {
    const bool is_invited = is_large_group(status);
    Json body = is_invited ? Json{{"name", note_.name}, {"url", note_.url}}
                           : Json{{"name", note_.peer_name},
                                  {"url", request_.url},
                                  {"own_name", note_.name},
                                  {"own_url", note_.url}};
    if (!has_peers_root()) {
      const Credentials& other = is_invited ? *config_.root : peer_root_;
      body["access_key"] = other.access_key;
      body["secret_key"] = other.secret_key;
    }
    XLFS_TRY((is_invited ? peer_ : own).post("peers", {}, to_text(body)));
    return {};
  }

  Result<void> fill() {
    RefillDaemon daemon;
    SiteClient own = XLFS_TRY(daemon.start(daemon_request_));
    const std::string id = text(XLFS_TRY(own.get("status")).at("deployment_id"));
    XLFS_TRY(own.post("role", {{"role", "passive"}}));
    const Json status = XLFS_TRY(peer_.get("status"));
    if (!entry_for_site(status, "deployment_id", note_.lost_site.str()).is_null())
      XLFS_TRY(peer_.post("peers/remove", {{"name", note_.name}}));
    if (entry_for_site(status, "deployment_id", id).is_null()) XLFS_TRY(join(own, status));
    XLFS_TRY(peer_.post(
        "peers/set", {{"name", note_.name}, {"bandwidth", concat(note_.bandwidth_bytes_per_s)}}));
    XLFS_TRY(run_sync(peer_, true, std::nullopt));
    XLFS_TRY(run_peer_verify(peer_, note_.name, false, {}));
    XLFS_TRY(daemon.stop());
    // A strict mode would make the peer's writes fail until this site is started again.
    if (note_.mode != "async") {
      print_line(concat("Once ", note_.name, " is up, run this on the peer: xlfs peer set SITE ",
                        note_.name, " --mode ", note_.mode));
    }
    return {};
  }

  const RefillRequest& request_;
  const DaemonRequest daemon_request_;
  const SiteConfig config_;
  const Credentials peer_root_;
  SiteClient peer_;
  RefillNote note_;
};

}  // namespace

Result<void> run_refill(const RefillRequest& request, Manner manner) {
  std::error_code ignored;
  DaemonRequest daemon{.kind = DaemonRequest::Kind::kServe,
                       .source = request.source,
                       .options = request.options,
                       .directory = std::filesystem::current_path(ignored)};
  SiteConfig config = XLFS_TRY(load_config(daemon));
  if (config.drives.empty()) return invalid("SOURCE must be a site's drives or its config file");
  if (config.listen.empty())
    return invalid("the peer must be able to reach this site; give -o listen=HOST:PORT");
  XLFS_TRY(load_protection(config));
  const Credentials peer_root =
      XLFS_TRY(peer_credentials(request.peer_credentials_file)).value_or(*config.root);
  if (!config.certs_dir.empty()) http::trust_authorities_in(config.certs_dir);
  SiteClient peer = XLFS_TRY(SiteClient::connect_as(request.url, peer_root));
  daemon.is_refill = true;
  daemon.options.emplace_back("log_level=error");
  return Refill(request, std::move(daemon), std::move(config), peer_root, std::move(peer))
      .run(manner);
}

}  // namespace xlfs
