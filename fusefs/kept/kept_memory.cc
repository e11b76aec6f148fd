#include "fusefs/kept/kept_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>

#include "engine/api/object.h"

namespace xlfs {
namespace {

// A mount of format 2 has told the kernel that it clears setuid itself, which a program that knows
// only format 1 would fail to do. The blocks are the same.
constexpr uint64_t kKeptFormat = 2;
// Only addresses are reserved. The file grows as it is used.
constexpr uint64_t kAddressBytes = 16 * kGiB;
constexpr uint64_t kGrowthBytes = 2 * kMiB;
constexpr uint64_t kPrefaceBytes = 256;

// Small blocks come in steps of this size, and larger ones in powers of two.
constexpr uint64_t kStepBytes = 32;
constexpr uint32_t kSmallClasses = 256;
constexpr uint32_t kClasses = kSmallClasses + 22;
constexpr uint64_t kLargestSmallBytes = kStepBytes * kSmallClasses;
// Large free blocks beyond this go back to the kernel.
constexpr uint64_t kMaxIdleBytes = 32 * kMiB;

uint32_t class_for(uint64_t bytes) {
  if (bytes <= kLargestSmallBytes)
    return static_cast<uint32_t>((bytes + kStepBytes - 1) / kStepBytes);
  return kSmallClasses + static_cast<uint32_t>(std::bit_width((bytes - 1) / kLargestSmallBytes));
}

uint64_t bytes_of_class(uint32_t size_class) {
  return size_class <= kSmallClasses ? size_class * kStepBytes
                                     : kLargestSmallBytes << (size_class - kSmallClasses);
}

}  // namespace

KeptBlock& KeptBlock::operator=(KeptBlock&& other) noexcept {
  KeptBlock old(std::move(other));
  std::swap(memory_, old.memory_);
  std::swap(head_, old.head_);
  return *this;
}

KeptBlock::~KeptBlock() {
  if (head_ != nullptr) memory_->free(*head_);
}

void KeptBlock::publish(Kept kind) const {
  if (kind != Kept::kNothing) head_->serial = ++memory_->preface_->serial;
  head_->kind.store(kind, std::memory_order_release);
}

KeptMemory::KeptMemory(Descriptor file, void* start, uint64_t file_bytes)
    : file_(std::move(file)),
      preface_(static_cast<Preface*>(start)),
      is_inherited_(preface_->format != 0),
      file_bytes_(file_bytes),
      free_(kClasses) {}

Result<std::unique_ptr<KeptMemory>> KeptMemory::open(Descriptor file) {
  if (!file) {
    file = Descriptor(memfd_create("xlfs-kept", MFD_CLOEXEC));
    if (!file || ftruncate(file.get(), kPrefaceBytes) != 0)
      return system_error(errno, "cannot make shared memory");
  }
  struct stat status {};
  void* const start = mmap(nullptr, kAddressBytes, PROT_READ | PROT_WRITE,
                           MAP_SHARED | MAP_NORESERVE, file.get(), 0);
  if (start == MAP_FAILED || fstat(file.get(), &status) != 0 ||
      madvise(start, kAddressBytes, MADV_DONTDUMP) != 0)
    return system_error(errno, "cannot map shared memory, which takes 16 GiB of addresses");
  std::unique_ptr<KeptMemory> memory(new KeptMemory(std::move(file), start, status.st_size));
  if (!memory->is_inherited_) memory->preface_->end = kPrefaceBytes;
  if (memory->preface_->format > kKeptFormat)
    return Error(ErrorCode::kUnsupported,
                 "this xlfs cannot take the mount over from a later one; unmount, and mount again");
  memory->preface_->format = kKeptFormat;
  memory->find_blocks();
  return memory;
}

KeptMemory::~KeptMemory() {
  stop_freeing();
  inherited_.clear();
  facts_.clear();
  munmap(preface_, kAddressBytes);
}

KeptMemory::Head& KeptMemory::head_at(uint64_t offset) const {
  return *reinterpret_cast<Head*>(reinterpret_cast<char*>(preface_) + offset);
}

void KeptMemory::find_blocks() {
  std::vector<std::pair<uint64_t, Head*>> found;
  for (uint64_t offset = kPrefaceBytes; offset < preface_->end;) {
    Head& head = head_at(offset);
    invariant(head.size_class > 0 && head.size_class < kClasses, "kept memory is damaged");
    offset += bytes_of_class(head.size_class);
    if (head.kind == Kept::kNothing) {
      to_free_.push_back(&head);
    } else {
      found.emplace_back(head.serial, &head);
    }
  }
  std::ranges::sort(found);
  for (const auto& [serial, head] : found)
    inherited_[head->kind].push_back(KeptBlock(*this, *head));
  for (KeptBlock& block : inherited(Kept::kFact)) {
    const std::string name(block.bytes().substr(0, block.bytes().find('=')));
    facts_[name] = std::move(block);
  }
}

KeptBlock KeptMemory::reserve(size_t size_bytes) {
  const uint32_t size_class = class_for(sizeof(Head) + size_bytes);
  const std::lock_guard lock(mutex_);
  std::vector<Head*>& spare = free_.at(size_class);
  Head* head = nullptr;
  if (spare.empty()) {
    const uint64_t end = preface_->end + bytes_of_class(size_class);
    if (end > file_bytes_) {
      file_bytes_ = end + kGrowthBytes;
      invariant(file_bytes_ <= kAddressBytes &&
                    ftruncate(file_.get(), static_cast<off_t>(file_bytes_)) == 0,
                "kept memory cannot grow");
    }
    head = &head_at(preface_->end);
    head->size_class = size_class;
    preface_->end = end;
  } else {
    head = spare.back();
    spare.pop_back();
    if (size_class > kSmallClasses) idle_bytes_ -= head->size_bytes;
  }
  head->size_bytes = size_bytes;
  for (auto& word : head->words) word.store(0, std::memory_order_relaxed);
  return {*this, *head};
}

KeptBlock KeptMemory::keep(Kept kind, std::string_view bytes, std::array<uint64_t, 4> words) {
  KeptBlock block = reserve(bytes.size());
  bytes.copy(block.room().data(), bytes.size());
  for (size_t i = 0; i < words.size(); ++i)
    block.word(i).store(words[i], std::memory_order_relaxed);
  block.publish(kind);
  return block;
}

void KeptMemory::free(Head& head) {
  const std::lock_guard lock(mutex_);
  if (!is_freeing_) return to_free_.push_back(&head);
  head.kind.store(Kept::kNothing, std::memory_order_release);
  std::vector<Head*>& spare = free_[head.size_class];
  if (head.size_class <= kSmallClasses || idle_bytes_ + head.size_bytes <= kMaxIdleBytes) {
    if (head.size_class > kSmallClasses) idle_bytes_ += head.size_bytes;
    return spare.push_back(&head);
  }
  const auto offset = reinterpret_cast<char*>(&head + 1) - reinterpret_cast<char*>(preface_);
  fallocate(file_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset,
            static_cast<off_t>(bytes_of_class(head.size_class) - sizeof head));
  head.size_bytes = 0;
  // Blocks that still have their pages are taken first.
  spare.insert(spare.begin(), &head);
}

void KeptMemory::start_freeing() {
  inherited_.clear();
  std::unique_lock lock(mutex_);
  is_freeing_ = true;
  std::vector<Head*> heads = std::exchange(to_free_, {});
  lock.unlock();
  // A block may be what makes an earlier one void, so it must not go first.
  std::ranges::sort(heads, {}, &Head::serial);
  for (Head* head : heads) free(*head);
}

void KeptMemory::stop_freeing() {
  const std::lock_guard lock(mutex_);
  is_freeing_ = false;
}

std::string KeptMemory::fact(std::string_view name) {
  const std::lock_guard lock(facts_mutex_);
  const auto found = facts_.find(name);
  return found == facts_.end() ? "" : std::string(found->second.bytes().substr(name.size() + 1));
}

void KeptMemory::set_fact(std::string_view name, std::string_view value) {
  const std::lock_guard lock(facts_mutex_);
  facts_[std::string(name)] = keep(Kept::kFact, concat(name, '=', value));
}

}  // namespace xlfs
