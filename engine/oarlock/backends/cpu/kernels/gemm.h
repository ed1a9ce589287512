// The matrix product under every dense convolution: rows of activations times a panel of weights.
//
// Weights of depth x columns are packed as panels, one after the other. A panel holds a few vectors' worth of
// adjacent columns, row by row, padded with zeros to whole vectors. The exception is a *paired* panel, of one and a
// half vectors: it interleaves two rows of weights in three vectors, so that no lane is wasted.
#pragma once

#include "epilogue.h"

namespace oarlock::OARLOCK_ISA {

constexpr int kPanelVectors = kRegisters >= 32 ? 4 : 2;

// The rows of a register tile that is so many vectors wide.
constexpr int tile_rows(int vectors) { return kRegisters >= 32 ? (vectors == 4 ? 6 : 8) : 12 / vectors; }

// A multiple of the rows in every register tile.
constexpr int64_t kRowMultiple = 24;

// Up to this many weights stay in the second-level cache beside the activations.
constexpr int64_t kCachedWeights = 100'000;

// How `columns` are cut into panels of nearly equal width.
struct Panels {
  Panels(int64_t columns, int64_t depth) : columns(columns) {
    const int64_t vectors = std::max<int64_t>(divide_up(columns, kLanes), 1),
                  fewest = divide_up(vectors, kPanelVectors);
    // An even number of panels is easier to share, and three vectors are as efficient as four.
    const int64_t even = round_up(fewest, 2);
    width = divide_up(vectors, vectors >= 3 * even ? even : fewest) * kLanes;
    count = divide_up(columns, width);
    const int64_t rest = columns - (count - 1) * width;
    last_width = kLanes == 16 && rest > 16 && rest <= 24 && depth % 2 == 0 ? 24 : round_up(rest, kLanes);
  }

  static Panels unpaired(int64_t columns) { return Panels(columns, 1); }

  int64_t first_column(int64_t panel) const { return panel * width; }
  int64_t columns_in(int64_t panel) const { return std::min(width, columns - panel * width); }
  int64_t padded_width(int64_t panel) const { return panel == count - 1 ? last_width : width; }
  bool paired(int64_t panel) const { return padded_width(panel) % kLanes != 0; }
  int64_t padded_columns() const { return (count - 1) * width + last_width; }

  int64_t columns, count, width, last_width;
};

struct Product {
  const float* a = nullptr;  // element (row, k) is a[row * a_stride + k], or a[row * a_stride + a_offsets[k]]
  int64_t a_stride = 0;
  const int64_t* a_offsets = nullptr;
  const float* panel = nullptr;
  bool paired = false;
  bool bfloat16 = false;  // each element of `a` and of the panel is two BF16 numbers, and `depth` counts those pairs
  int64_t rows = 0, depth = 0, columns = 0;
  Upcoming upcoming[2] = {};  // prefetched at an even pace during the arithmetic
};

// Each result is summed in the order of k, whatever `rows` is. Some rows may be written twice, so the output must not
// overlap what is read.
void multiply(const Product& product, const Sink& sink);

// Numbers the tasks (block of rows, panel) so that a participant's range shares as much as it can. The panels of a
// block are neighbours. When the weights outweigh the activations, each participant starts on panels of its own.
class Schedule {
 public:
  Schedule(int64_t blocks, int64_t panels, bool split_weights, const Team& team)
      : blocks_(blocks), panels_(panels), share_(split_weights ? divide_up(panels, team.size()) : panels) {}

  int64_t count() const { return blocks_ * panels_; }

  struct Task {
    int64_t block, panel, next_panel;
  };

  Task operator[](int64_t task) const {
    const int64_t first = task / (blocks_ * share_) * share_, size = std::min(share_, panels_ - first);
    const int64_t rest = task - first * blocks_;
    return {rest / size, first + rest % size, first + (rest + 1) % size};
  }

 private:
  int64_t blocks_, panels_, share_;
};

}  // namespace oarlock::OARLOCK_ISA
