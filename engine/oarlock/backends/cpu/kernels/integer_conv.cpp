// Convolutions of 8-bit levels with 8-bit weights, summed exactly in 32 bits. A matrix product is a pointwise one.
//
// Each lane multiplies a *word* of 32 bits by another, element by element. With AVX-512 VNNI a word holds four bytes.
// Otherwise it holds two elements of 16 bits, because AVX2's instruction for bytes saturates. Windows are read from a
// padded copy of the input, which has the elements' width.
//
// Dense weights are panels of a few vectors of output channels. A panel has the words of each *run* in turn: a run is
// a row of the window, or one tap of it if the taps are dilated. Zeros fill up a run's last word.
// Depthwise weights are [vectors of channels, taps, lanes], each the first element of a word.

#include "epilogue.h"
#include "rounding.h"

namespace oarlock::OARLOCK_ISA {
namespace {

using Arguments = IntegerConvArguments;

constexpr int kPanelVectors = kRegisters >= 32 ? 4 : 2;
// A task sums so many pixels at a time, which is a multiple of the rows in every register tile.
constexpr int kBlock = 24;
constexpr int kRows = 8;
// More words of weights than this leave the second-level cache while a block of pixels goes through them.
constexpr int64_t kCachedWords = 100'000;

template <class Element>
INLINE IntVec multiply_add(IntVec levels, IntVec weights, IntVec sums) {
#if defined(__AVX512F__)
  if constexpr (sizeof(Element) == 1) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(levels), "v"(weights));  // needs no build of its own for VNNI
    return sums;
  }
  return sums + IntVec(_mm512_madd_epi16(__m512i(levels), __m512i(weights)));
#elif defined(__AVX2__)
  sums += IntVec(_mm256_madd_epi16(__m256i(levels), __m256i(weights)));
  asm("" : "+x"(sums));  // or the compiler delays the additions, and runs out of registers
  return sums;
#else
  return sums + (levels & 0xffff) * (weights << 16 >> 16) + (levels >> 16) * (weights >> 16);
#endif
}

template <class T>
INLINE T load_as(const void* source) {
  T value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

// A vector of words, whose first elements are the next kLanes elements.
template <class Element>
INLINE IntVec load_spread(const Element* source) {
#if defined(__AVX512F__)
  if constexpr (sizeof(Element) == 1) return IntVec(_mm512_cvtepu8_epi32(load_as<__m128i>(source)));
  else return IntVec(_mm512_cvtepu16_epi32(load_as<__m256i>(source)));
#elif defined(__AVX2__)
  return IntVec(_mm256_cvtepu16_epi32(load_as<__m128i>(source)));
#else
  return IntVec{source[0], source[1], source[2], source[3]};
#endif
}

template <class Element>
void pad(const Arguments& conv, Team& team) {
  const int64_t channels = conv.input_channels, row_size = conv.padded_width * channels;
  const int64_t before = conv.window.pad_left * channels, inside = conv.input_width * channels;
  team.for_ranges(conv.batch * conv.padded_height, 8 * kTaskElements / row_size, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      Element* const target = static_cast<Element*>(conv.padded) + row * row_size;
      const int64_t n = row / conv.padded_height, y = row % conv.padded_height - conv.window.pad_top;
      if (y < 0 || y >= conv.input_height) {
        std::fill_n(target, row_size, kLevelOffset);
        continue;
      }
      const uint8_t* const source = conv.input + (n * conv.input_height + y) * conv.input_width * conv.input_stride;
      const int64_t piece = conv.input_stride == channels ? inside : channels;
      std::fill_n(target, before, kLevelOffset);
      for (int64_t x = 0; x * piece < inside; ++x)
        std::copy_n(source + x * conv.input_stride, piece, target + before + x * piece);
      std::fill_n(target + before + inside, row_size - before - inside, kLevelOffset);
    }
  });
}

// Where the windows of a block of output pixels start. Beyond the last pixel, its window is repeated.
template <class Element>
struct Block {
  Block(const Arguments& conv, int64_t first, int64_t end) : first(first), count(std::min<int64_t>(kBlock, end - first)) {
    const Element* const input = static_cast<const Element*>(conv.padded ? conv.padded : conv.input);
    const int64_t stride = conv.padded ? conv.input_channels : conv.input_stride, line = first / conv.output_width;
    int64_t x = first % conv.output_width, y = line % conv.output_height, n = line / conv.output_height;
    for (int64_t index = 0; index < count; ++index) {
      const int64_t row = n * conv.padded_height + y * conv.window.stride_y;
      windows[index] = input + (row * conv.padded_width + x * conv.window.stride_x) * stride;
      if (++x == conv.output_width) x = 0, ++y;
      if (y == conv.output_height) y = 0, ++n;
    }
    std::fill(windows + count, windows + kBlock, windows[count - 1]);
  }

