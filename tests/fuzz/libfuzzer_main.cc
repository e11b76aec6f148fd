// Hands libFuzzer the one Fuzzer that this program is linked with.

#include <cstdint>
#include <filesystem>
#include <fstream>

#include "tests/fuzz/fuzzer.h"

// Adds the seeds to the corpus, if the last argument names one.
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  const std::filesystem::path corpus = (*arguments)[*count - 1];
  if (!std::filesystem::is_directory(corpus)) return 0;
  int number = 0;
  for (const std::string& seed : xlfs::Fuzzer::all().front()->seeds()) {
    std::ofstream(corpus / ("seed-" + std::to_string(++number))) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  xlfs::Fuzzer::all().front()->run({reinterpret_cast<const char*>(data), size});
  return 0;
}
