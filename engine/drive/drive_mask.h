#pragma once

#include <bit>
#include <cstdint>

namespace xlfs {

constexpr int kMaxDrives = 16;

// A set of drive positions. Iterates in ascending order.
class DriveMask {
 public:
  class Iterator {
   public:
    explicit Iterator(uint32_t bits) : bits_(bits) {}
    int operator*() const { return std::countr_zero(bits_); }
    void operator++() { bits_ &= bits_ - 1; }
    bool operator==(const Iterator&) const = default;

   private:
    uint32_t bits_;
  };

  constexpr DriveMask() = default;
  constexpr explicit DriveMask(uint32_t bits) : bits_(bits) {}
  static constexpr DriveMask all(int count) { return DriveMask((1U << count) - 1); }
  static constexpr DriveMask only(int position) { return DriveMask(1U << position); }

  uint32_t bits() const { return bits_; }
  bool has(int position) const { return (bits_ >> position & 1) != 0; }
  bool empty() const { return bits_ == 0; }
  int count() const { return std::popcount(bits_); }
  int first() const { return *begin(); }
  void add(int position) { bits_ |= 1U << position; }
  void remove(int position) { bits_ &= ~(1U << position); }

  // The lowest `limit` positions of this set.
  DriveMask take(int limit) const {
    DriveMask taken;
    for (const int position : *this) {
      if (taken.count() < limit) taken.add(position);
    }
    return taken;
  }

  // The positions in this set for which `holds` is true.
  DriveMask where(const auto& holds) const {
    DriveMask found;
    for (const int position : *this) {
      if (holds(position)) found.add(position);
    }
    return found;
  }

  Iterator begin() const { return Iterator(bits_); }
  Iterator end() const { return Iterator(0); }

  friend DriveMask operator&(DriveMask a, DriveMask b) { return DriveMask(a.bits_ & b.bits_); }
  friend DriveMask operator|(DriveMask a, DriveMask b) { return DriveMask(a.bits_ | b.bits_); }
  friend DriveMask operator-(DriveMask a, DriveMask b) { return DriveMask(a.bits_ & ~b.bits_); }
  friend bool operator==(DriveMask, DriveMask) = default;

 private:
  uint32_t bits_ = 0;
};

}  // namespace xlfs
