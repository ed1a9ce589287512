// Kernels that read a feature map at places which the network has computed. Those may be anything, even NaN.
#include "operands.cuh"

// Adds the bilinear blend of some channels around a place. All round the map lie zeros.
DEVICE void add_sample(float (&sums)[4], const Sampling& a, int picture, int channel, int count, float y, float x,
                       float weight) {
  const int height = a.maps_extent.height, width = a.maps_extent.width;
  if (!(y > -1.0f && y < height && x > -1.0f && x < width)) return;
  const float top = floorf(y), left = floorf(x);
#pragma unroll
  for (int corner = 0; corner < 4; ++corner) {
    const Pixel at = {picture, int(top) + corner / 2, int(left) + corner % 2};
    const float share = (corner / 2 ? y - top : 1.0f - (y - top)) * (corner % 2 ? x - left : 1.0f - (x - left));
    const bool valid = inside(at.y, height) && inside(at.x, width);
    const real* from = address_of(a.maps, at) + channel * a.maps_channel_stride;
    add_quad(sums, from, valid ? count : 0, weight * share, a.maps_channel_stride);
  }
}

DEVICE void store(const Sampling& a, const Share& share, const float (&values)[4]) {
  real* to = address_of(a.output, share.pixel) + share.channel * a.output_channel_stride;
  store_quad(to, share.count, values, a.output_channel_stride);
}

DEVICE float element(const Operand& operand, int i, int j, int k = 0, int l = 0) {
  const int64_t* strides = operand.strides;
  return load_as<float>(operand, i * strides[0] + j * strides[1] + k * strides[2] + l * strides[3]);
}

// The samples of one bin along one axis.
struct Bin {
  float edge, size, samples, skipped = 0.0f;
  int count, extent;

  DEVICE Bin(const RoiAligning& a, int box, int axis, int bin, int bins, int extent) : extent(extent) {
    const float start = corner(a, box, axis), length = corner(a, box, axis + 2) - start;
    size = (a.aligned ? length : most(length, 1.0f)) / bins;
    edge = start + __fmul_rn(size, bin);
    samples = a.samples > 0 ? float(a.samples) : ceilf(most(size, 0.0f));
    count = samples;
    if (a.samples > 0 || samples <= 1.0f) return;
    // However large a bin is, only so many of its samples fall on the map.
    skipped = floorf(most(-2.0f - edge, 0.0f) * samples / size);
    count = fminf(samples - skipped, 2.0f * extent + 8.0f);
  }

  static DEVICE float corner(const RoiAligning& a, int box, int index) {
    const float given = element(a.boxes, box, index), far = 16777216.0f;
    return __fmul_rn(given == given ? clamp(given, -far, far) : 0.0f, a.scale) - 0.5f * a.aligned;
  }

  // Up to a cell beyond the map's edge, a sample counts as on the edge. Any further, it is left outside.
  DEVICE float place(int index) const {
    const float at = edge + size * (skipped + index + 0.5f) / samples;
    return at >= -1.0f && at <= extent ? clamp(at, 0.0f, extent - 1.0f) : -2.0f;
  }
};

KERNEL(roi_align, RoiAligning, 256) {
  const Extent &from = a.sampling.maps_extent, &to = a.sampling.output_extent;
  const Share share = share_of(a.sampling.shares);
  if (share.count <= 0) return;
  const int box = share.pixel.n;
  int picture = 0;
  int64_t total = 0;
  bool valid = true;
  for (int index = 0; index < from.batch && valid; ++index) {
    const int64_t count = load_as<int64_t>(a.counts, index * a.counts.strides[0]);
    valid = count >= 0 && count <= to.batch;
    picture += (total += valid ? count : 0) <= box;
  }
  float values[4] = {};
  if (valid && total == to.batch) {
    const Bin rows(a, box, 1, share.pixel.y, to.height, from.height);
    const Bin columns(a, box, 0, share.pixel.x, to.width, from.width);
    const float weight = 1.0f / (rows.samples * columns.samples);
    for (int i = 0; i < rows.count; ++i)
      for (int j = 0; j < columns.count; ++j)
        add_sample(values, a.sampling, picture, share.channel, share.count, rows.place(i), columns.place(j), weight);
  } else {
    *a.status = kBoxesMiscounted;
  }
  store(a.sampling, share, values);
}

DEVICE float locate(const GridSampling& a, float point, int extent) {
  const float margin = a.align_corners ? 0.0f : 0.5f, span = extent - 1 + 2.0f * margin;
  float place = __fmul_rn(point + 1.0f, span / 2.0f);
  if (a.padding == kReflection && span > 0.0f) {
    place = fmodf(fabsf(place), 2.0f * span);
    place = least(place, 2.0f * span - place);
  }
  place = a.padding == kZeros ? place - margin : clamp(place - margin, 0.0f, extent - 1.0f);
  return a.nearest ? rintf(place) : place;
}

KERNEL(grid_sample, GridSampling, 256) {
  const Share share = share_of(a.sampling.shares);
  if (share.count <= 0) return;
  const Pixel at = share.pixel;
  const float x = locate(a, element(a.grid, at.n, at.y, at.x, 0), a.sampling.maps_extent.width);
  const float y = locate(a, element(a.grid, at.n, at.y, at.x, 1), a.sampling.maps_extent.height);
  float values[4] = {};
  add_sample(values, a.sampling, at.n, share.channel, share.count, y, x, 1.0f);
  store(a.sampling, share, values);
}

// The output's channels run over the map's channels and then the window's taps, so each is a sample of its own.
KERNEL(deformable_columns, Deforming, 256) {
  const Share share = share_of(a.sampling.shares);
  if (share.count <= 0) return;
  const Pixel at = share.pixel;
  const Window& window = a.window;
  const int width = window.width, taps = window.height * width;
  const int group_channels = int(a.sampling.maps_extent.channels) / int(a.groups);
  float values[4] = {};
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (i >= share.count) break;
    const int channel = (share.channel + i) / taps, tap = (share.channel + i) % taps;
    const int plane = channel / group_channels * taps + tap;
    const int y = at.y * window.stride_y - window.pad_top + tap / width * window.dilation_y;
    const int x = at.x * window.stride_x - window.pad_left + tap % width * window.dilation_x;
    float sample[4] = {};
    add_sample(sample, a.sampling, at.n, channel, 1, y + element(a.offsets, at.n, 2 * plane, at.y, at.x),
               x + element(a.offsets, at.n, 2 * plane + 1, at.y, at.x), 1.0f);
    values[i] = a.mask.data ? sample[0] * element(a.mask, at.n, plane, at.y, at.x) : sample[0];
  }
  store(a.sampling, share, values);
}
