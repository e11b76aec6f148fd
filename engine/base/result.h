#pragma once

#include <optional>
#include <string>
#include <utility>

// Whoever makes an Error needs the helpers for text too, so this header brings them.
#include "engine/base/text.h"

// Errors are values in xlfs. A function that can fail returns a Result<T>, which holds either a T
// or an Error, and callers pass errors up with XLFS_TRY. An Error has a code for programs and a
// message for people. Bad input and bad drives always give errors. Only a broken invariant aborts,
// such as reading the value of a failed Result.
namespace xlfs {

// Translated to an errno or an S3 error only at the edge.
enum class ErrorCode {
  kNotFound,  // A key, file or name.
  kNoSuchVersion,
  kNoSuchBucket,
  kExists,
  kNotEmpty,
  kInvalidArgument,
  kInvalidName,
  kNameTooLong,
  kTooLarge,
  kUnsupported,
  kAccessDenied,
  kNotPermitted,
  kPreconditionFailed,
  kReadOnly,
  kNoSpace,
  kNoQuorum,
  kCorrupt,
  kIo,
  kBusy,
  kTimedOut,
  kUnavailable,  // A peer or daemon cannot be reached, or is stopping.
  kStale,
  kNotDirectory,
  kIsDirectory,
  kCrossDevice,
  kTooManyLinks,
  kNoAttribute,
  kOutOfRange,
  kNoSuchOffset,
  kOverQuota,
  kLocked,        // By object lock.
  kNotConfirmed,  // Stored here, but a strict peer does not have it yet.
  kInterrupted,   // The caller gave up waiting.
};

struct Error {
  Error() = default;
  // The message is the pieces, joined by concat().
  Error(ErrorCode error_code, const auto& piece, const auto&... more)
      : code(error_code), message(concat(piece, more...)) {}

  // Whether it has one of these codes.
  bool is(auto... codes) const { return ((code == codes) || ...); }

  ErrorCode code{};
  // One line that names the cause and, where there is one, the fix.
  std::string message;
};

// Stops the process. For broken invariants only, never for bad input or a bad drive.
[[noreturn]] void broken_invariant(const char* what);

inline void invariant(bool holds, const char* what) {
  if (!holds) broken_invariant(what);
}

Error invalid(const auto&... pieces) {
  return Error(ErrorCode::kInvalidArgument, pieces...);
}

// Whether a store as a whole is out of reach, so that no other call to it would fare better.
inline bool is_outage(const Error& error) {
  return error.is(ErrorCode::kUnavailable, ErrorCode::kTimedOut, ErrorCode::kInterrupted);
}

// The error for a failed system call: "`what`: <strerror>".
Error system_error(int error_number, const std::string& what);

template <typename T>
class [[nodiscard]] Result {
 public:
  template <typename U = T>
  requires std::is_convertible_v<U&&, T> Result(U&& value)
      : value_(std::in_place, std::forward<U>(value)) {}
  Result(Error error) : error_(std::move(error)) {}

  bool ok() const { return value_.has_value(); }
  explicit operator bool() const { return ok(); }
  bool is(auto... codes) const { return !ok() && error_.is(codes...); }

  T& operator*() & { return value(); }
  const T& operator*() const& { return value(); }
  T* operator->() { return &value(); }
  const T* operator->() const { return &value(); }

  T& value() {
    invariant(ok(), error_.message.c_str());
    return *value_;
  }
  const T& value() const {
    invariant(ok(), error_.message.c_str());
    return *value_;
  }
  T take() { return std::move(value()); }
  const Error& error() const {
    invariant(!ok(), "the error of a successful result was read");
    return error_;
  }

 private:
  std::optional<T> value_;
  Error error_{};
};

template <>
class [[nodiscard]] Result<void> {
 public:
  Result() = default;
  Result(Error error) : error_(std::move(error)) {}

  bool ok() const { return !error_; }
  explicit operator bool() const { return ok(); }
  bool is(auto... codes) const { return error_ && error_->is(codes...); }

  void take() const { invariant(ok(), error_ ? error_->message.c_str() : ""); }
  const Error& error() const {
    invariant(!ok(), "the error of a successful result was read");
    return *error_;
  }

 private:
  std::optional<Error> error_;
};

}  // namespace xlfs

// Yields the value of a Result, or returns its error from the calling function. In a braced
// initializer, use it only for the first member: GCC does not destroy those that it has built.
#define XLFS_TRY(...)                                \
  ({                                                 \
    auto&& xlfs_tried = (__VA_ARGS__);               \
    if (!xlfs_tried.ok()) return xlfs_tried.error(); \
    xlfs_tried.take();                               \
  })