  int64_t first, count;
  const Element* windows[kBlock];
};

// The runs of a window, and the elements between their starts.
struct Runs {
  int64_t down, down_step, across, across_step, words;
};

template <class Element>
Runs runs_of(const Arguments& conv, bool joins_taps) {
  const Window& window = conv.window;
  const int64_t channels = conv.input_channels, across = joins_taps ? 1 : window.width;
  return {window.height, window.dilation_y * conv.padded_width * channels, across, window.dilation_x * channels,
          divide_up(window.width / across * channels * sizeof(Element), 4)};
}

using Sums = IntVec[kPanelVectors][kBlock];

template <class Element, int Vectors>
NOINLINE void sum_panel(const Block<Element>& block, const Runs runs, const int32_t* panel, Sums& sums) {
  constexpr int kTileRows = Vectors == kPanelVectors ? 6 : kRows, kWord = 4 / sizeof(Element);
  for (int64_t first = 0; first < block.count; first += kTileRows) {
    IntVec tile[kTileRows][Vectors] = {};
    const Element* windows[kTileRows];
    UNROLL for (int row = 0; row < kTileRows; ++row)
      windows[row] = block.windows[first + row];
    const int32_t* weights = panel;
    for (int64_t y = 0; y < runs.down; ++y) {
      for (int64_t x = 0; x < runs.across; ++x) {
        const int64_t start = y * runs.down_step + x * runs.across_step, end = start + runs.words * kWord;
        for (int64_t k = start; k < end; k += kWord, weights += Vectors * kLanes) {
          IntVec columns[Vectors];
          UNROLL for (int v = 0; v < Vectors; ++v)
            columns[v] = load_as<IntVec>(weights + v * kLanes);
          UNROLL for (int row = 0; row < kTileRows; ++row) {
            const IntVec levels = load_as<int32_t>(windows[row] + k) - IntVec{};
            UNROLL for (int v = 0; v < Vectors; ++v)
              tile[row][v] = multiply_add<Element>(levels, columns[v], tile[row][v]);
          }
        }
      }
    }
    UNROLL for (int row = 0; row < kTileRows; ++row) {
      UNROLL for (int v = 0; v < Vectors; ++v)
        sums[v][first + row] = tile[row][v];
    }
  }
}

template <class Element>
NOINLINE void sum_taps(const Block<Element>& block, const Runs runs, const int32_t* taps, int64_t channel,
                       IntVec* sums) {
  for (int64_t first = 0; first < block.count; first += kRows) {
    IntVec tile[kRows] = {};
    const Element* windows[kRows];
    UNROLL for (int row = 0; row < kRows; ++row)
      windows[row] = block.windows[first + row];
    const int32_t* weights = taps;
    for (int64_t y = 0; y < runs.down; ++y) {
      for (int64_t x = 0; x < runs.across; ++x, weights += kLanes) {
        const int64_t k = channel + y * runs.down_step + x * runs.across_step;
        UNROLL for (int row = 0; row < kRows; ++row)
          tile[row] = multiply_add<Element>(load_spread(windows[row] + k), load_as<IntVec>(weights), tile[row]);
      }
    }
    UNROLL for (int row = 0; row < kRows; ++row)
      sums[first + row] = tile[row];
  }
}

