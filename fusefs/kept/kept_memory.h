#pragma once

#include <array>
#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "engine/base/descriptor.h"
#include "engine/base/result.h"

// This folder has what lets a mount outlive the process that serves it. The drives hold all that
// must survive a power cut. Kept memory holds what only matters while the kernel still knows the
// mount: its nodes, open files and unanswered calls, and the writes that were answered before the
// journal had them.
namespace xlfs {

class KeptMemory;

// What a kept block holds. The numbers are part of the format, so new kinds go at the end.
enum class Kept : uint32_t {
  kNothing,
  kFact,
  kRecord,
  kStreamedBytes,
  kOrphanBytes,
  kNode,
  kHandle,
  kCursor,
  kCall,
  kAuditLine
};

// Owns some bytes of kept memory, with four numbers that can each be changed in one step. It may be
// empty.
class KeptBlock {
 public:
  KeptBlock() = default;
  KeptBlock(KeptBlock&& other) noexcept
      : memory_(other.memory_), head_(std::exchange(other.head_, nullptr)) {}
  KeptBlock& operator=(KeptBlock&& other) noexcept;
  ~KeptBlock();

  explicit operator bool() const { return head_ != nullptr; }
  std::span<char> room() const { return {reinterpret_cast<char*>(head_ + 1), head_->size_bytes}; }
  std::string_view bytes() const { return {room().data(), room().size()}; }
  std::atomic<uint64_t>& word(size_t index) const { return head_->words[index]; }

  // From now on the next process finds the block under this kind, or with kNothing not at all.
  void publish(Kept kind) const;
  bool is_published() const { return head_->kind != Kept::kNothing; }
  // Orders blocks by when they were published.
  uint64_t serial() const { return head_->serial; }

 private:
  friend class KeptMemory;
  struct Head {
    std::atomic<Kept> kind;
    uint32_t size_class;
    uint64_t size_bytes;
    uint64_t serial;
    std::array<std::atomic<uint64_t>, 4> words;
  };

  KeptBlock(KeptMemory& memory, Head& head) : memory_(&memory), head_(&head) {}

  KeptMemory* memory_ = nullptr;
  Head* head_ = nullptr;
};

// Memory that outlives the serving process, because the keeper holds its file. The next process
// finds each published block whole, wherever this one was killed. To replace a block, publish the
// new one first; whoever inherits both takes the later. Thread-safe.
class KeptMemory {
 public:
  // Takes the file of an earlier process or, if `file` is empty, makes one.
  static Result<std::unique_ptr<KeptMemory>> open(Descriptor file = Descriptor());
  ~KeptMemory();

  int descriptor() const { return file_.get(); }
  bool is_inherited() const { return is_inherited_; }

  // A block to fill in and publish.
  KeptBlock reserve(size_t size_bytes);
  KeptBlock keep(Kept kind, std::string_view bytes, std::array<uint64_t, 4> words = {});

  // What earlier processes left, oldest first, for its new owners to move out. For one thread, and
  // only until start_freeing().
  std::vector<KeptBlock>& inherited(Kept kind) { return inherited_[kind]; }
  // Inherited memory frees no block until this call, so that a start which fails loses nothing.
  void start_freeing();
  void stop_freeing();

  // Gives "" for a fact that was never set.
  std::string fact(std::string_view name);
  void set_fact(std::string_view name, std::string_view value);

  // The last record of the journal, and the last batch whose changes the kernel has been told of.
  std::atomic<uint64_t>& last_record() const { return preface_->last_record; }
  std::atomic<uint64_t>& last_batch_shown() const { return preface_->last_batch_shown; }

 private:
  friend class KeptBlock;
  using Head = KeptBlock::Head;
  struct Preface {
    uint64_t format;
    std::atomic<uint64_t> end;
    std::atomic<uint64_t> serial;
    std::atomic<uint64_t> last_record;
    std::atomic<uint64_t> last_batch_shown;
  };

  KeptMemory(Descriptor file, void* start, uint64_t file_bytes);
  void find_blocks();
  Head& head_at(uint64_t offset) const;
  void free(Head& head);

  const Descriptor file_;
  Preface* const preface_;
  const bool is_inherited_;

  std::mutex mutex_;
  uint64_t file_bytes_;
  // By size class.
  std::vector<std::vector<Head*>> free_;
  // What the large free blocks still take of the machine's memory.
  uint64_t idle_bytes_ = 0;
  bool is_freeing_ = !is_inherited_;
  std::vector<Head*> to_free_;

  std::map<Kept, std::vector<KeptBlock>> inherited_;
  std::mutex facts_mutex_;
  std::map<std::string, KeptBlock, std::less<>> facts_;
};

}  // namespace xlfs
