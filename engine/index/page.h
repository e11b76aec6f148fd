#pragma once

#include <memory>
#include <span>

#include "engine/base/codec.h"
#include "engine/base/result.h"
#include "engine/drive/drive_mask.h"

namespace xlfs {

// Names one page of the index. Since it has the page's checksum, no other bytes can pass for the
// page: neither damaged ones, nor older ones that a lost write has left in its place.
struct PageRef {
  // The number of its file, and the drives that have that file.
  uint64_t file = 0;
  DriveMask drives;
  uint64_t offset = 0;
  uint64_t size_bytes = 0;
  uint64_t checksum = 0;

  void encode(Encoder& out) const;
  static PageRef decode(Decoder& in);
  friend bool operator==(const PageRef&, const PageRef&) = default;
};

// An immutable, sorted run of keys and values. The values of a *leaf*, which has the height 0, are
// rows. A higher page has an item for each page below it: that page's last key, and its PageRef.
class Page {
 public:
  struct Item {
    std::string_view key;
    std::string_view value;
  };

  // The page before compression. `items` must not be empty.
  static std::string encode(int height, std::span<const Item> items);
  static Result<std::shared_ptr<const Page>> decode(std::string bytes);
  // These two convert between that form and the one that is stored on a drive.
  static std::string to_stored(std::string_view bytes);
  static Result<std::string> from_stored(std::string_view stored);

  int height() const { return height_; }
  // Never empty. The views last as long as the page.
  const std::vector<Item>& items() const { return items_; }
  uint64_t memory_bytes() const { return bytes_.size() + items_.capacity() * sizeof(Item); }
  // The page below that `item` names.
  static PageRef child_of(const Item& item);

 private:
  std::string bytes_;
  int height_ = 0;
  std::vector<Item> items_;
};

}  // namespace xlfs
