#include <sys/mman.h>

#include <algorithm>

#include "engine/base/descriptor.h"
#include "engine/base/text.h"
#include "fusefs/config/options.h"
#include "fusefs/config/spelling.h"
#include "fusefs/config/variables.h"
#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

// The input is tried as the value of -o, as a config file, as a file of variables, and as a
// mistyped name.
void fuzz(std::string_view text) {
  SiteConfig config;
  static_cast<void>(apply_options(config, text, "/nonexistent"));

  const Descriptor file(memfd_create("config", MFD_CLOEXEC));
  invariant(write(file.get(), text.data(), text.size()) == static_cast<ssize_t>(text.size()),
            "cannot hold the input");
  if (const auto entries = read_config_file(concat("/proc/self/fd/", file.get()))) {
    for (const ConfigEntry& entry : *entries) {
      static_cast<void>(apply_entry(config, entry, "/nonexistent"));
    }
  }

  if (const auto variables = Variables::parse(text, "input")) {
    for (const std::string& name : variables->names()) static_cast<void>(variables->get(name));
  }

  const std::vector<std::string> known = option_spellings();
  const bool is_known = std::find(known.begin(), known.end(), text) != known.end();
  invariant((nearest_word(text, known) == text) == is_known, "a name is not its own nearest");
}

Seeds seeds() {
  Seeds seeds = {"bucket=files,history=30d,parity=2,ro",
                 "drives = \"/d{1...4}\"\nhistory = \"30d\"\n",
                 "export XLFS_ROOT_USER='a b'\r\n# Comment\n"};
  seeds.push_back(option_spellings().front());
  return seeds;
}

const Fuzzer kFuzzer("config", fuzz, seeds);

}  // namespace
}  // namespace xlfs
