#pragma once

#include <span>

#include "engine/patch/composed_part.h"

namespace xlfs {

// Both functions take the slices of a new file, and give the same bytes with as many as they can
// taken from `old` instead, as slices of a BasePart. Slices of any other BasePart stay as they are.

// Finds what the two files take from the same place in the same part. Reads nothing.
Slices share_same_parts(std::span<const Slice> fresh, const OpenVersion& old);

// Compares the bytes from `first` on, and follows those that have moved by up to a few MiB. Where
// nothing is equal it compares only samples, so an unrelated file costs little. What cannot be read
// of `old` counts as different.
Result<Slices> share_equal_bytes(std::span<const Slice> fresh, const OpenVersion& old,
                                 uint64_t first = 0);

// How many bytes are neither holes nor those of a BasePart.
uint64_t new_bytes_in(std::span<const Slice> slices);

// Whether `fresh` is known to begin with all the bytes of `old`. It gives false rather than compare
// more than `limit_bytes`.
bool begins_with(const OpenVersion& fresh, const OpenVersion& old, uint64_t limit_bytes);

}  // namespace xlfs
