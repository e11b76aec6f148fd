// The command `xlfs drill`, which commands.h declares.

#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "engine/base/duration.h"
#include "fusefs/cli/commands.h"
#include "fusefs/cli/site_client.h"
#include "fusefs/host/terminal.h"

namespace xlfs {
namespace {

// The statuses that a shell gives.
constexpr int kCannotRun = 127;
constexpr int kKilledBySignal = 128;

// The copy shows past permissions only, so no other process may see it. Root's program may run as
// another user, and so gets the copy at an open path, in a mount namespace of its own.
Result<void> enter_copy(const std::string& directory) {
  const std::string hidden = directory + "/private/copy";
  const std::string shown = geteuid() == 0 ? directory + "/copy" : hidden;
  if (shown != hidden &&
      (unshare(CLONE_NEWNS) != 0 || mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0 ||
       mount(hidden.c_str(), shown.c_str(), nullptr, MS_BIND, nullptr) != 0))
    return system_error(errno, "cannot show the copy to the program");
  if (chdir(shown.c_str()) != 0) return system_error(errno, "cannot enter " + shown);
  setenv("XLFS_DRILL", shown.c_str(), 1);
  setenv("PWD", shown.c_str(), 1);
  return {};
}

int run_in_copy(const std::string& directory, std::vector<std::string> program) {
  // A relative path is meant from where the command was typed.
  if (program[0].find('/') != std::string::npos) program[0] = std::filesystem::absolute(program[0]);
  flush_output();
  const pid_t child = fork();
  if (child == 0) {
    std::vector<char*> words;
    for (std::string& word : program) words.push_back(word.data());
    words.push_back(nullptr);
    const Result<void> entered = enter_copy(directory);
    std::signal(SIGPIPE, SIG_DFL);
    if (entered) execvp(words[0], words.data());
    print_notice(
        (entered ? system_error(errno, "cannot run " + program[0]) : entered.error()).message);
    _exit(kCannotRun);
  }
  int status = 0;
  if (child < 0 || waitpid(child, &status, 0) < 0) return kCannotRun;
  return WIFEXITED(status) ? WEXITSTATUS(status) : kKilledBySignal + WTERMSIG(status);
}

}  // namespace

Result<int> run_drill(const Target& target, const std::string& when,
                      const std::vector<std::string>& program) {
  SiteClient site = XLFS_TRY(SiteClient::connect(target));
  SiteClient second_line = XLFS_TRY(SiteClient::connect(target));
  // Only the program's name is recorded, since its arguments may be private.
  const Json drill = XLFS_TRY(
      site.follow("drill", {{"at", when}, {"program", std::string(last_segment_of(program[0]))}},
                  [&](const Json& copy) {
                    const int status = run_in_copy(text(copy.at("directory")), program);
                    // If this fails the daemon has gone, which the first call then reports.
                    std::ignore = second_line.post(
                        "drill/end", {{"id", text(copy.at("id"))}, {"status", concat(status)}});
                  }));
  const auto took = std::chrono::ceil<std::chrono::milliseconds>(
      std::chrono::duration<double>(drill.at("seconds").get<double>()));
  const int status = drill.at("exit_status").is_null() ? 1 : drill.at("exit_status").get<int>();
  print_notice(concat("the drill at ", text(drill.at("at")),
                      status == 0 ? " succeeded" : concat(" failed with status ", status),
                      " after ", format_duration(took)));
  return status;
}

}  // namespace xlfs
