#include "engine/read/ciphertext.h"

#include "engine/crypto/dare.h"
#include "engine/meta/version_view.h"
#include "engine/parts/part_kinds.h"

namespace xlfs {

ObjectVersion as_ciphertext(std::string_view bucket, std::string_view key, ObjectVersion version) {
  if (!is_sse_c(version.system)) return version;
  const CustomerSeal seal = CustomerSeal::of(bucket, key, version.system);
  std::erase_if(version.system, [](const auto& field) { return describes_bytes(field.first); });
  set_value(version.system, kAsCiphertext, seal.encode());
  version.size_bytes = 0;
  for (PartInfo& part : version.parts)
    version.size_bytes += part.size_bytes = dare::stored_size(part.size_bytes);
  return version;
}

std::shared_ptr<const OpenVersion> as_ciphertext(std::shared_ptr<const OpenVersion> open) {
  if (!is_sse_c(open->version.system)) return open;
  auto made = std::make_shared<OpenVersion>(
      OpenVersion{open->bucket, open->key, as_ciphertext(open->bucket, open->key, open->version)});
  for (const PartPtr& part : open->parts) {
    const auto* const unreadable = dynamic_cast<const UnreadablePart*>(part.get());
    invariant(unreadable != nullptr, "the store has decrypted an SSE-C version");
    const PartInfo& info = made->version.parts[made->parts.size()];
    // The bytes may be lost, or be in a remote tier.
    const bool is_here =
        unreadable->stored() && unreadable->stored()->size_bytes() == info.size_bytes;
    made->parts.push_back(is_here ? unreadable->stored()
                                  : std::make_shared<UnreadablePart>(info, unreadable->why()));
  }
  return made;
}

}  // namespace xlfs
