#include "peersync/remote/fetched_credentials.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "engine/base/descriptor.h"
#include "engine/base/time_format.h"
#include "peersync/http/client.h"
#include "peersync/http/syntax.h"
#include "peersync/protocol/json.h"
#include "peersync/protocol/xml.h"

namespace xlfs::remote {
namespace {

constexpr std::chrono::seconds kFetchPatience(30);
constexpr size_t kMaxAnswerBytes = size_t{1} << 20;

// `field` gives the text of a field by its name, or "".
template <typename Field>
Result<SessionCredentials> credentials_in(const Field& field) {
  SessionCredentials found{{field("AccessKeyId"), field("SecretAccessKey")}, field("SessionToken")};
  if (found.session_token.empty()) found.session_token = field("Token");
  if (found.credentials.access_key.empty() || found.credentials.secret_key.empty())
    return invalid("its answer lacks AccessKeyId or SecretAccessKey");
  const std::string expiry = field("Expiration");
  found.expires_at = parse_rfc3339(expiry);
  if (!found.expires_at && !expiry.empty())
    return invalid("its Expiration is not a time such as 2026-03-01T18:00:00Z");
  return found;
}

// The command leads a process group of its own, and starts with every signal as usual.
Result<pid_t> spawn_shell(const std::string& command, int output) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, output, STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  posix_spawnattr_t manner;
  posix_spawnattr_init(&manner);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&manner, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&manner, &signals);
  posix_spawnattr_setflags(&manner,
                           POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETPGROUP);
  std::array<std::string, 3> words = {"sh", "-c", command};
  std::array<char*, 4> arguments = {words[0].data(), words[1].data(), words[2].data(), nullptr};
  pid_t child = 0;
  const int failure = posix_spawn(&child, "/bin/sh", &files, &manner, arguments.data(), environ);
  posix_spawnattr_destroy(&manner);
  posix_spawn_file_actions_destroy(&files);
  if (failure != 0) return system_error(failure, "cannot start /bin/sh");
  return child;
}

// Gives nothing if the writer takes too long, or writes too much.
std::optional<std::string> read_patiently(int input) {
  const SteadyTime end = steady_now() + kFetchPatience;
  std::string text;
  std::array<char, 4096> block{};
  while (steady_now() < end && text.size() <= kMaxAnswerBytes) {
    pollfd readable{input, POLLIN, 0};
    if (poll(&readable, 1, 100) <= 0) continue;
    const ssize_t count = read(input, block.data(), block.size());
    if (count == 0) return text;
    if (count > 0) text.append(block.data(), static_cast<size_t>(count));
  }
  return std::nullopt;
}

Result<std::string> body_of(http::Client& client, http::ClientRequest request) {
  request.stall_timeout = kFetchPatience;
  request.max_reply_bytes = kMaxAnswerBytes;
  http::ClientResponse reply = XLFS_TRY(client.send(request));
  if (reply.ok()) return std::move(reply.body);
  // The message is left out, since a server may quote the token in it.
  const auto document = parse_xml(reply.body, "ErrorResponse");
  const XmlElement* const error = document ? document->find("Error") : nullptr;
  return Error(reply.status >= 500 ? ErrorCode::kUnavailable : ErrorCode::kAccessDenied,
               client.endpoint().url, " answers HTTP ", reply.status, error != nullptr ? " " : "",
               error != nullptr ? printable(error->text_of("Code")) : "");
}

}  // namespace

Result<SessionCredentials> parse_credentials_json(std::string_view text) {
  const auto document = parse_json(text);
  if (!document || !document->is_object()) return invalid("its answer is not a JSON object");
  if (document->contains("Version") && document->at("Version") != 1)
    return invalid("its answer has a Version other than 1");
  return credentials_in([&](const char* name) { return std::string(text_at(*document, name)); });
}

Result<SessionCredentials> parse_credentials_xml(std::string_view text) {
  const auto document = parse_xml(text, "AssumeRoleWithWebIdentityResponse");
  const XmlElement* found = document ? document->find("AssumeRoleWithWebIdentityResult") : nullptr;
  if (found != nullptr) found = found->find("Credentials");
  if (found == nullptr)
    return invalid("the answer is not that of a token service; set AWS_ENDPOINT_URL_STS");
  return credentials_in([&](const char* name) { return std::string(trim(found->text_of(name))); });
}

Result<SessionCredentials> credentials_from_process(const std::string& command) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return system_error(errno, "cannot make a pipe");
  const Descriptor input(ends[0]);
  const Result<pid_t> child = spawn_shell(command, Descriptor(ends[1]).get());
  if (!child) return child.error();
  const std::optional<std::string> text = read_patiently(input.get());
  if (!text) kill(-*child, SIGKILL);
  int status = 0;
  while (waitpid(*child, &status, 0) < 0 && errno == EINTR) {
  }
  if (!text)
    return Error(ErrorCode::kUnavailable, "it took over 30 seconds, or printed over 1 MiB");
  if (status != 0)
    return Error(ErrorCode::kAccessDenied, "it failed; run the command by hand to see why");
  return parse_credentials_json(*text);
}

Result<SessionCredentials> credentials_for(const WebIdentity& identity, const std::string& url) {
  const Descriptor file(open(identity.token_file.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return system_error(errno, "cannot read that file");
  http::Parameters form = {
      {"Action", "AssumeRoleWithWebIdentity"},
      {"Version", "2011-06-15"},
      {"RoleSessionName", identity.session_name.empty() ? "xlfs" : identity.session_name},
      {"WebIdentityToken", std::string(trim(file.read_to_end()))}};
  if (!identity.role_arn.empty()) form.emplace_back("RoleArn", identity.role_arn);
  http::ClientRequest request{.method = "POST", .path = "/", .body = http::format_query(form)};
  request.headers.set("Content-Type", "application/x-www-form-urlencoded");
  http::Endpoint service = XLFS_TRY(http::Endpoint::parse(url));
  service.obeys_proxy_variables = true;
  http::Client client(std::move(service));
  return parse_credentials_xml(XLFS_TRY(body_of(client, std::move(request))));
}

Result<SessionCredentials> credentials_of_instance(const std::string& url) {
  http::Client client(XLFS_TRY(http::Endpoint::parse(url)));
  http::ClientRequest session{.method = "PUT", .path = "/latest/api/token"};
  session.headers.set("X-aws-ec2-metadata-token-ttl-seconds", "60");
  http::ClientRequest request{.path = "/latest/meta-data/iam/security-credentials/"};
  request.headers.set("X-aws-ec2-metadata-token", trim(XLFS_TRY(body_of(client, session))));
  request.path += trim(XLFS_TRY(body_of(client, request)));
  return parse_credentials_json(XLFS_TRY(body_of(client, request)));
}

}  // namespace xlfs::remote
