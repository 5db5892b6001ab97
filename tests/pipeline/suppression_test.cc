#include <functional>

#include "tests/support/support.h"

extern "C" {
#include "pipeline/steps/suppression.h"
}

namespace {

using Quads = std::vector<quadrangle_t>;

double Uniform(std::mt19937 &random, double low, double high) {
  return std::uniform_real_distribution<>(low, high)(random);
}

quadrangle_t Box(double left, double top, double width, double height) {
  return box_corners({left, top, left + width, top + height});
}

// Each quad's label is the next of `labels`, in turn. Returns which are kept.
std::vector<bool> Suppress(const Quads &quads, const std::vector<std::string> &labels, double iou,
                           size_t *work) {
  arena_t arena = {};
  suppression_t suppression;
  EXPECT_TRUE(suppression_init(&suppression, iou, quads.size(), &arena));
  std::vector<bool> kept(quads.size());
  for (size_t i = 0; i < quads.size(); i++) {
    kept[i] = suppression_keep(&suppression, {&quads[i], labels[i % labels.size()].c_str()});
  }
  *work = suppression.index.work;
  arena_clear(&arena);
  return kept;
}

std::vector<bool> SuppressByEveryPair(const Quads &quads, size_t labels, double iou) {
  std::vector<box_t> bounds(quads.size());
  std::vector<bool> kept(quads.size(), true);
  for (size_t i = 0; i < quads.size(); i++) {
    bounds[i] = quad_bounds(&quads[i]);
    for (size_t k = i % labels; k < i && kept[i]; k += labels) {
      kept[i] = !(kept[k] && bounds[i].left < bounds[k].right && bounds[k].left < bounds[i].right &&
                  bounds[i].top < bounds[k].bottom && bounds[k].top < bounds[i].bottom &&
                  quad_overlap(&quads[i], &quads[k]) > iou);
    }
  }
  return kept;
}

// Whole numbers give overlaps that equal a threshold exactly, and boxes with no area.
quadrangle_t RandomQuad(std::mt19937 &random, int kind, double origin) {
  const auto whole = [&](int most) { return Between(random, 0, most); };
  if (kind == 0) return Box(origin + whole(30), origin + whole(30), whole(6), whole(6));
  const point_t centre = {origin + Uniform(random, 0, 60), origin + Uniform(random, 0, 60)};
  const double angle = kind == 1 ? 0 : Uniform(random, 0, 7);
  const rectangle_t rectangle = {centre,
                                 {cos(angle), sin(angle)},
                                 exp(Uniform(random, 0, 4)),
                                 exp(Uniform(random, kind == 3 ? -20 : 0, 4))};
  quadrangle_t quad = rectangle_corners(&rectangle);
  if (kind == 4) std::shuffle(quad.corners, quad.corners + 4, random);
  if (kind == 5) quad.corners[0] = {centre.x + Uniform(random, -9, 9), centre.y};
  return quad;
}

TEST(Suppression, GivesWhatMeasuringEveryPairGives) {
  std::mt19937 random = TestRandom();
  for (int kinds = 1; kinds <= 6; kinds++) {
    for (const double iou : {0.0, 0.25, 0.5, 0.8, 1.0}) {
      const double origin = Between(random, 0, 3) ? 0 : 9e7;
      Quads quads(600);
      for (int i = 0; i < 600; i++) {
        quads[i] = i % 7 == 6 ? quads[Between(random, 0, i - 1)]
                              : RandomQuad(random, Between(random, 0, kinds - 1), origin);
      }
      std::vector<std::string> labels = {"", "costarring", "liquid"};  // Two share a hash.
      labels.resize(Between(random, 1, 3));
      size_t work = 0;
      ASSERT_EQ(Suppress(quads, labels, iou, &work), SuppressByEveryPair(quads, labels.size(), iou))
          << kinds << " kinds at " << iou;
    }
  }
}

struct Scene {
  const char *name;
  double iou;
  size_t labels;
  std::function<quadrangle_t()> next;
};

// Measuring every pair would look at up to 25,000 for each box.
TEST(Suppression, LooksAtFewOthersForEachOfManyBoxes) {
  constexpr size_t kCount = 50000;
  std::mt19937 random = TestRandom();
  const auto up_to = [&](double most) { return Uniform(random, 0, most); };
  const auto any_size = [&] { return exp(up_to(9)); };
  const Scene scenes[] = {
      {"apart", 0.45, 1, [&] { return Box(up_to(2e4), up_to(2e4), 10, 10); }},
      {"in a column", 0.45, 1, [&] { return Box(0, up_to(1e6), 1000, 5); }},
      {"mixed", 0.45, 1, [&] { return Box(up_to(1e4), up_to(1e4), any_size(), any_size()); }},
      {"heaped", 0.45, 1, [&] { return Box(up_to(9), up_to(9), 100, 100); }},
      {"heaped and kept", 0.99, 1,
       [&] { return Box(up_to(50), up_to(50), 60 + up_to(50), 60 + up_to(50)); }},
      {"heaped, of many classes", 0.45, kCount, [&] { return Box(up_to(9), up_to(9), 100, 100); }},
      {"the same and kept", 1, 1, [&] { return Box(0, 0, 100, 100); }},
  };
  for (const Scene &scene : scenes) {
    Quads quads(kCount);
    std::generate(quads.begin(), quads.end(), scene.next);
    std::vector<std::string> labels(scene.labels);
    for (size_t i = 0; i < labels.size(); i++) labels[i] = std::to_string(i);
    size_t work = 0;
    Suppress(quads, labels, scene.iou, &work);
    EXPECT_LT(work / kCount, 500U) << scene.name;
  }
}

}  // namespace
