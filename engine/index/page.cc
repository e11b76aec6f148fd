#include "engine/index/page.h"

#include <zstd.h>

#include "engine/api/object.h"
#include "engine/drive/checked_file.h"

namespace xlfs {
namespace {

constexpr std::string_view kPageKind = "PAGE";
constexpr int kCompressionLevel = 1;
constexpr uint64_t kMaxHeight = 64;
// Pages and their files are far smaller, unless their keys are absurdly long.
constexpr uint64_t kLargestPageBytes = 64 * kMiB;

Error malformed_page() {
  return Error(ErrorCode::kCorrupt, "a page of the index is malformed");
}

}  // namespace

void PageRef::encode(Encoder& out) const {
  out.number(file).number(drives.bits()).number(offset).number(size_bytes).number(checksum);
}

PageRef PageRef::decode(Decoder& in) {
  return {in.number(),
          DriveMask(static_cast<uint32_t>(in.up_to(DriveMask::all(kMaxDrives).bits()))),
          in.up_to(kLargestPageBytes), in.up_to(kLargestPageBytes), in.number()};
}

PageRef Page::child_of(const Item& item) {
  Decoder in(item.value);
  return PageRef::decode(in);
}

std::string Page::encode(int height, std::span<const Item> items) {
  Encoder out;
  out.number(height).number(items.size());
  for (const Item& item : items) out.bytes(item.key).bytes(item.value);
  return out.take();
}

Result<std::shared_ptr<const Page>> Page::decode(std::string bytes) {
  const auto page = std::make_shared<Page>();
  page->bytes_ = std::move(bytes);
  Decoder in(page->bytes_);
  page->height_ = static_cast<int>(in.up_to(kMaxHeight));
  page->items_.resize(in.count());
  for (Item& item : page->items_) item = {in.bytes(), in.bytes()};
  if (!in.ok() || !in.at_end() || page->items_.empty()) return malformed_page();
  return page;
}

std::string Page::to_stored(std::string_view bytes) {
  std::string frame(ZSTD_compressBound(bytes.size()), '\0');
  const size_t size =
      ZSTD_compress(frame.data(), frame.size(), bytes.data(), bytes.size(), kCompressionLevel);
  invariant(ZSTD_isError(size) == 0, "zstd could not compress a page");
  return wrap_checked(kPageKind, {frame.data(), size});
}

Result<std::string> Page::from_stored(std::string_view stored) {
  const std::string_view frame = XLFS_TRY(unwrap_checked(kPageKind, stored));
  // The sizes that stand for an error are past the limit too.
  const uint64_t size = ZSTD_getFrameContentSize(frame.data(), frame.size());
  if (size > kLargestPageBytes) return malformed_page();
  std::string bytes(size, '\0');
  if (ZSTD_decompress(bytes.data(), size, frame.data(), frame.size()) != size)
    return malformed_page();
  return bytes;
}

}  // namespace xlfs
