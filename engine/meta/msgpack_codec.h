#pragma once

// This header is slow to compile, so include it only in the files that parse MinIO's formats.
#define MSGPACK_NO_BOOST
#include <msgpack/object.hpp>
#include <msgpack/pack.hpp>
#include <msgpack/unpack.hpp>
#include <span>
#include <string>
#include <string_view>

namespace xlfs {

// Packs values in the forms that MinIO picks, which its signatures depend on.
class MsgpackWriter {
 public:
  MsgpackWriter() = default;
  MsgpackWriter(const MsgpackWriter&) = delete;
  MsgpackWriter& operator=(const MsgpackWriter&) = delete;

  MsgpackWriter& map(size_t size) {
    packer_.pack_map(static_cast<uint32_t>(size));
    return *this;
  }
  MsgpackWriter& array(size_t size) {
    packer_.pack_array(static_cast<uint32_t>(size));
    return *this;
  }
  MsgpackWriter& str(std::string_view text) {
    packer_.pack_str(static_cast<uint32_t>(text.size()));
    return raw(text);
  }
  MsgpackWriter& bin(std::string_view bytes) {
    packer_.pack_bin(static_cast<uint32_t>(bytes.size()));
    return raw(bytes);
  }
  MsgpackWriter& ext(int8_t type, std::string_view bytes) {
    packer_.pack_ext(bytes.size(), type);
    return raw(bytes);
  }
  MsgpackWriter& nil() {
    packer_.pack_nil();
    return *this;
  }
  MsgpackWriter& natural(uint64_t value) {
    packer_.pack_uint64(value);
    return *this;
  }
  MsgpackWriter& integer(int64_t value) {
    if (value <= INT8_MAX) {
      packer_.pack_int64(value);
    } else if (value <= INT16_MAX) {
      packer_.pack_fix_int16(static_cast<int16_t>(value));
    } else if (value <= INT32_MAX) {
      packer_.pack_fix_int32(static_cast<int32_t>(value));
    } else {
      packer_.pack_fix_int64(value);
    }
    return *this;
  }
  MsgpackWriter& object(const msgpack::object& value) {
    packer_.pack(value);
    return *this;
  }
  MsgpackWriter& raw(std::string_view bytes) {
    bytes_ += bytes;
    return *this;
  }

  // For the packer.
  void write(const char* bytes, size_t size) { bytes_.append(bytes, size); }
  std::string& bytes() { return bytes_; }

 private:
  std::string bytes_;
  msgpack::packer<MsgpackWriter> packer_{*this};
};

// Reads a run of values, whose strings point into the input. Here and below, bad input throws an
// exception derived from std::exception.
class MsgpackReader {
 public:
  explicit MsgpackReader(std::string_view input) : input_(input) {}

  msgpack::object next() {
    const size_t left = input_.size() - offset_;
    const msgpack::unpack_limit limit(left, left, left, left, left, kMaxDepth);
    const auto refer = [](msgpack::type::object_type, size_t, void*) { return true; };
    return msgpack::unpack(zone_, input_.data(), input_.size(), offset_, +refer, nullptr, limit);
  }
  // The same as bytes_of(next()), but quicker for short bins, of which xl.meta has two per version.
  std::string_view next_bytes();
  // Starts on other input, and reuses the memory. Values that were read earlier become invalid.
  void restart(std::string_view input) {
    input_ = input;
    offset_ = 0;
    zone_.clear();
  }
  std::string_view rest() const { return input_.substr(offset_); }

 private:
  static constexpr size_t kMaxDepth = 16;
  // Small enough for malloc's per-thread cache.
  static constexpr size_t kChunkBytes = 1000;

  std::string_view input_;
  size_t offset_ = 0;
  msgpack::zone zone_{kChunkBytes};
};

// Takes a str or a bin, and nil as empty.
inline std::string_view bytes_of(const msgpack::object& value) {
  if (value.type == msgpack::type::STR) return {value.via.str.ptr, value.via.str.size};
  if (value.type == msgpack::type::BIN) return {value.via.bin.ptr, value.via.bin.size};
  if (value.is_nil()) return {};
  throw msgpack::type_error();
}

inline std::string_view MsgpackReader::next_bytes() {
  const std::string_view from = rest();
  const size_t width = from.starts_with('\xc4') ? 1 : from.starts_with('\xc5') ? 2 : 0;
  if (width == 0 || from.size() <= width) return bytes_of(next());
  size_t size = 0;
  for (const char byte : from.substr(1, width)) size = size << 8 | static_cast<uint8_t>(byte);
  if (size >= from.size() - width) throw msgpack::type_error();
  offset_ += 1 + width + size;
  return from.substr(1 + width, size);
}

inline int64_t integer_of(const msgpack::object& value) {
  if (value.type == msgpack::type::NEGATIVE_INTEGER) return value.via.i64;
  if (value.type == msgpack::type::POSITIVE_INTEGER) return static_cast<int64_t>(value.via.u64);
  throw msgpack::type_error();
}

inline uint64_t natural_of(const msgpack::object& value, uint64_t limit) {
  if (value.type == msgpack::type::POSITIVE_INTEGER && value.via.u64 <= limit) return value.via.u64;
  throw msgpack::type_error();
}

inline std::span<const msgpack::object> items_of(const msgpack::object& value) {
  if (value.type == msgpack::type::ARRAY) return {value.via.array.ptr, value.via.array.size};
  if (value.is_nil()) return {};
  throw msgpack::type_error();
}

inline std::span<const msgpack::object_kv> fields_of(const msgpack::object& value) {
  if (value.type == msgpack::type::MAP) return {value.via.map.ptr, value.via.map.size};
  if (value.is_nil()) return {};
  throw msgpack::type_error();
}

inline std::string repack(const msgpack::object& value) {
  MsgpackWriter out;
  return std::move(out.object(value).bytes());
}

}  // namespace xlfs
