#include "catalog/avro/reader.h"

#include <algorithm>

#include "catalog/avro/compression.h"
#include "catalog/avro/schema.h"

namespace xlfs::avro {
namespace {

constexpr std::string_view kMagic = "Obj\x01";
constexpr size_t kSyncBytes = 16;
constexpr size_t kMaxSchemaBytes = size_t{4} << 20;
constexpr size_t kMaxBlockBytes = size_t{256} << 20;
constexpr size_t kMaxPlainBytes = size_t{2} << 30;
constexpr int kMaxDepth = 64;

Error corrupt(std::string_view why) {
  return Error(ErrorCode::kCorrupt, why);
}

// After a bad read, every read gives nothing and ok() is false.
class Input {
 public:
  explicit Input(std::string_view bytes) : rest_(bytes) {}

  int64_t integer() {
    uint64_t zigzag = 0;
    for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      zigzag |= uint64_t{byte & 0x7fU} << shift;
      if (byte < 0x80) return static_cast<int64_t>((zigzag >> 1) ^ (0 - (zigzag & 1)));
    }
    fail();
    return 0;
  }

  std::string_view take(uint64_t size_bytes) {
    if (size_bytes > rest_.size()) fail();
    const std::string_view taken = rest_.substr(0, size_bytes);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  // A negative length becomes a huge one, which fails the read.
  std::string_view bytes() { return take(static_cast<uint64_t>(integer())); }

  // How many items the next run of an array or a map has. 0 ends it.
  uint64_t run_length() {
    const int64_t count = integer();
    if (count >= 0) return count;
    integer();
    return 0 - static_cast<uint64_t>(count);
  }

  void fail() {
    ok_ = false;
    rest_ = {};
  }
  bool ok() const { return ok_; }
  bool at_end() const { return rest_.empty(); }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

struct Header {
  Schema schema;
  Codec codec = Codec::kNull;
  std::string_view sync;
};

Result<Header> read_header(Input& input) {
  if (input.take(kMagic.size()) != kMagic) return corrupt("it is not an Avro file");
  std::string_view schema;
  std::string_view codec = "null";
  while (uint64_t left = input.run_length()) {
    for (; left > 0 && input.ok(); --left) {
      const std::string_view key = input.bytes();
      const std::string_view value = input.bytes();
      if (key == "avro.schema") schema = value;
      if (key == "avro.codec") codec = value;
    }
  }
  const std::string_view sync = input.take(kSyncBytes);
  if (!input.ok()) return corrupt("its header is damaged or cut short");
  if (schema.size() > kMaxSchemaBytes) {
    return Error(ErrorCode::kTooLarge, "its Avro schema is over 4 MiB");
  }
  Header header{XLFS_TRY(parse_schema(schema))};
  header.codec = XLFS_TRY(codec_named(codec));
  header.sync = sync;
  return header;
}

class BlockReader {
 public:
  BlockReader(const Schema& schema, std::span<const int64_t> field_ids, std::string_view block)
      : schema_(schema),
        field_ids_(field_ids),
        input_(block),
        steps_left_(16 * block.size() + 256),
        row_(field_ids.size()) {}

  Result<void> read(uint64_t rows, const RowVisitor& visit) {
    for (; rows > 0 && input_.ok(); --rows) {
      std::fill(row_.begin(), row_.end(), Value{});
      walk(schema_.root, nullptr, true, 0);
      if (input_.ok()) XLFS_TRY(visit(row_));
    }
    if (input_.ok() && input_.at_end()) return {};
    return corrupt("its rows do not match its schema");
  }

 private:
  Value* slot_for(int64_t field_id) {
    const auto found = std::ranges::find(field_ids_, field_id);
    return found == field_ids_.end() ? nullptr : &row_[found - field_ids_.begin()];
  }

  void walk(size_t index, Value* slot, bool picks, int depth) {
    if (steps_left_ == 0 || depth > kMaxDepth) return input_.fail();
    --steps_left_;
    const Type& type = schema_.types[index];
    switch (type.kind) {
      case Type::Kind::kFixed:
        input_.take(type.size_bytes);
        return;
      case Type::Kind::kInteger:
        if (const int64_t value = input_.integer(); slot != nullptr) slot->integer = value;
        return;
      case Type::Kind::kBytes:
        if (const std::string_view value = input_.bytes(); slot != nullptr) slot->text = value;
        return;
      case Type::Kind::kRecord:
        for (const Type::Member& field : type.members) {
          if (!input_.ok()) return;
          walk(field.type, picks ? slot_for(field.field_id) : nullptr, picks, depth + 1);
        }
        return;
      case Type::Kind::kUnion: {
        const auto branch = static_cast<uint64_t>(input_.integer());
        if (branch >= type.members.size()) return input_.fail();
        return walk(type.members[branch].type, slot, picks, depth + 1);
      }
      case Type::Kind::kArray:
      case Type::Kind::kMap:
        return skip_items(type, depth);
    }
  }

  void skip_items(const Type& type, int depth) {
    while (uint64_t left = input_.run_length()) {
      for (; left > 0 && input_.ok(); --left) {
        if (type.kind == Type::Kind::kMap) input_.bytes();
        walk(type.members.front().type, nullptr, false, depth + 1);
      }
    }
  }

  const Schema& schema_;
  const std::span<const int64_t> field_ids_;
  Input input_;
  // A value can take no bytes at all, so the input's end alone does not bound the work.
  uint64_t steps_left_;
  std::vector<Value> row_;
};

}  // namespace

Result<void> read_rows(std::string_view file, std::span<const int64_t> field_ids,
                       const RowVisitor& visit) {
  Input input(file);
  const Header header = XLFS_TRY(read_header(input));
  size_t room_bytes = kMaxPlainBytes;
  while (!input.at_end()) {
    const int64_t rows = input.integer();
    const std::string_view packed = input.bytes();
    if (input.take(kSyncBytes) != header.sync || rows < 0) {
      return corrupt("a block is damaged or cut short");
    }
    const std::string block =
        XLFS_TRY(decompress(header.codec, packed, std::min(room_bytes, kMaxBlockBytes)));
    room_bytes -= block.size();
    XLFS_TRY(BlockReader(header.schema, field_ids, block).read(rows, visit));
  }
  return {};
}

}  // namespace xlfs::avro
