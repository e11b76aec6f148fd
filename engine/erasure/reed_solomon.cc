#include "engine/erasure/reed_solomon.h"

#include <isa-l/erasure_code.h>

#include <algorithm>
#include <cstring>

#include "engine/erasure/bitrot.h"

namespace xlfs {
namespace {

using Matrix = std::vector<unsigned char>;

// The most bytes that ISA-L's tables take for each coefficient. Their layout depends on ISA-L's
// version and on the processor, so they are only ever made and used whole.
constexpr size_t kTableBytes = 32;

Matrix invert(Matrix square, int order) {
  Matrix inverse(square.size());
  invariant(gf_invert_matrix(square.data(), inverse.data(), order) == 0, "singular coding matrix");
  return inverse;
}

// Appends the product of a row and a square matrix, both of this width, to `out`.
void append_product(const unsigned char* row, const Matrix& square, size_t width, Matrix& out) {
  for (size_t column = 0; column < width; ++column) {
    unsigned char& cell = out.emplace_back(0);
    for (size_t i = 0; i < width; ++i) cell ^= gf_mul(row[i], square[i * width + column]);
  }
}

// The coding matrix for `data` data shards, with rows for as many parity shards as can follow. A
// row does not depend on how many come after it.
Matrix make_rows(int data) {
  const auto width = static_cast<size_t>(data);
  Matrix vandermonde(kMaxDrives * width);
  for (size_t row = 0; row < kMaxDrives; ++row) {
    unsigned char power = 1;
    for (size_t column = 0; column < width; ++column) {
      vandermonde[row * width + column] = power;
      power = gf_mul(power, static_cast<unsigned char>(row));
    }
  }
  const Matrix top = invert(Matrix(vandermonde.data(), vandermonde.data() + width * width), data);
  Matrix rows;
  for (size_t row = 0; row < kMaxDrives; ++row)
    append_product(vandermonde.data() + row * width, top, width, rows);
  return rows;
}

const Matrix& rows_for(int data) {
  static const auto* const kRows = [] {
    auto* rows = new std::array<Matrix, kMaxDrives + 1>;
    for (int count = 1; count <= kMaxDrives; ++count) (*rows)[count] = make_rows(count);
    return rows;
  }();
  return (*kRows)[data];
}

// `rows` has a coefficient for each input of each output.
void multiply(const unsigned char* rows, size_t size, std::span<const char* const> inputs,
              std::span<char* const> outputs) {
  if (outputs.empty() || size == 0) return;
  // ISA-L's signature lacks const.
  std::array<unsigned char*, kMaxDrives> in{};
  std::array<unsigned char*, kMaxDrives> out{};
  for (size_t i = 0; i < inputs.size(); ++i) {
    in[i] = reinterpret_cast<unsigned char*>(const_cast<char*>(inputs[i]));
  }
  for (size_t i = 0; i < outputs.size(); ++i) out[i] = reinterpret_cast<unsigned char*>(outputs[i]);
  const auto width = static_cast<int>(inputs.size());
  const auto height = static_cast<int>(outputs.size());
  Matrix tables(inputs.size() * outputs.size() * kTableBytes);
  ec_init_tables(width, height, const_cast<unsigned char*>(rows), tables.data());
  ec_encode_data(static_cast<int>(size), width, height, tables.data(), in.data(), out.data());
}

}  // namespace

void encode_parity(const Layout& layout, size_t size, std::span<const char* const> data, int first,
                   std::span<char* const> outputs) {
  multiply(rows_for(layout.data).data() + static_cast<size_t>(first) * data.size(), size, data,
           outputs);
}

void compute_shards(const Layout& layout, size_t size, std::span<const std::string_view> shards,
                    std::span<char* const> outputs) {
  if (std::ranges::count(outputs, nullptr) == std::ssize(outputs)) return;
  const auto width = static_cast<size_t>(layout.data);
  const Matrix& rows = rows_for(layout.data);
  std::vector<const char*> inputs;
  Matrix square;
  for (size_t shard = 0; shard < shards.size() && inputs.size() < width; ++shard) {
    if (shards[shard].empty()) continue;
    inputs.push_back(shards[shard].data());
    square.insert(square.end(), rows.data() + shard * width, rows.data() + (shard + 1) * width);
  }
  invariant(inputs.size() == width, "too few shards to decode");

  // The inverse gives the data shards, and a shard's own row gives it from those.
  const Matrix inverse = invert(square, layout.data);
  Matrix wanted;
  std::vector<char*> places;
  for (size_t shard = 0; shard < outputs.size(); ++shard) {
    if (outputs[shard] == nullptr) continue;
    places.push_back(outputs[shard]);
    append_product(rows.data() + shard * width, inverse, width, wanted);
  }
  multiply(wanted.data(), size, inputs, places);
}

std::string decode_block(const Layout& layout, size_t block_size,
                         std::span<const std::string_view> shards) {
  const size_t size = layout.shard_size(block_size);
  std::string block(size * layout.data, '\0');
  std::array<char*, kMaxDrives> missing{};
  for (int shard = 0; shard < layout.data; ++shard) {
    char* const place = block.data() + shard * size;
    if (shards[shard].empty()) missing[shard] = place;
    shards[shard].copy(place, size);
  }
  compute_shards(layout, size, shards, missing);
  block.resize(block_size);
  return block;
}

DataShards::DataShards(const Layout& layout, std::string_view block)
    : size_(layout.shard_size(block.size())), count_(layout.data) {
  const size_t whole = size_ == 0 ? 0 : block.size() / size_;
  if (whole < count_) {
    padded_ = block.substr(whole * size_);
    padded_.resize((count_ - whole) * size_);
  }
  for (size_t shard = 0; shard < count_; ++shard) {
    shards_[shard] =
        shard < whole ? block.data() + shard * size_ : padded_.data() + (shard - whole) * size_;
  }
}

std::string encode_shard_file(const Layout& layout, int position, std::string_view bytes) {
  const int shard = layout.shard_at[position];
  std::string file(layout.file_size(bytes.size()), '\0');
  for (uint64_t block = 0; block < layout.block_count(bytes.size()); ++block) {
    const DataShards data(layout, bytes.substr(block * layout.block_bytes, layout.block_bytes));
    char* const frame = file.data() + layout.file_offset(block);
    char* const body = frame + kHashBytes;
    if (shard < layout.data) {
      std::memcpy(body, data[shard].data(), data.size());
    } else {
      encode_parity(layout, data.size(), data.all(), shard, std::array{body});
    }
    std::memcpy(frame, hash_shard({body, data.size()}).data(), kHashBytes);
  }
  return file;
}

std::optional<std::string> decode_shard_files(const Layout& layout, uint64_t size_bytes,
                                              std::span<const std::string_view> files) {
  std::string bytes;
  for (uint64_t block = 0; block < layout.block_count(size_bytes); ++block) {
    const uint64_t block_size = layout.block_size(size_bytes, block);
    const uint64_t size = layout.shard_size(block_size);
    std::array<std::string_view, kMaxDrives> shards{};
    int found = 0;
    for (int shard = 0; shard < layout.drives() && found < layout.data; ++shard) {
      const std::string_view file = files[layout.position_of(shard)];
      if (file.size() != layout.file_size(size_bytes)) continue;
      const std::string_view frame = file.substr(layout.file_offset(block), kHashBytes + size);
      if (!is_sound_frame(frame, size)) continue;
      shards[shard] = frame.substr(kHashBytes);
      ++found;
    }
    if (found < layout.data) return std::nullopt;
    std::string decoded = decode_block(layout, block_size, shards);
    if (bytes.empty()) {
      bytes = std::move(decoded);
    } else {
      bytes += decoded;
    }
  }
  return bytes;
}

}  // namespace xlfs
