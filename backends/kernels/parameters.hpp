// The structs that the entry points take, for host and device alike.
//
// Blocks are numbered along one axis. A call with more of them than a grid may hold takes several
// launches, so every struct opens with the number of its launch's first block. `wide` is set where
// sizes and addresses let 16 bytes move as one.
#pragma once

#include "crosstrain/dtypes.hpp"

namespace ct {

// The block of every entry point that neither is a tiled GEMM nor names a size below.
constexpr int kBlockBits = 8;
constexpr int kBlockThreads = 1 << kBlockBits;

// Divides numbers below 2^31 with one multiplication (Granlund and Montgomery, 1994).
struct Divisor {
  u32 value;
  u32 multiplier;
  u32 shift;
};

// Lays threads over a sheet of lines × columns, with a reduction group of 2^group_bits threads on
// each cell. From the lowest, the bits of a thread's index give its column, its place in the group,
// its line.
struct ReductionGroups {
  u32 lines;
  u32 columns;
  Divisor column_blocks;
  i32 column_bits;
  i32 group_bits;
};

// Serves any kernel that needs only its call, and a layout of its threads.
template <class Arguments>
struct GroupLaunch {
  u32 first_block;
  ReductionGroups groups;
  i32 wide;
  Arguments call;
};

// An array that a gradient is written to or, with an optimizer, applied to.
struct Trained {
  float* values;
  float* first_moment;
  float* second_moment;
};

struct Destination {
  Trained matrix;
  Trained column_sums;  // optional
  // Next to the padding that ends `update`, clang 22 copies these to local memory if they are
  // unused.
  i32 wide;
  DType dtype;  // of the matrix and the epilogue
  Epilogue epilogue;
  UpdateRule update;
};

// Blocks count through column tiles, row tiles, splits of K and matrices, in that order.
// Split s writes its share of the sums s · split_stride floats beyond the destination.
struct TileGrid {
  i32 rows;
  i32 columns;
  i32 k;
  i32 k_per_split;
  Divisor column_tiles;
  Divisor row_tiles;
  Divisor splits;
  i64 split_stride;
};

// An operand of a GEMM. Its lines are the rows of the left operand, or the columns of the right.
struct GemmOperand {
  const Real* values;
  i64 outer_stride;
  i64 inner_stride;
  i64 line_stride;
  i64 k_stride;
  i32 k_major;  // neighbouring threads should read along K, not across lines
};

struct GemmParameters {
  u32 first_block;
  TileGrid grid;
  Divisor inner;
  GemmOperand a;
  GemmOperand b;
  MatrixStrides c_strides;
  Destination destination;
};

constexpr int kMaxPhases = 8;
// A padded axis of an image is shorter, so that twice this is outside it from anywhere.
constexpr u32 kMaxAxisSpan = 1u << 29;

// The targets along one axis that share a set of taps. A convolution has one phase. Its data
// gradient has one for each remainder of the stride, so that no work is spent on a skipped tap.
// Position q is target first_target + q · target_step, and its tap t reads the source at
// origin + q · position_step + t · tap_step, against weights at first_weight + t · weight_step.
struct Phase {
  i32 first_target;
  i32 origin;
  i32 first_weight;
  i32 tap_count;  // may be 0
  Divisor taps;
};

struct ConvAxis {
  i32 source_extent;
  i32 target_extent;
  i32 target_step;
  i32 position_step;
  i32 tap_step;
  i32 weight_step;
  Divisor positions;
  Divisor phase_count;
  Phase phases[kMaxPhases];
};

// The images of one launch, and the weights, are each smaller than 4 GiB.
struct ConvImages {
  const Real* source;
  i32 source_channels;
  i32 target_channels;
  Divisor group_channels;  // of the source
  ConvAxis height;
  ConvAxis width;
};

struct ConvParameters {
  u32 first_block;
  TileGrid grid;
  ConvImages images;
  const Real* weights;
  i32 weight_pitch;  // the out channels, which a padded copy has more of
  i32 group_pitch;   // and those of one group
  i32 backward;
  Destination destination;
};

struct ConvWeightsParameters {
  u32 first_block;
  TileGrid grid;
  ConvImages images;
  const Real* gradient;
  i32 gradient_pitch;  // as in ConvParameters
  i32 group_pitch;
  u32 real_channels;  // of a group of the source, without their padding
  Destination destination;
};

// The lines of `matrix`, each times `vector`. Line i goes to i · result_stride.
struct GemvParameters {
  u32 first_block;
  ReductionGroups groups;
  i32 wide;
  DType dtype;
  GemmOperand matrix;
  const Real* vector;
  i64 vector_stride;
  u32 k;
  u32 k_per_split;
  i64 split_stride;
  i64 result_stride;
  u32 channel_step;  // 1 if the lines are the result's columns, and otherwise 0
  Destination destination;
};

// Axis 0 is the fastest, and its padded extent counts chunks of 8.
struct PadParameters {
  u32 first_block;
  u32 chunks;
  Divisor padded[4];
  i32 extents[4];
  i64 strides[4];
  const u16* source;
  u16* target;
};

constexpr int kAttentionRows = 64;  // that a block owns
constexpr int kAttentionThreads = 128;

struct AttentionParameters {
  u32 first_block;
  ReductionGroups groups;  // for the statistics
  Divisor query_tiles;
  Divisor key_tiles;
  Divisor heads;
  Divisor key_heads;
  Divisor group;  // the heads that share a key head
  Divisor queries;
  u32 key_blocks;
  float kept_scale;   // of a weight that dropout keeps
  float* statistics;  // (batch, heads, queries, 4): the call's two, and Σ output · its gradient
  AttentionArgs call;
};

// A timestep and its neighbours in the order of the recurrence, or -1 for one that does not exist.
struct RecurrentParameters {
  u32 first_block;
  Divisor column_tiles;
  i32 time;
  i32 earlier;
  i32 later;
  RecurrentArgs call;
};

// Each split holds `matrix_lines` contiguous rows, then a line of column sums if they are wanted.
struct SplitKParameters {
  u32 first_block;
  ReductionGroups groups;
  const float* partial;
  i64 split_stride;
  i32 splits;
  u32 matrix_lines;
  i32 columns;
  Divisor rows;
  Divisor inner;
  MatrixStrides strides;
  Destination destination;
};

// One thread for each vector of channels in (batch, height, width, channels).
struct Cells {
  u32 count;
  Divisor vectors;
  Divisor width;
  Divisor height;
};

struct PoolParameters {
  u32 first_block;
  Cells cells;
  Divisor height_stride;
  Divisor width_stride;
  i32 wide;
  PoolArgs pool;
};

constexpr int kStrip = 4;  // the positions that a thread of a depthwise convolution takes
constexpr int kTapsAtOnce = 3;

// Its cells are strips.
struct DepthwiseParameters {
  u32 first_block;
  Cells cells;
  Divisor height_stride;
  Divisor width_stride;
  Divisor multiplier;  // output channels for each input channel
  i32 backward;
  i32 wide;
  ConvArgs conv;
};

// A line is a split and a set of taps.
struct DepthwiseWeightsParameters {
  u32 first_block;
  ReductionGroups groups;
  Cells strips;
  Divisor multiplier;
  Divisor tap_sets;
  Divisor sets_across;
  u32 split_strips;
  i64 split_stride;
  i32 wide;
  ConvArgs conv;
};

// Few rows take one launch. Many are measured in splits, then merged, then normalised.
enum class NormStage : i32 { whole, measure, merge, apply };

struct BatchNormParameters {
  u32 first_block;
  ReductionGroups groups;
  NormStage stage;
  i32 splits;
  i64 split_rows;
  float* partial;  // (splits, 2, channels)
  i32 wide;
  BatchNormArgs norm;
};

struct LayerNormSumsParameters {
  u32 first_block;
  ReductionGroups groups;
  i32 wide;
  i64 split_rows;
  i64 split_stride;
  LayerNormArgs norm;
};

// (outer, splits, inner) from (outer, extent, inner). A later pass reads what an earlier one wrote.
struct ReduceParameters {
  u32 first_block;
  ReductionGroups groups;
  Array x;
  const i32* x_indices;  // optional: where each of x came from
  float* values;         // optional
  i32* indices;          // optional
  i64 extent;
  i64 split_extent;
  Divisor splits;
  ReduceOp op;
  float scale;
};

// The interpreter's registers live in shared memory, so a program that needs few gets a kernel that
// leaves room for more threads.
constexpr int kFewRegisters = 6;
constexpr int kElementwiseThreads = 128;
constexpr int kLongElementwiseThreads = 64;

// An Instruction in two words, which every GPU can read with one load for the wave. A program then
// takes few lines of the cache for constants, which is cold at each launch.
struct alignas(8) PackedInstruction {
  u32 code;  // from the lowest, 4 bits for each of 3 operands, their count and the target; the op
  u32 immediate;
};
constexpr int kInstructionFieldBits = 4;
enum InstructionField { kOperandFields, kCountField = 3, kTargetField, kOpField };
static_assert(kRegisters <= 1 << kInstructionFieldBits);

// Axis 0 is the fastest here. When `wide`, its stride is 1 or, for an input, 0.
struct ElementwiseParameters {
  u32 first_block;
  u32 count;
  u32 first_position;
  i32 wide;
  i32 rank;
  i32 input_count;
  i32 output_count;
  i32 step_count;
  u32 narrow_inputs;  // a bit for each that has fewer than 32
  Divisor shape[kMaxRank];
  Operand inputs[kMaxInputs];
  Operand outputs[kMaxOutputs];
  PackedInstruction steps[kMaxInstructions + 1];  // each is read an iteration ahead
};

constexpr int kTransposeSide = 32;

// The source is contiguous along axis 0, and the target along axis 1. Those two are cut in squares.
struct TransposeParameters {
  u32 first_block;
  i32 extents[2];
  Divisor blocks[kMaxRank];
  Operand source;
  Operand target;
};

struct IndexParameters {
  u32 first_block;
  ReductionGroups groups;
  Divisor outer_lines;  // lines for each outer index
  const u64* sorted;    // optional: index · 2^32 + place, ascending
  i32 wide;
  IndexArgs index;
};

constexpr int kSortFanBits = 4;

// Merges each 2^kSortFanBits sorted runs of 2^run_bits keys, in each row. A key holds the value's
// order, then its column. The first pass reads `x`, and the last may write `indices` instead.
struct SortParameters {
  u32 first_block;
  Array x;
  u32 flipped_bits;  // of each value's order
  const u64* source;
  u64* target;
  i32* indices;
  u32 kept;  // of each row's indices
  u32 count;
  Divisor columns;
  i32 run_bits;
};

struct BatchPart {
  BatchArray array;
  ReductionGroups groups;
  u32 first_block;
  i32 wide;
};

struct BatchParameters {
  u32 first_block;
  const i32* order;
  const u32* cursor;
  i32 storing;
  i32 count;
  BatchPart parts[kMaxBatchArrays];
};

constexpr int kUpdatesPerBlock = 4 * kBlockThreads;

struct UpdateParameters {
  u32 first_block;
  u32 wide;  // a bit for each parameter
  u32 first_blocks[kMaxParameters];
  UpdateArgs update;
};

constexpr int kMetricUpdateThreads = 64;

struct MetricUpdateParameters {
  u32 first_block;
  MetricUpdateArgs update_metrics;
};

}  // namespace ct
