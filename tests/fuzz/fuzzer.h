#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace xlfs {

using Seeds = std::vector<std::string>;

// Each file NAME_fuzzer.cc defines one of these. tests/fuzz/run links it with libFuzzer, and the
// program fuzz_tests replays the seeds of all.
struct Fuzzer {
  Fuzzer(const char* its_name, void (*its_run)(std::string_view), Seeds (*its_seeds)())
      : name(its_name), run(its_run), seeds(its_seeds) {
    all().push_back(this);
  }

  static std::vector<const Fuzzer*>& all() {
    static std::vector<const Fuzzer*> fuzzers;
    return fuzzers;
  }

  const char* name;
  // Tries one input, and aborts if that breaks an invariant.
  void (*run)(std::string_view input);
  // Sound inputs to start from. Our own encoders make them, for each format that we write.
  Seeds (*seeds)();
};

}  // namespace xlfs
