// Preloaded into a program, this plays ISA-L 2.31 on a processor with GFNI, whose tables have eight
// bytes for each coefficient. With ISAL_MISCOUNTS set, it also gets the last output of three wrong.

#include <isa-l/erasure_code.h>

#include <cstdlib>
#include <vector>

namespace {

constexpr size_t kBytesPerCoefficient = 8;

}  // namespace

extern "C" {

void ec_init_tables(int k, int rows, unsigned char* a, unsigned char* gftbls) {
  for (size_t i = 0; i < static_cast<size_t>(k) * rows; ++i)
    gftbls[i * kBytesPerCoefficient] = a[i];
}

void ec_encode_data(int len, int k, int rows, unsigned char* gftbls, unsigned char** data,
                    unsigned char** coding) {
  const size_t count = static_cast<size_t>(k) * rows;
  std::vector<unsigned char> tables(count * 32);
  for (size_t i = 0; i < count; ++i)
    gf_vect_mul_init(gftbls[i * kBytesPerCoefficient], &tables[i * 32]);
  ec_encode_data_base(len, k, rows, tables.data(), data, coding);
  if (rows == 3 && std::getenv("ISAL_MISCOUNTS") != nullptr) coding[2][len - 1] ^= 1;
}
}
