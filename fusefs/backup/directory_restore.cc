#include "fusefs/backup/directory_restore.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "engine/base/digest.h"
#include "fusefs/backup/restored_file.h"
#include "fusefs/mapping/name_escape.h"
#include "fusefs/mapping/store_path.h"
#include "peersync/remote/waiting.h"

namespace xlfs {
namespace {

constexpr size_t kRestoresAtOnce = 16;

std::string joined(std::span<const std::string> names) {
  std::string path;
  for (const std::string& name : names) path += concat(path.empty() ? "" : "/", name);
  return path;
}

bool is_safe_name(std::string_view name) {
  return !name.empty() && name != "." && name != ".." &&
         name.find_first_of(std::string_view("/\0", 2)) == name.npos;
}

class TreeRestorer {
 public:
  TreeRestorer(backup::Destination& destination, const DirectoryRestore& request,
               const backup::ProblemSink& on_problem,
               const std::function<void(const RestoredCounts&)>& progress)
      : destination_(destination),
        request_(request),
        on_problem_(on_problem),
        progress_(progress) {}

  Result<RestoredCounts> run(const backup::Records& tree) {
    const Descriptor top(open(request_.directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!top) return system_error(errno, request_.directory);
    const bool is_all_read = read_entries(tree);
    if (!choose_entries() && is_all_read)
      return Error(ErrorCode::kNotFound, "the snapshot has no ", printable(request_.path),
                   "; start the path with its bucket");
    std::vector<const RestoredEntry*> directories;
    for (const auto& [path, entry] : entries_) {
      if (path.ends_with('/') && note(entry, make_directory(top, entry)))
        directories.push_back(&entry);
    }
    const std::vector<std::vector<const RestoredEntry*>> files = linked_files();
    XLFS_TRY(remote::run_in_parallel(files.size(), kRestoresAtOnce,
                                     [&](size_t i) { return restore_file(top, files[i]); }));
    // A directory gets its mode and times once nothing more is made in it.
    for (auto next = directories.rbegin(); next != directories.rend(); ++next) {
      const RestoredEntry& entry = **next;
      const auto parent = parent_of(top, entry);
      if (note(entry, parent ? set_attributes(*parent, entry.names.back(), entry.attributes)
                             : parent.error()))
        ++counts_.directories;
    }
    // syncfs does not reach a FUSE file system, where fsync of a directory does the same.
    if (syncfs(top.get()) != 0 || fsync(top.get()) != 0)
      return system_error(errno, "cannot flush " + request_.directory);
    return counts_;
  }

 private:
  // Gives false if some records could not be read.
  bool read_entries(const backup::Records& tree) {
    const std::string_view wanted_bucket = bucket_of(request_.path);
    std::set<std::string> unreadable;
    for (const auto& [id, record] : tree) {
      if (!wanted_bucket.empty() && bucket_of(id) != wanted_bucket) continue;
      auto details = backup::details_of(record, request_.cipher);
      Decoder in(details ? details->attributes : std::string_view());
      const Attributes attributes = decode_attributes(in);
      if (details && details->failure.empty() &&
          (!in.ok() || details->path.find('/') == std::string::npos ||
           S_ISDIR(attributes.mode) != details->path.ends_with('/')))
        details = Error(ErrorCode::kCorrupt, "its record is damaged");
      if (details) {
        const std::string path = details->path;
        entries_.insert_or_assign(
            path, RestoredEntry{&record, details.take(), attributes, {}, request_.customer_keys});
      } else if (!unreadable.contains(concat(bucket_of(id), '/'))) {
        // An encrypted bucket is named once, rather than each of its files.
        unreadable.insert(id);
        on_problem_(id, details.error().message);
      }
    }
    return unreadable.empty();
  }

  // The names that the mount shows for a path.
  std::vector<std::string> names_of(const std::string& path) const {
    std::vector<std::string> names;
    for (size_t start = 0; start < path.size();) {
      const size_t end = std::min(path.find('/', start), path.size());
      const auto entry = entries_.find(path.substr(0, end + 1));
      const std::string_view segment = std::string_view(path).substr(start, end - start);
      names.push_back(name_for(segment, entry != entries_.end() ? entry->second.details.name : ""));
      start = end + 1;
    }
    if (!path.ends_with('/') && entries_.contains(path + '/')) names.back() += kShadowSuffix;
    return names;
  }

  // Keeps the entries at and below the wanted path, and the directories above. False if it has
  // none.
  bool choose_entries() {
    for (auto& [path, entry] : entries_) entry.names = names_of(path);
    bool is_found = request_.path.empty();
    std::erase_if(entries_, [&](const auto& item) {
      const RestoredEntry& entry = item.second;
      const std::string path = joined(entry.names) + '/';
      const bool is_inside = request_.path.empty() || path.starts_with(request_.path + '/');
      is_found = is_found || is_inside;
      if (!is_inside && (!item.first.ends_with('/') || !request_.path.starts_with(path)))
        return true;
      if (!std::ranges::all_of(entry.names, is_safe_name))
        return !note(entry, Error(ErrorCode::kCorrupt, "its name would lead out of the directory"));
      return !entry.details.failure.empty() &&
             !note(entry, Error(ErrorCode::kCorrupt,
                                "the site could not read it: ", entry.details.failure));
    });
    return is_found;
  }

  // The names of each file.
  std::vector<std::vector<const RestoredEntry*>> linked_files() const {
    std::vector<std::vector<const RestoredEntry*>> files;
    std::multimap<std::pair<std::string_view, uint64_t>, size_t> by_inode;
    for (const auto& [path, entry] : entries_) {
      if (path.ends_with('/')) continue;
      const std::pair inode(bucket_of(path), entry.details.inode);
      const auto [first, last] = by_inode.equal_range(inode);
      const auto same = std::find_if(first, last, [&, &own = entry](const auto& known) {
        Attributes other = files[known.second][0]->attributes;
        other.ctime = own.attributes.ctime;
        return other == own.attributes &&
               files[known.second][0]->details.digest == own.details.digest;
      });
      if (same == last && entry.details.inode != 0) by_inode.emplace(inode, files.size());
      (same != last ? files[same->second] : files.emplace_back()).push_back(&entry);
    }
    return files;
  }

  static Result<Descriptor> parent_of(const Descriptor& top, const RestoredEntry& entry) {
    return open_below(top, std::span(entry.names).first(entry.names.size() - 1));
  }

  static Result<void> make_directory(const Descriptor& top, const RestoredEntry& entry) {
    const Descriptor made = XLFS_TRY(open_below(top, entry.names));
    // An earlier restore may have left it read-only.
    struct stat found {};
    if (fstat(made.get(), &found) == 0 && (found.st_mode & S_IRWXU) != S_IRWXU && geteuid() != 0)
      chmod(concat("/proc/self/fd/", made.get()).c_str(), found.st_mode | S_IRWXU);
    return {};
  }

  // Gives whether the file was there already. `first` is another of its names, or null.
  Result<bool> restore_name(const Descriptor& top, const RestoredEntry& entry,
                            const RestoredEntry* first, Result<void>& attributes_set) {
    const Descriptor parent = XLFS_TRY(parent_of(top, entry));
    const std::string& name = entry.names.back();
    struct stat found {};
    const bool is_taken = fstatat(parent.get(), name.c_str(), &found, AT_SYMLINK_NOFOLLOW) == 0;
    const bool is_there =
        is_taken && XLFS_TRY(has_content_of(destination_, request_.cipher, parent, name, entry));
    if (is_taken && !is_there && !request_.overwrites)
      return Error(ErrorCode::kExists,
                   "another file has its name; give --overwrite to replace that");
    if (is_there && first == nullptr) {
      attributes_set = set_attributes(parent, name, entry.attributes);
      return true;
    }
    const std::string temporary = concat(".xlfs-restore-", to_hex(sha256(name).substr(0, 8)));
    Result<void> made;
    if (first != nullptr) {
      unlinkat(parent.get(), temporary.c_str(), 0);
      if (linkat(XLFS_TRY(parent_of(top, *first)).get(), first->names.back().c_str(), parent.get(),
                 temporary.c_str(), 0) != 0)
        made = system_error(errno, "cannot link it");
    } else {
      made = make_file(destination_, request_.cipher, parent, temporary, entry);
      if (made) attributes_set = set_attributes(parent, temporary, entry.attributes);
    }
    if (made && renameat(parent.get(), temporary.c_str(), parent.get(), name.c_str()) != 0)
      made = system_error(errno, "cannot name it");
    // After an outage the next try goes on with it. A rename between two links leaves both.
    if (made ? first != nullptr : !is_outage(made.error()))
      unlinkat(parent.get(), temporary.c_str(), 0);
    XLFS_TRY(made);
    return is_there;
  }

  Result<void> restore_file(const Descriptor& top, const std::vector<const RestoredEntry*>& names) {
    const RestoredEntry* first = nullptr;
    for (const RestoredEntry* entry : names) {
      Result<void> attributes_set;
      const Result<bool> was_there = restore_name(top, *entry, first, attributes_set);
      if (!was_there && (is_outage(was_there.error()) ||
                         was_there.is(ErrorCode::kNoSpace, ErrorCode::kOverQuota)))
        return Error(was_there.error().code, was_there.error().message,
                     "; fix that and run the restore again, which goes on from here");
      const std::lock_guard lock(mutex_);
      if (!note(*entry, was_there ? Result<void>() : was_there.error())) continue;
      note(*entry, attributes_set);
      ++counts_.files;
      counts_.files_found += *was_there ? 1 : 0;
      if (first == nullptr) counts_.bytes += (first = entry)->details.size_bytes;
      progress_(counts_);
    }
    return {};
  }

  // Reports a failure, and gives whether there was none.
  bool note(const RestoredEntry& entry, const Result<void>& result) const {
    if (!result) on_problem_(joined(entry.names), result.error().message);
    return result.ok();
  }

  backup::Destination& destination_;
  const DirectoryRestore& request_;
  const backup::ProblemSink& on_problem_;
  const std::function<void(const RestoredCounts&)>& progress_;
  // By store path.
  std::map<std::string, RestoredEntry> entries_;
  std::mutex mutex_;
  RestoredCounts counts_;
};

}  // namespace

Result<RestoredCounts> restore_directory(
    backup::Destination& destination, const backup::Records& tree, const DirectoryRestore& request,
    const backup::ProblemSink& on_problem,
    const std::function<void(const RestoredCounts&)>& progress) {
  return TreeRestorer(destination, request, on_problem, progress).run(tree);
}

}  // namespace xlfs
