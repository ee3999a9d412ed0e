// Arrays that a program's calls keep in a layout of their own, for the length of one run.
#pragma once

#include "cpu/builder.hpp"

namespace ct::cpu {

// Whether a run uses the copy depends on its length and its data, so no result may depend on it.
// A task touches only the parts of the copy that stand for what it has declared of the originals.
class WorkingCopy {
 public:
  virtual ~WorkingCopy() = default;

  // These two are asked once all calls are prepared. A copy of no floats is never made.
  virtual i64 floats() const = 0;
  virtual void declare_originals(Footprint& footprint) const = 0;

  // Judges by a step that has just run on the originals.
  virtual bool repays() const = 0;

  virtual void fill(i64 parts, i64 part) const = 0;
  virtual void write_back(i64 parts, i64 part) const = 0;

  // Null while the originals are in use.
  float* memory = nullptr;
};

}  // namespace ct::cpu
