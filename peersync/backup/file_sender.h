#pragma once

#include <mutex>
#include <set>

#include "engine/store/local_store.h"
#include "peersync/backup/backup_cipher.h"

namespace xlfs::backup {

// Stores the bytes of files at a destination, sending as few as it can. Thread-safe. For one run.
//
// The sender keeps no list of what the destination has. Instead each object says in its metadata
// which content it holds, so a HEAD of the keys that changed finds both the files that are there
// already and the old names of those that moved.
class FileSender {
 public:
  // The references must outlive the sender.
  struct Wiring {
    LocalStore& store;
    Destination& destination;
    // Null if the site has no master key.
    const BackupCipher* cipher;
    const Clock& clock;
    // Starts the names of the states in which the uploads that are under way are noted.
    std::string state_prefix;
    // Objects that were found to be missing or damaged, and so are never used again.
    const std::set<StoredObject>& lost;
  };
  struct File {
    // The key that it should have.
    std::string key;
    std::shared_ptr<const OpenVersion> open;
    std::vector<ByteRange> holes;
    bool is_sealed = false;
    http::Headers metadata;
  };
  struct Sent {
    StoredObject object;
    // The SHA-256 of the file's bytes.
    std::string digest;
  };

  explicit FileSender(Wiring wiring) : wiring_(std::move(wiring)) {}

  // Looks what the destination has under a key, so that send() and mark_removed() can use it.
  Result<void> survey(const std::string& key);
  // A failure to read the file is kCorrupt.
  Result<Sent> send(const File& file);
  // Hides what survey() found under a key from those who read the destination without manifests.
  Result<void> mark_removed(const std::string& key);
  // Frees the memory of what survey() has found. No other call may be under way.
  void forget_surveys();
  // Aborts the uploads that earlier runs left. Call it at the end of a run.
  Result<void> abort_leftovers();

 private:
  // An object at the destination.
  struct Held {
    Sent sent;
    std::string content;
    bool is_sealed = false;
  };
  class Blocks;

  std::optional<Held> held_at(const std::string& key);
  // `identity` is a content id or a digest.
  std::optional<Held> held_with(const std::string& identity, bool is_sealed);
  void note_source(const Held& held);
  // `twin` has the same bytes, and `old` is what the key has now.
  Result<StoredObject> store(const std::string& key, const File& file, const std::string& digest,
                             const std::optional<Held>& twin, const std::optional<Held>& old,
                             Blocks& blocks);
  Result<StoredObject> store_in_parts(const std::string& key, const File& file,
                                      const std::string& digest, http::Headers headers,
                                      const std::optional<Held>& twin,
                                      const std::optional<Held>& old);
  // Goes on with the upload of these bytes that an earlier run began, or begins one.
  Result<Destination::Upload> resume(const std::string& key, const std::string& digest,
                                     http::Headers headers, std::map<size_t, std::string>& etags);
  std::shared_ptr<const OpenVersion> open_local(const File& file, const Held& old);
  Result<StoredObject> zeros();

  const Wiring wiring_;
  Destination& destination_ = wiring_.destination;
  std::mutex mutex_;
  std::map<std::string, Held> by_key_;
  std::map<std::pair<std::string, bool>, Held> by_identity_;
  // By content id. Each is held while that content is stored.
  std::map<std::string, std::mutex> turns_;
  // Held while the object of zeros is stored.
  std::mutex zeros_mutex_;
  std::optional<StoredObject> zeros_;
};

}  // namespace xlfs::backup
