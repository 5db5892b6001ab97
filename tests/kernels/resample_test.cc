#include "tests/kernels/harness.h"

namespace {

KERNEL_SUITE(Resample);

// With the border repeated; (0, 0) is the first sample.
double Bilinear(const std::function<double(int, int)> &sample, int height, int width, double y,
                double x) {
  y = std::clamp(y, 0.0, height - 1.0);
  x = std::clamp(x, 0.0, width - 1.0);
  double sum = 0;
  for (int row = static_cast<int>(y); row <= std::ceil(y); row++) {
    for (int column = static_cast<int>(x); column <= std::ceil(x); column++) {
      sum += sample(row, column) * (1 - std::abs(row - y)) * (1 - std::abs(column - x));
    }
  }
  return sum;
}

TEST_P(Resample, PoolsOverPaddedWindows) {
  const Operand in = Input({2, 7, 9, 11}, 8);
  for (pooling_t pooling : {POOLING_MAX, POOLING_AVERAGE, POOLING_AVERAGE_WITH_PADDING}) {
    const Operand out = Output({2, 4, 9, 11}, 8);
    kernel_t kernel = {KERNEL_POOL, false, {}, out.view, {in.view}};
    kernel.pool = {{{3, 2}, {2, 1}, {1, 1}, {1, 0}, {1, 1}}, pooling};
    Launch(kernel);
    Expect(out, [&](const Dims &at) {
      std::vector<double> seen;
      for (int y = std::max(0, at[1] * 2 - 1); y < std::min(7, at[1] * 2 + 2); y++) {
        for (int x = at[2]; x < std::min(9, at[2] + 2); x++) {
          seen.push_back(in.At({at[0], y, x, at[3]}));
        }
      }
      if (pooling == POOLING_MAX) return *std::max_element(seen.begin(), seen.end());
      return std::accumulate(seen.begin(), seen.end(), 0.0) /
             (pooling == POOLING_AVERAGE ? seen.size() : 6);
    });
  }
}

TEST_P(Resample, TakesTheLargestOfWideAndDilatedWindows) {
  const Operand in = Input({2, 11, 13, 11}, 8);
  const Operand out = Output({2, 11, 7, 11}, 8);
  kernel_t kernel = {KERNEL_POOL, false, {}, out.view, {in.view}};
  kernel.pool = {{{5, 7}, {1, 2}, {3, 1}, {5, 3}, {7, 3}}, POOLING_MAX};
  Launch(kernel);
  Expect(out, [&](const Dims &at) {
    double best = -INFINITY;
    for (int tap = 0; tap < 5 * 7; tap++) {
      const int y = at[1] - 5 + tap / 7 * 3, x = at[2] * 2 - 3 + tap % 7;
      if (y >= 0 && y < 11 && x >= 0 && x < 13) best = std::max(best, in.At({at[0], y, x, at[3]}));
    }
    return best;
  });
}

TEST_P(Resample, ResizesByNearestAndLinear) {
  const Operand in = Input({2, 3, 10, 9}, 8);
  for (resize_mode_t mode : {RESIZE_FLOOR, RESIZE_LINEAR}) {
    const Operand out = Output({2, 12, 5, 9}, 8);
    kernel_t kernel = {KERNEL_RESIZE, false, {}, out.view, {in.view}};
    kernel.resize = {{{mode, 0.5, 1, 4, -0.5}, {mode, 0.5, 1, 0.5, -0.5}}};
    Launch(kernel);
    Expect(out, [&](const Dims &at) {
      const double y = (at[1] + 0.5) / 4 - 0.5;
      const double x = (at[2] + 0.5) * 2 - 0.5;
      const auto sample = [&](int row, int column) { return in.At({at[0], row, column, at[3]}); };
      return mode == RESIZE_LINEAR ? Bilinear(sample, 3, 10, y, x)
                                   : Bilinear(sample, 3, 10, std::floor(y), std::floor(x));
    });
  }
}

TEST_P(Resample, MultipliesTheResizedImageAndItsResidualByFactors) {
  const Operand in = Input({3, 3, 5, 21}, 8);
  const Operand residual = Input({3, 5, 5, 21}, 8);
  const auto factors = [&] { return Make(DTYPE_F32, {3, 1, 1, 21}, 8, RandomValues({3, 21})); };
  const Operand both[] = {factors(), factors()};
  for (int given = 1; given < 4; given++) {
    const Operand out = Output({3, 5, 5, 21}, 8);
    kernel_t kernel = {KERNEL_RESIZE, false, {}, out.view, {in.view, residual.view}};
    kernel.resize = {{{RESIZE_FLOOR, 0, 1, 2, 0}, {RESIZE_FLOOR, 0, 1, 1, 0}}};
    for (int i = 0; i < 2; i++) {
      if (given >> i & 1) kernel.in[RESIZE_FACTORS + i] = both[i].view;
    }
    Launch(kernel);
    Expect(out, [&](const Dims &at) {
      const auto factor = [&](int i) {
        return given >> i & 1 ? both[i].At({at[0], 0, 0, at[3]}) : 1;
      };
      return in.At({at[0], at[1] / 2, at[2], at[3]}) * factor(0) + residual.At(at) * factor(1);
    });
  }
}

TEST_P(Resample, SamplesPixelsThroughAHomography) {
  constexpr int kJobs = 150;  // More than two launches hold.
  std::vector<uint8_t> bytes(size_t{12} * 70);
  for (uint8_t &byte : bytes) byte = Between(random, 0, 255);
  const pixels_t pixels = {
      static_cast<uint8_t *>(Upload(bytes.data(), bytes.size())), 17, 12, 70, 4, {2, 1, 0}};
  std::vector<sample_job_t> jobs;
  jobs.reserve(kJobs);
  for (int i = 0; i < kJobs; i++) {
    jobs.push_back({pixels,
                    {1.5F, 0.25F, i % 50 / 4.0F - 5, -0.125F, 2, 1, 0.01F, 0, 1},
                    3 + i % 9,
                    {static_cast<uint8_t>(1 + i % 2), static_cast<uint8_t>(1 + i % 3)}});
  }
  const Operand out = Output({kJobs, 6, 10, 3}, 8);
  const int32_t *strides = out.view.strides;
  kernel_t kernel = {
      KERNEL_SAMPLE,
      false,
      {},
      {out.view.data, GetParam(), {4, {kJobs, 3, 6, 10}}, {strides[0], 1, strides[1], strides[2]}}};
  kernel.sample = {jobs.data(), {{1 / 255.0F, 2 / 255.0F, 1 / 255.0F}, {0, -1, 0.5}}};
  Launch(kernel);
  Expect(out, [&](const Dims &at) {
    const sample_job_t &job = jobs[at[0]];
    const float *m = job.to_pixels;
    if (at[2] >= job.content_width) return 0.0;
    double sum = 0;
    for (int down = 0; down < job.taps[0]; down++) {
      for (int across = 0; across < job.taps[1]; across++) {
        const double y = at[1] + (down + 0.5) / job.taps[0];
        const double x = at[2] + (across + 0.5) / job.taps[1];
        const double depth = m[6] * x + 1;
        sum += Bilinear(
            [&](int row, int column) { return bytes[row * 70 + column * 4 + 2 - at[3]]; }, 12, 17,
            (m[3] * x + m[4] * y + m[5]) / depth - 0.5, (m[0] * x + m[1] * y + m[2]) / depth - 0.5);
      }
    }
    const normalization_t &normalization = kernel.sample.normalization;
    return sum / (job.taps[0] * job.taps[1]) * normalization.scale[at[3]] +
           normalization.shift[at[3]];
  });
}

double Keys(double x) {
  x = std::abs(x);
  if (x < 1) return 1.5 * x * x * x - 2.5 * x * x + 1;
  return x < 2 ? -0.5 * x * x * x + 2.5 * x * x - 4 * x + 2 : 0;
}

// One axis of Pillow's resizing. Pixel 0 covers the positions from 0 to 1.
double Cubic(const std::function<double(int)> &sample, int extent, double position, double shrink) {
  position = std::clamp<double>(position, 0, extent);
  double sum = 0;
  double total = 0;
  for (int i = 0; i < extent; i++) {
    const double weight = Keys((i + 0.5 - position) / std::max(1.0, shrink));
    if (weight != 0) sum += weight * sample(i);
    total += weight;
  }
  return std::clamp(sum / total, 0.0, 255.0);
}

// The jobs enlarge and shrink, turn by a quarter, and reach past the image on each side.
TEST_P(Resample, SamplesBicubicallyAndAsLuma) {
  constexpr int kJobs = 70;  // More than one launch takes.
  std::vector<uint8_t> bytes(size_t{12} * 52);
  for (uint8_t &byte : bytes) byte = Between(random, 0, 1) * 255;
  const pixels_t pixels = {
      static_cast<uint8_t *>(Upload(bytes.data(), bytes.size())), 17, 12, 52, 3, {0, 1, 2}};
  std::vector<sample_job_t> jobs(kJobs);
  for (int i = 0; i < kJobs; i++) {
    jobs[i] = {pixels, {0, 0, i % 5 - 2.0F, 0, 0, i % 3 - 1.0F, 0, 0, 1}, 9, {1, 1}};
    jobs[i].to_pixels[i % 2] = 0.25F + i / 24.0F;
    jobs[i].to_pixels[4 - i % 2] = 3.5F - i / 24.0F;
  }
  for (int form = 1; form < 4; form++) {
    const bool gray = form & 1;
    const Operand out = Output({kJobs, gray ? 1 : 3, 6, 10});
    kernel_t kernel = {KERNEL_SAMPLE, false, {}, out.view};
    kernel.sample = {jobs.data(),
                     {{1 / 255.0F, 1 / 255.0F, 1 / 255.0F}, {}, {2, 2, 2}},
                     form > 1 ? SAMPLER_BICUBIC : SAMPLER_BILINEAR};
    Launch(kernel);
    Expect(out, [&](const Dims &at) {
      if (at[3] == 9) return 2.0;
      const float *m = jobs[at[0]].to_pixels;
      const double x = m[0] * (at[3] + 0.5) + m[1] * (at[2] + 0.5) + m[2];
      const double y = m[3] * (at[3] + 0.5) + m[4] * (at[2] + 0.5) + m[5];
      const auto sample = [&](int row, int column) -> double {
        const uint8_t *rgb = &bytes[row * 52 + column * 3];
        return gray ? 0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2] : rgb[at[1]];
      };
      if (form == 1) return Bilinear(sample, 12, 17, y - 0.5, x - 0.5) / 255;
      const auto across = [&](int row) {
        return Cubic([&](int column) { return sample(row, column); }, 17, x, m[0] + m[1]);
      };
      return Cubic(across, 12, y, m[3] + m[4]) / 255;
    });
  }
}

}  // namespace
