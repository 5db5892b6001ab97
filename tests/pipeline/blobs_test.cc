// The search over marked bits, against a flood fill of the pixels.
#include <set>

#include "tests/pipeline/toy.h"

extern "C" {
#include "kernels/backend.h"
#include "pipeline/steps/detect/blobs.h"
}

namespace {

constexpr float kThreshold = 0.3F;
constexpr int kHeight = 23;
constexpr int kWidths[] = {1, 2, 63, 64, 65, 127, 128, 129, 200};

using Pixels = std::set<std::pair<int, int>>;  // {y, x}

// Dashes of any length, over values that do not pass.
std::vector<float> RandomMap(std::mt19937 &random, int width) {
  std::vector<float> values(size_t{kHeight} * width);
  for (float &value : values) value = std::array{0.0F, kThreshold, NAN}[Between(random, 0, 2)];
  for (int dash = 0; dash <= width / 4; dash++) {
    const int first = Between(random, 0, static_cast<int>(values.size()) - 1);
    const int length = Between(random, 1, dash % 8 ? 3 : 140);
    std::fill_n(&values[first], std::min<size_t>(length, values.size() - first), 1.0F);
  }
  return values;
}

std::vector<Pixels> FloodFill(const std::vector<float> &values, int width) {
  Pixels left;
  for (int at = 0; at < kHeight * width; at++) {
    for (int corner = 0; corner < 4 && values[at] > kThreshold; corner++) {
      left.insert({std::min(at / width + corner / 2, kHeight - 1),
                   std::min(at % width + corner % 2, width - 1)});
    }
  }
  std::vector<Pixels> blobs;
  while (!left.empty()) {
    Pixels &blob = blobs.emplace_back();
    for (std::vector open = {*left.begin()}; !open.empty();) {
      const auto [y, x] = open.back();
      open.pop_back();
      if (!left.erase({y, x})) continue;
      blob.insert({y, x});
      for (int way = 0; way < 9; way++) open.emplace_back(y + way / 3 - 1, x + way % 3 - 1);
    }
  }
  return blobs;
}

rectangle_t RectangleAround(const Pixels &blob) {
  std::vector<point_t> points;
  for (const auto &[y, x] : blob) points.push_back({1.0 * x, 1.0 * y});
  std::vector<point_t> hull(2 * points.size());
  return smallest_rectangle(points.data(), points.size(), hull.data());
}

std::vector<rectangle_t> Search(const std::vector<float> &values, int width) {
  heatmap_t map = {values.data(), nullptr, width, kHeight};
  kernel_t marking = heatmap_marking(&map, kThreshold);
  std::vector<uint64_t> marks(shape_elements(&marking.out.shape), ~uint64_t{0});
  map.marks = marks.data();
  marking.out.data = marks.data();
  kernel_evaluate(&marking);
  std::vector<rectangle_t> found;
  const auto keep = [](void *list, const rectangle_t *rectangle, pipeline_error_t *) {
    static_cast<std::vector<rectangle_t> *>(list)->push_back(*rectangle);
    return PIPELINE_OK;
  };
  EXPECT_EQ(find_blobs(&map, keep, &found, nullptr), PIPELINE_OK);
  return found;
}

using Blobs = ToyTest;

TEST_F(Blobs, HaveTheRectanglesThatAFloodFillGives) {
  std::mt19937 random = TestRandom();
  for (int round = 0; round < 90; round++) {
    const int width = kWidths[round % std::size(kWidths)];
    const std::vector<float> values = RandomMap(random, width);
    const std::vector<Pixels> blobs = FloodFill(values, width);
    const std::vector<rectangle_t> found = Search(values, width);
    ASSERT_EQ(found.size(), blobs.size()) << "at a width of " << width;
    for (size_t i = 0; i < found.size(); i++) {
      const rectangle_t expected = RectangleAround(blobs[i]);
      EXPECT_EQ(point_distance(found[i].centre, expected.centre), 0);
      EXPECT_EQ(found[i].length, expected.length);
      EXPECT_EQ(found[i].breadth, expected.breadth);
    }
  }
}

TEST_F(Blobs, AreMarkedOnTheDeviceAtAnyWidth) {
  const Pipeline pipeline = Load(Extended("", "{scores: boxes.score}"));
  std::mt19937 random = TestRandom();
  for (const int width : kWidths) {
    const std::vector<float> values = RandomMap(random, width);
    Picture picture(width, kHeight);
    for (int at = 0; at < kHeight * width; at++) {
      if (values[at] > kThreshold) picture.Fill(at % width, at / width, 1, 1, kRed);
    }
    const Result result =
        Run(pipeline, {picture.Input()}, {{{"boxes.min_size", "0"}, {"boxes.box_threshold", "0"}}});
    ASSERT_TRUE(result) << error.message;
    EXPECT_EQ(pipeline_result_count(At(result, "scores")), FloodFill(values, width).size());
  }
}

}  // namespace
