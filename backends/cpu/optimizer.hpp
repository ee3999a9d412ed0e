// An optimizer's step on vectors.
#pragma once

#include "cpu/builder.hpp"
#include "cpu/vector.hpp"
#include "crosstrain/formulas.hpp"

namespace ct::cpu {

// A parameter and the moments that its optimizer keeps, which are laid out like it.
struct Trained {
  float* value;
  float* first;
  float* second;
};

// Updates trained[index + row · stride + column] from a block of gradients.
void update_block(const UpdateRule& rule, StepSizes sizes, const float* gradients,
                  i64 gradients_stride, const Trained& trained, i64 index, i64 stride, i64 rows,
                  i64 columns);

// As update_block, from gradients that lie as (columns, rows), with both padded to whole vectors.
void update_transposed(const UpdateRule& rule, StepSizes sizes, const float* gradients,
                       const Trained& trained, i64 index, i64 stride, i64 rows, i64 columns);

inline void declare_reads(Footprint& footprint, const UpdateRule& rule) {
  footprint.reads(rule.learning_rate, 1);
  footprint.reads(rule.steps_done, 1);
}

inline void declare_writes(Footprint& footprint, const Trained& trained, Range elements) {
  for (float* array : {trained.value, trained.first, trained.second}) {
    footprint.writes(array, elements);
  }
}

}  // namespace ct::cpu
