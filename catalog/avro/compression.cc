#include "catalog/avro/compression.h"

#include <bzlib.h>
#include <snappy.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <functional>
#include <memory>
#include <span>

namespace xlfs::avro {
namespace {

constexpr int kRawDeflate = -MAX_WBITS;
constexpr int kGzip = MAX_WBITS + 16;

struct Step {
  enum class State { kMore, kEnd, kBroken };

  State state;
  size_t written_bytes;
};

Error broken(std::string_view codec) {
  return Error(ErrorCode::kCorrupt, "its ", codec, " data is damaged or cut short");
}

Error too_large(size_t limit_bytes) {
  return Error(ErrorCode::kTooLarge, "it expands to more than ", limit_bytes, " bytes");
}

// `fill` has all of the input, so a step that neither ends nor writes means that it is cut short.
Result<std::string> drain(std::string_view codec, size_t limit_bytes,
                          const std::function<Step(std::span<char>)>& fill) {
  std::string plain;
  for (size_t size = 0;;) {
    plain.resize(std::min(std::max<size_t>(2 * size, 4096), limit_bytes + 1));
    const Step step = fill(std::span(plain).subspan(size));
    size += step.written_bytes;
    if (size > limit_bytes) return too_large(limit_bytes);
    if (step.state == Step::State::kEnd) {
      plain.resize(size);
      return plain;
    }
    if (step.state == Step::State::kBroken || step.written_bytes == 0) return broken(codec);
  }
}

Step::State state_of(bool ended, bool sound) {
  if (ended) return Step::State::kEnd;
  return sound ? Step::State::kMore : Step::State::kBroken;
}

Result<std::string> inflate_all(std::string_view bytes, int window_bits, size_t limit_bytes) {
  z_stream stream{};
  invariant(inflateInit2(&stream, window_bits) == Z_OK, "zlib cannot start");
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ender(&stream, inflateEnd);
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream.avail_in = bytes.size();
  return drain("deflate", limit_bytes, [&](std::span<char> out) {
    stream.next_out = reinterpret_cast<Bytef*>(out.data());
    stream.avail_out = out.size();
    const int status = inflate(&stream, Z_NO_FLUSH);
    return Step{state_of(status == Z_STREAM_END, status == Z_OK), out.size() - stream.avail_out};
  });
}

Result<std::string> bunzip(std::string_view bytes, size_t limit_bytes) {
  bz_stream stream{};
  invariant(BZ2_bzDecompressInit(&stream, 0, 0) == BZ_OK, "libbz2 cannot start");
  const std::unique_ptr<bz_stream, int (*)(bz_stream*)> ender(&stream, BZ2_bzDecompressEnd);
  stream.next_in = const_cast<char*>(bytes.data());
  stream.avail_in = bytes.size();
  return drain("bzip2", limit_bytes, [&](std::span<char> out) {
    stream.next_out = out.data();
    stream.avail_out = out.size();
    const int status = BZ2_bzDecompress(&stream);
    return Step{state_of(status == BZ_STREAM_END, status == BZ_OK), out.size() - stream.avail_out};
  });
}

Result<std::string> unzstd(std::string_view bytes, size_t limit_bytes) {
  const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(),
                                                                   ZSTD_freeDCtx);
  invariant(context != nullptr, "libzstd cannot start");
  ZSTD_inBuffer input{bytes.data(), bytes.size(), 0};
  return drain("zstandard", limit_bytes, [&](std::span<char> out) {
    ZSTD_outBuffer output{out.data(), out.size(), 0};
    size_t status = 0;
    // A block may hold several frames, and a call stops at the end of each.
    do {
      status = ZSTD_decompressStream(context.get(), &output, &input);
    } while (status == 0 && input.pos < input.size);
    return Step{state_of(status == 0, ZSTD_isError(status) == 0), output.pos};
  });
}

Result<std::string> unsnappy(std::string_view bytes, size_t limit_bytes) {
  constexpr size_t kCrcBytes = 4;
  if (bytes.size() < kCrcBytes) return broken("snappy");
  uint32_t stated_crc = 0;
  for (const char byte : bytes.substr(bytes.size() - kCrcBytes)) {
    stated_crc = stated_crc << 8 | static_cast<uint8_t>(byte);
  }
  bytes.remove_suffix(kCrcBytes);

  size_t size = 0;
  if (!snappy::IsValidCompressedBuffer(bytes.data(), bytes.size()) ||
      !snappy::GetUncompressedLength(bytes.data(), bytes.size(), &size)) {
    return broken("snappy");
  }
  if (size > limit_bytes) return too_large(limit_bytes);
  std::string plain;
  if (!snappy::Uncompress(bytes.data(), bytes.size(), &plain) ||
      crc32_z(0, reinterpret_cast<const Bytef*>(plain.data()), plain.size()) != stated_crc) {
    return broken("snappy");
  }
  return plain;
}

}  // namespace

Result<Codec> codec_named(std::string_view name) {
  if (name == "null") return Codec::kNull;
  if (name == "deflate") return Codec::kDeflate;
  if (name == "snappy") return Codec::kSnappy;
  if (name == "zstandard") return Codec::kZstandard;
  if (name == "bzip2") return Codec::kBzip2;
  return Error(ErrorCode::kUnsupported, "its codec '", printable(name.substr(0, 32)),
               "' is none of null, deflate, snappy, zstandard and bzip2");
}

Result<std::string> decompress(Codec codec, std::string_view block, size_t limit_bytes) {
  switch (codec) {
    case Codec::kNull:
      break;
    case Codec::kDeflate:
      return inflate_all(block, kRawDeflate, limit_bytes);
    case Codec::kSnappy:
      return unsnappy(block, limit_bytes);
    case Codec::kZstandard:
      return unzstd(block, limit_bytes);
    case Codec::kBzip2:
      return bunzip(block, limit_bytes);
  }
  if (block.size() > limit_bytes) return too_large(limit_bytes);
  return std::string(block);
}

Result<std::string> gunzip(std::string_view bytes, size_t limit_bytes) {
  return inflate_all(bytes, kGzip, limit_bytes);
}

std::string gzip(std::string_view bytes) {
  constexpr int kUsualMemoryLevel = 8;
  z_stream stream{};
  invariant(deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, kGzip, kUsualMemoryLevel,
                         Z_DEFAULT_STRATEGY) == Z_OK,
            "zlib cannot start");
  const std::unique_ptr<z_stream, int (*)(z_stream*)> ender(&stream, deflateEnd);
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  invariant(deflate(&stream, Z_FINISH) == Z_STREAM_END, "zlib needed more room than it asked for");
  packed.resize(stream.total_out);
  return packed;
}

}  // namespace xlfs::avro
