// A network's first step: normalising a picture of a few colours, alone or as part of the first convolution.
#include "epilogue.cuh"
#include "operands.cuh"

constexpr int kThreads = 256;
constexpr int kTileHeight = 8, kTileWidth = 32;
constexpr int kMostPatchPixels = 1536;
typedef Pack<float, 4> Four;

// Reads one picture's pixels as normalised floats.
struct PixelReader {
  const Colours& from;
  const int64_t picture;
  const Four scale, shift, fill;
  int window[4];

  DEVICE PixelReader(const Colours& from, int picture)
      : from(from), picture(picture), scale(wide_at<Four>(from.terms)), shift(wide_at<Four>(from.terms + 4)),
        fill(wide_at<Four>(from.terms + 8)), window{0, 0, int(from.extent.width), int(from.extent.height)} {
    if (!from.windows.data) return;
    const int* sides = static_cast<const int*>(from.windows.data) + picture * from.windows.strides[0];
#pragma unroll
    for (int i = 0; i < 4; ++i) window[i] = sides[i * from.windows.strides[1]];
  }

  // Beyond the edges lies a convolution's padding, which is zero.
  DEVICE Four operator()(int y, int x) const {
    Four colours = {};
    if (!inside(y, from.extent.height) || !inside(x, from.extent.width)) return colours;
    if (x < window[0] || y < window[1] || x >= window[2] || y >= window[3]) return fill;
    const int64_t* strides = from.pixels.strides;
    const int64_t offset = picture * strides[0] + y * strides[2] + x * strides[3];
    const auto read = [&](const auto* first) {
#pragma unroll
      for (int i = 0; i < 4; ++i)
        if (i < int(from.extent.channels)) colours.at[i] = fmaf(first[i * strides[1]], scale.at[i], shift.at[i]);
    };
    if (from.pixels.type == kUint8) read(static_cast<const unsigned char*>(from.pixels.data) + offset);
    else read(static_cast<const float*>(from.pixels.data) + offset);
    return colours;
  }
};

KERNEL(normalise, Normalising, 256) {
  const Share share = share_of(a.shares);
  if (share.count <= 0) return;
  const Pixel at = share.pixel;
  const int64_t* strides = a.output.strides;
  real* to = static_cast<real*>(a.output.data) + at.n * strides[0] + at.y * strides[2] + at.x * strides[3];
  store_quad(to, share.count, PixelReader(a.input, at.n)(at.y, at.x).at, strides[1]);
}

// A block normalises the patch under its tile once, into shared memory. Each warp then takes a row of the tile, 16
// channels at a time: four neighbouring lanes share a pixel, and each lane has four pixels. All sums are FP32.
KERNEL(stem, Stem, 256) {
  __shared__ Four patch[kMostPatchPixels];
  const Window& window = a.window;
  unsigned picture = blockIdx.x;
  const int left = peel(picture, a.tiles_across) * kTileWidth, top = peel(picture, a.tiles_down) * kTileHeight;
  const int patch_width = a.patch_width.size, colours = a.input.extent.channels, tap_stride = a.tap_stride;

  const PixelReader read(a.input, picture);
#pragma unroll 2
  for (int index = threadIdx.x; index < int(a.patch_height) * patch_width; index += kThreads) {
    unsigned y = index;
    const int x = peel(y, a.patch_width);
    patch[index] = read(top * int(window.stride_y) - int(window.pad_top) + int(y),
                        left * int(window.stride_x) - int(window.pad_left) + x);
  }
  __syncthreads();

  const int row = threadIdx.x / kWarp, column = threadIdx.x % kWarp / 4, between = 8 * int(window.stride_x);
  if (top + row >= a.output_extent.height) return;
  const Four* corner = patch + row * int(window.stride_y) * patch_width + column * int(window.stride_x);
#pragma unroll 1
  for (int channel = threadIdx.x % 4 * 4; channel < int(a.output_extent.channels); channel += 16) {
    const int count = int(a.output_extent.channels) - channel;
    const ChannelTerms terms(a.epilogue, channel, count);
    const float* weights = a.weights + channel;
    float sums[4][4] = {};
#pragma unroll 1
    for (int y = 0; y < int(window.height); ++y)
#pragma unroll 1
      for (int x = 0; x < int(window.width); ++x, weights += colours * tap_stride) {
        const Four* tap = corner + y * int(window.dilation_y) * patch_width + x * int(window.dilation_x);
        const Four pixels[4] = {tap[0], tap[between], tap[2 * between], tap[3 * between]};
#pragma unroll
        for (int colour = 0; colour < 4; ++colour) {
          if (colour >= colours) break;
          const Four factors = wide_at<Four>(weights + colour * tap_stride);
#pragma unroll
          for (int i = 0; i < 16; ++i)
            sums[i / 4][i % 4] = fmaf(pixels[i / 4].at[colour], factors.at[i % 4], sums[i / 4][i % 4]);
        }
      }
    Destination<4> to;
    to.channel = channel;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      to.pixels[i] = {int(picture), top + row, left + column + 8 * i};
      to.counts[i] = to.pixels[i].x < a.output_extent.width ? count : 0;
    }
    finish(sums, a.epilogue, terms, a.output, to);
  }
}
