#include <sys/mman.h>

#include <algorithm>
#include <cstdint>

#include "engine/base/descriptor.h"
#include "engine/base/text.h"
#include "fusefs/config/options.h"
#include "fusefs/config/spelling.h"
#include "fusefs/config/variables.h"

// The input is tried as the value of -o, as a config file, as a file of variables, and as a
// mistyped name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace xlfs;
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  SiteConfig config;
  static_cast<void>(apply_options(config, text, "/nonexistent"));

  const Descriptor file(memfd_create("config", MFD_CLOEXEC));
  invariant(write(file.get(), data, size) == static_cast<ssize_t>(size), "cannot hold the input");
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
  return 0;
}