// Applies the epilogue to the sums of some pixels and channels, and stores them as floats, as levels, or both.
// With sums this quick, the trips through memory that `Sink::write` takes for most activations would show.
template <class Activate>
NOINLINE void finish(const Arguments& conv, const Sums& sums, int64_t pixel, int64_t pixels, int64_t channel,
                     int64_t channels, const Activate activate) {
  const Sink sink(conv.output, conv.epilogue, 0, 0, pixel, channel);
  const Rounder rounder(conv.rounding);
  const bool floats = conv.output.data;
  const int64_t stride = conv.levels_stride;
  uint8_t* const levels = conv.levels ? conv.levels + pixel * stride + channel : nullptr;
  for_vectors(channels, [&](int64_t c, Lanes lanes) INLINE_LAMBDA {
    const auto per_channel = [&](const float* values) INLINE_LAMBDA { return values ? load(values + c, lanes) : Vec{}; };
    const IntVec correction = load_as<IntVec>(conv.corrections + channel + c);
    const Vec step = load(conv.steps + channel + c), bias = per_channel(sink.bias);
    const Vec scale = per_channel(sink.scale), shift = per_channel(sink.shift);
    for (int64_t row = 0; row < pixels; ++row) {
      Vec x = fma(__builtin_convertvector(sums[c / kLanes][row] + correction, Vec), step, bias);
      if (sink.before) x += load(sink.before + row * sink.before_stride + c, lanes);
      x = activate(x);
      if (sink.scale) x = fma(x, scale, shift);
      if (sink.after) x += load(sink.after + row * sink.after_stride + c, lanes);
      if (floats) store(sink.output + row * sink.output_stride + c, x, lanes);
      if (levels) rounder.store_bytes(levels + row * stride + c, x, channels - c);
    }
  });
}

template <class Element>
void convolve(const Arguments& conv, bool depthwise, Team& team) {
  const int64_t pixels = conv.batch * conv.output_height * conv.output_width;
  if (!pixels) return;
  if (conv.padded) pad<Element>(conv, team);
  const Runs runs = runs_of<Element>(conv, !depthwise && conv.window.dilation_x == 1);
  constexpr int64_t kWidth = kPanelVectors * kLanes;
  const int64_t depth = runs.down * runs.across * (depthwise ? 1 : runs.words);

  const auto run = [&](const Block<Element>& block, int64_t channel, Sums& sums) {
    const int64_t channels = std::min(kWidth, conv.output_channels - channel), vectors = divide_up(channels, kLanes);
    const int32_t* const panel = conv.weights + channel * depth;
    if (depthwise) {
      for (int64_t v = 0; v < vectors; ++v)
        sum_taps(block, runs, panel + v * kLanes * depth, channel + v * kLanes, sums[v]);
    } else {
      constexpr decltype(&sum_panel<Element, 1>) kByVectors[] = {
          sum_panel<Element, 1>, sum_panel<Element, 2>, sum_panel<Element, std::min(3, kPanelVectors)>,
          sum_panel<Element, kPanelVectors>};
      kByVectors[vectors - 1](block, runs, panel, sums);
    }
    with_activation(conv.epilogue.activation, conv.epilogue.alpha, conv.epilogue.beta,
                    [&](auto activate) { finish(conv, sums, block.first, block.count, channel, channels, activate); });
  };

  // A task takes some pixels through all panels, unless the weights are too many or the pixels too few for that.
  const bool by_panel = depth * conv.output_channels > kCachedWords || pixels < 2 * kBlock * team.size();
  const int64_t width = by_panel ? kWidth : conv.output_channels;
  const int64_t length = kBlock * std::clamp<int64_t>(8192 / (depth * width), 1, 8), parts = divide_up(pixels, length);
  team.share(parts * divide_up(conv.output_channels, width), [&](Tasks& tasks) {
    Sums sums = {};
    for (int64_t task; tasks.next(task);) {
      const int64_t start = task % parts * length, end = std::min(start + length, pixels), left = task / parts * width;
      for (int64_t first = start; first < end; first += kBlock) {
        const Block<Element> block(conv, first, end);
        for (int64_t channel = left; channel < std::min(left + width, conv.output_channels); channel += kWidth)
          run(block, channel, sums);
      }
    }
  });
}

bool has_vnni() {
#if defined(__AVX512F__)
  return __builtin_cpu_supports("avx512vnni");
#else
  return false;
#endif
}

void convolve(const Arguments& conv, bool depthwise, Team& team) {
#if defined(__AVX512F__)
  if (has_vnni()) return convolve<uint8_t>(conv, depthwise, team);
#endif
  convolve<uint16_t>(conv, depthwise, team);
}

}  // namespace

void integer_conv(const Arguments& conv, Team& team) { convolve(conv, false, team); }
void integer_depthwise(const Arguments& conv, Team& team) { convolve(conv, true, team); }

EXPORT_KERNEL(integer_conv, IntegerConvArguments)
EXPORT_KERNEL(integer_depthwise, IntegerConvArguments)

// For Python, which packs the weights.
OARLOCK_EXPORT int EXPORTED_NAME(integer_element_size)() { return has_vnni() ? 1 : 2; }
OARLOCK_EXPORT int EXPORTED_NAME(integer_panel_width)() { return kPanelVectors * kLanes; }

}  // namespace oarlock::OARLOCK_ISA
