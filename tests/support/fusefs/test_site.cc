#include "tests/support/fusefs/test_site.h"

#include "engine/base/text.h"

namespace xlfs {
namespace {

std::pair<std::string_view, std::string_view> split_last(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return {"", path};
  return {path.substr(0, slash), path.substr(slash + 1)};
}

}  // namespace

class TestSite::Reference {
 public:
  Reference(FileSystem& files, NodeId id) : files_(files), id_(id) {}
  ~Reference() { files_.nodes.forget(id_, 1); }
  Reference(const Reference&) = delete;
  Reference& operator=(const Reference&) = delete;
  operator NodeId() const { return id_; }

 private:
  FileSystem& files_;
  NodeId id_;
};

TestSite::TestSite(Versioning versioning, const TestStoreOptions& store, VolumeOptions volume)
    : store_(store), options_(std::move(volume)) {
  options_.bucket = kBucket;
  options_.site = store_->deployment_id();
  store_.make_bucket(kBucket, versioning);
  open_volume().take();
}

TestSite::TestSite(const Shared& shared)
    : store_({.drives = 1}),
      server_(std::in_place, store_, shared.seed),
      options_{.bucket = kBucket, .timers = false, .fsync_stores = shared.fsync_stores} {
  store_.make_bucket(kBucket);
  open_volume().take();
}

Result<void> TestSite::open_volume_on(SiteStore& store, const VolumeOptions& options) {
  volume_.reset();
  volume_ = XLFS_TRY(Volume::open(store, options, store_.clock(), store_.logger()));
  return {};
}

Result<void> TestSite::open_volume() {
  volume_ =
      XLFS_TRY(server_ ? Volume::open(*server_, options_, store_.clock(), store_.logger())
                       : Volume::open(store_.store(), options_, store_.clock(), store_.logger()));
  return {};
}

Result<void> TestSite::start() {
  XLFS_TRY(store_.start());
  return open_volume();
}

void TestSite::stop() {
  volume_->close().take();
  volume_.reset();
  store_.stop();
}

// With the power off, the volume's destructor cannot write what a dead process would not.
void TestSite::kill() {
  store_.power().fail_now();
  volume_.reset();
  store_.kill();
}

void TestSite::cut_power() {
  store_.power().fail_now();
  volume_.reset();
  store_.cut_power();
}

Result<NodeId> TestSite::look_up(std::string_view path) {
  if (path.empty()) return kMountRoot;
  const auto [above, name] = split_last(path);
  const Reference parent(files(), XLFS_TRY(look_up(above)));
  return XLFS_TRY(files().lookups.lookup(parent, name)).id;
}

Result<void> TestSite::apply(const Step& step) {
  using Kind = Step::Kind;
  FileSystem& fs = files();
  const auto [above, name] = split_last(step.path);
  const Reference parent(fs, XLFS_TRY(look_up(above)));
  if (step.kind == Kind::kCreate || step.kind == Kind::kMkdir) {
    const mode_t mode = (step.kind == Kind::kMkdir ? S_IFDIR : S_IFREG) | 0750;
    fs.nodes.forget(XLFS_TRY(fs.names.make({}, parent, name, {.mode = mode})).id, 1);
    return {};
  }
  const NodeStatus status = XLFS_TRY(fs.lookups.lookup(parent, name));
  const Reference node(fs, status.id);
  switch (step.kind) {
    case Kind::kWrite: {
      XLFS_TRY(fs.data.open(node, true));
      Result<void> written = fs.data.write(node, step.number, step.bytes);
      if (written) written = fs.data.flush(node);
      fs.data.release(node, true);
      return written;
    }
    case Kind::kTruncate:
      XLFS_TRY(fs.attributes.set_attributes(node, {.size_bytes = step.number}));
      return {};
    case Kind::kChmod:
      XLFS_TRY(fs.attributes.set_attributes(node, {.mode = static_cast<mode_t>(step.number)}));
      return {};
    case Kind::kRemove:
      return S_ISDIR(status.stat.st_mode) ? fs.names.rmdir(parent, name)
                                          : fs.names.unlink(parent, name);
    default:
      break;
  }
  const auto [other_above, other_name] = split_last(step.other);
  const Reference other(fs, XLFS_TRY(look_up(other_above)));
  if (step.kind == Kind::kLink) {
    fs.nodes.forget(XLFS_TRY(fs.names.link(node, other, other_name)).id, 1);
    return {};
  }
  return fs.names.rename(
      parent, name, other, other_name,
      step.kind == Kind::kExchange ? RenameMode::kExchange : RenameMode::kReplace);
}

Result<void> TestSite::write(const std::string& path, std::string bytes) {
  const Result<void> created = apply({.kind = Step::Kind::kCreate, .path = path});
  if (!created && !created.is(ErrorCode::kExists)) return created;
  return apply({.kind = Step::Kind::kWrite, .path = path, .bytes = std::move(bytes)});
}

NodeId TestSite::open(const std::string& path) {
  std::ignore = apply({.kind = Step::Kind::kCreate, .path = path});
  const NodeId id = look_up(path).take();
  files().data.open(id, true).take();
  return id;
}

Result<std::string> TestSite::read(std::string_view path) {
  const Reference node(files(), XLFS_TRY(look_up(path)));
  return read(node, XLFS_TRY(files().lookups.status(node)).stat.st_size);
}

Result<std::string> TestSite::read(NodeId id, uint64_t size_bytes) {
  XLFS_TRY(files().data.open(id, false));
  std::string buffer(size_bytes + 1, '\0');
  auto found = files().data.read(id, 0, buffer);
  files().data.release(id, false);
  const ReadPieces read = XLFS_TRY(found);
  std::string bytes;
  for (const std::string_view piece : read.pieces) bytes += piece;
  return bytes;
}

Result<TreeImage> TestSite::image(std::string_view directory) {
  TreeImage image;
  const Reference top(files(), XLFS_TRY(look_up(directory)));
  XLFS_TRY(add_to_image(top, "", image));
  return image;
}

Result<void> TestSite::add_to_image(NodeId directory, const std::string& prefix, TreeImage& image) {
  std::vector<std::string> names;
  DirectoryCursor cursor;
  XLFS_TRY(files().lookups.read_directory(
      directory, cursor, 2, false, [&](const std::string& name, const NodeStatus*, uint64_t) {
        names.push_back(name);
        return true;
      }));
  const auto add = [&](const std::string& name) -> Result<void> {
    const NodeStatus status = XLFS_TRY(files().lookups.lookup(directory, name));
    const Reference node(files(), status.id);
    const struct stat& stat = status.stat;
    std::string& line = image[prefix + name];
    if (S_ISDIR(stat.st_mode)) {
      line = image_of_directory(stat.st_mode & 07777);
      return add_to_image(node, concat(prefix, name, '/'), image);
    }
    if (files().attributes.get_xattr(node, kDamagedXattr)) {
      line = "damaged";
    } else {
      line = image_of_file(stat.st_mode & 07777, stat.st_nlink, XLFS_TRY(read(node, stat.st_size)));
    }
    return {};
  };
  for (const std::string& name : names) {
    // The kernel answers ESTALE with one more lookup. An open that finds damage relies on that.
    const Result<void> added = add(name);
    XLFS_TRY(added.is(ErrorCode::kStale) ? add(name) : added);
  }
  return {};
}

}  // namespace xlfs
