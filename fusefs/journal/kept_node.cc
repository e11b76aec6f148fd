#include "fusefs/journal/kept_node.h"

#include "fusefs/tree/history_view.h"

namespace xlfs {
namespace {

void put_link(Encoder& out, const Link& link) {
  out.number(static_cast<uint64_t>(link.parent->id)).bytes(link.name);
  out.bytes(link.segment == link.name ? std::string_view() : link.segment);
}

NodeEntry::Name take_link(Decoder& in) {
  NodeEntry::Name link{NodeId{in.number()}, in.string(), in.string()};
  if (link.segment.empty()) link.segment = link.name;
  return link;
}

void put_stored(Encoder& out, const StoredName& name) {
  out.bytes(name.path)
      .time(name.stamp)
      .bytes(name.version.bytes())
      .flag(name.unloaded)
      .bytes(name.etag);
}

StoredName take_stored(Decoder& in) {
  return {in.string(), in.time(), VersionId{in.uuid()}, in.flag(), in.string()};
}

void put_node(Encoder& out, const Node& node) {
  encode(out.number(static_cast<uint64_t>(node.inode)), node.attributes);
  out.flag(node.has_link_record).number(node.size_bytes).number(node.links.size());
  for (const Link& link : node.links) put_link(out, link);
  out.number(node.stored.size());
  for (const StoredName& name : node.stored) put_stored(out, name);
  out.number(node.data_bytes).number(node.foreign_metadata_bytes).flag(node.displaced);
  out.flag(node.at != nullptr);
  if (node.at) {
    const bool is_top = !node.links.empty() && node.links[0].parent->at != node.at;
    out.number(static_cast<uint64_t>(node.present_inode));
    out.bytes(is_top ? node.at->name() : "").bytes(is_top ? node.at->describe() : "");
  }
  out.flag(node.file != nullptr);
  if (!node.file) return;
  const FileState& file = *node.file;
  out.flag(file.stored_is_checkpoint).bytes(file.home).flag(file.orphan.has_value());
  if (file.orphan) put_stored(out.flag(file.orphan->is_linkable), file.orphan->base);
  out.flag(file.displacement.has_value());
  if (!file.displacement) return;
  put_link(out.bytes(file.displacement->bucket), file.displacement->link);
  out.bytes(file.displacement->version.bytes());
}

}  // namespace

Result<KeptNode> KeptNode::decode(std::string_view bytes) {
  Decoder in(bytes);
  KeptNode kept;
  NodeEntry& entry = kept.entry;
  entry.inode = InodeNumber{in.number()};
  entry.attributes = decode_attributes(in);
  entry.has_link_record = in.flag();
  entry.size_bytes = in.up_to(kMaxObjectBytes);
  for (size_t left = in.count(); left > 0 && in.ok(); --left) entry.links.push_back(take_link(in));
  for (size_t left = in.count(); left > 0 && in.ok(); --left)
    entry.stored.push_back(take_stored(in));
  kept.data_bytes = in.number();
  kept.foreign_metadata_bytes = static_cast<uint32_t>(in.up_to(UINT32_MAX));
  kept.displaced = in.flag();
  kept.is_past = in.flag();
  if (kept.is_past) {
    kept.present_inode = InodeNumber{in.number()};
    kept.view_name = in.string();
    kept.view_description = in.string();
  }
  if (in.flag()) {
    kept.stored_is_checkpoint = in.flag();
    kept.home = in.string();
    if (in.flag()) {
      kept.orphan = Orphan{.is_linkable = in.flag()};
      kept.orphan->base = take_stored(in);
    }
    if (in.flag()) kept.displaced_from = Place{in.string(), take_link(in), VersionId{in.uuid()}};
  }
  if (in.ok() && in.at_end()) return kept;
  return Error(ErrorCode::kCorrupt, "the last serving process left a malformed node");
}

void keep_node(KeptMemory& memory, Node& node) {
  if (node.id == kTopNode) return;
  const auto keep_parent = [&](const Link& link) {
    if (!link.parent->kept) keep_node(memory, *link.parent);
  };
  for (const Link& link : node.links) keep_parent(link);
  if (node.file && node.file->displacement) keep_parent(node.file->displacement->link);
  Encoder out;
  out.reserve(256);
  put_node(out, node);
  const Sequence earlier = node.kept ? node.kept.word(KeptNode::kChangedIn).load() : 0;
  const Sequence changed_in = node.unsettled ? std::max<Sequence>(earlier, 1) : 0;
  node.kept = memory.keep(Kept::kNode, out.str(),
                          {static_cast<uint64_t>(node.id), node.kernel_references, changed_in});
}

}  // namespace xlfs
