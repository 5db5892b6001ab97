// Pages of outlines, written down in reading order and then shuffled.
#include <algorithm>
#include <cmath>
#include <functional>
#include <random>
#include <vector>

#include "gtest/gtest.h"

extern "C" {
#include "pipeline/reading/reading_order.h"
}

namespace {

constexpr double kHeight = 24;
constexpr double kPitch = 26;

class ReadingOrder : public testing::Test {
 protected:
  void Line(double left, double y, double width, const char *text) {
    lines.push_back({box_corners({left, y, left + width, y + kHeight}), lines.size(), text});
  }

  // Ragged on the right, with a short last line.
  void Paragraph(double left, double y, double width, int count) {
    for (int i = 0; i < count; i++) {
      const double share = i + 1 == count ? 0.4 : 1 - 0.04 * (i * 7 % 4);
      Line(left, y + i * kPitch, width * share, i ? "and so on" : "It starts here");
    }
  }

  void Table(double y, int rows, double first_width, const char *first_text) {
    for (int i = 0; i < rows; i++) {
      Line(0, y + i * kPitch, first_width - 9 * (i % 3), first_text);
      Line(600, y + i * kPitch, 22, "7");
      Line(820, y + i * kPitch, 70, "12.50");
    }
  }

  void Move(const std::function<point_t(point_t)> &where) {
    for (text_line_t &line : lines) {
      for (point_t &corner : line.quad.corners) corner = where(corner);
    }
  }

  static point_t Turned(point_t p, double degrees) {
    const double angle = degrees * M_PI / 180;
    return {p.x * cos(angle) - p.y * sin(angle), p.x * sin(angle) + p.y * cos(angle)};
  }

  std::vector<size_t> Order(reading_rules_t rules = {true}) {
    std::vector<text_line_t> sorted = lines;
    std::shuffle(sorted.begin(), sorted.end(), random);
    EXPECT_TRUE(sort_in_reading_order(sorted.data(), sorted.size(), rules));
    std::vector<size_t> order(sorted.size());
    for (size_t i = 0; i < sorted.size(); i++) order[i] = sorted[i].item;
    return order;
  }

  bool InOrder(reading_rules_t rules = {true}) {
    const std::vector<size_t> order = Order(rules);
    return std::is_sorted(order.begin(), order.end());
  }

  void Paper() {
    Line(0, 0, 200, "A Journal");
    Line(850, 0, 40, "17");
    Line(150, 70, 600, "The Title");
    Paragraph(0, 130, 420, 6);
    Line(120, 420, 180, "Figure 1: a map");
    Paragraph(0, 470, 420, 5);
    Paragraph(470, 130, 420, 9);
    Paragraph(470, 385, 420, 8);
    Line(0, 650, 160, "Short heading");
    for (const double left : {0, 310, 620}) Paragraph(left, 695, 270, 5);
    Table(870, 4, 120, "Bolts");
    Line(0, 1060, 200, "A footer");
    Line(850, 1060, 40, "18");
  }

  std::vector<text_line_t> lines;
  std::mt19937 random{1};
};

TEST_F(ReadingOrder, RowsFollowTheTextAtAnyAngle) {
  for (double degrees : {0, 4, -7, 90, 180, 183, 270}) {
    const double cosine = std::cos(degrees * M_PI / 180);
    const double sine = std::sin(degrees * M_PI / 180);
    lines.clear();
    for (size_t item : {3, 0, 5, 1, 4, 2}) {
      const size_t row = item / 2;
      const point_t centre = {item % 2 ? 700.0 : 100.0, 30.0 * row - (item % 2 ? 4 : 0)};
      const rectangle_t box = {
          {centre.x * cosine - centre.y * sine, centre.x * sine + centre.y * cosine},
          {cosine, sine},
          150,
          20};
      lines.push_back({rectangle_corners(&box), item});
    }
    ASSERT_TRUE(sort_in_reading_order(lines.data(), lines.size(), {}));
    for (size_t i = 0; i < lines.size(); i++) EXPECT_EQ(lines[i].item, i) << degrees;
  }
}

TEST_F(ReadingOrder, ProseGoesByColumnsOnlyIfAsked) {
  Paragraph(0, 0, 300, 4);
  Paragraph(400, 0, 300, 4);
  EXPECT_TRUE(InOrder());
  EXPECT_EQ(Order({false}), (std::vector<size_t>{0, 4, 1, 5, 2, 6, 3, 7}));
  EXPECT_EQ(Order({true, TEXT_RIGHT_TO_LEFT}).front(), 4U);
  for (text_line_t &line : lines) line.text = nullptr;
  EXPECT_TRUE(InOrder());
}

TEST_F(ReadingOrder, APaperReadsTheSameAtAnyAngle) {
  Paper();
  for (int degrees = 0; degrees < 360; degrees += 7) {
    EXPECT_TRUE(InOrder()) << degrees;
    Move([](point_t p) { return Turned(p, 7); });
  }
}

TEST_F(ReadingOrder, AndInPerspective) {
  for (const point_t tilt : {point_t{1e-4, 0}, {0, 1.5e-4}, {-1e-4, -1e-4}}) {
    lines.clear();
    Paper();
    Move([&](point_t p) {
      const double depth = 1 + (p.x - 450) * tilt.x + (p.y - 500) * tilt.y;
      return point_t{(p.x - 450) / depth, (p.y - 500) / depth};
    });
    EXPECT_TRUE(InOrder()) << tilt.x << " " << tilt.y;
  }
}

TEST_F(ReadingOrder, ItsMirrorImageReadsFromTheRight) {
  Paper();
  for (text_line_t &line : lines) {
    const box_t box = quad_bounds(&line.quad);
    line.quad = box_corners({-box.right, box.top, -box.left, box.bottom});
  }
  EXPECT_TRUE(InOrder({true, TEXT_RIGHT_TO_LEFT}));
}

TEST_F(ReadingOrder, AHeadingThatIsShorterThanAColumnStartsBothAgain) {
  for (const double y : {0, 220}) {
    Line(0, y, 200, "A heading");
    Paragraph(0, y + 45, 420, 5);
    Paragraph(470, y + 45, 420, 5);
  }
  EXPECT_TRUE(InOrder());
}

TEST_F(ReadingOrder, AShortFooterCloseUnderTheLeftColumnComesLast) {
  Paragraph(0, 0, 420, 5);
  Paragraph(470, 0, 420, 5);
  Line(0, 5.8 * kPitch, 150, "A footer");
  EXPECT_TRUE(InOrder());
}

TEST_F(ReadingOrder, TermsStayBesideTheirJustifiedDefinitions) {
  for (int term = 0; term < 3; term++) {
    Line(0, term * 5 * kPitch, 140, "A term");
    for (int i = 0; i < 4; i++) Line(290, (term * 5 + i) * kPitch, i < 3 ? 600 : 200, "and so on");
  }
  EXPECT_TRUE(InOrder());
}

TEST_F(ReadingOrder, TablesSideBySideStayInTheirColumns) {
  for (const double left : {0, 470}) {
    Paragraph(left, 0, 420, 5);
    for (int row = 6; row < 10; row++) {
      Line(left, row * kPitch, 90, "Bolts");
      Line(left + 350, row * kPitch, 70, "12.50");
    }
    Paragraph(left, 11 * kPitch, 420, 5);
  }
  EXPECT_TRUE(InOrder());
}

TEST_F(ReadingOrder, ACaptionBesideTheFirstHeadingIsNoHeader) {
  Line(0, 0, 90, "Abstract");
  Paragraph(0, 1.6 * kPitch, 420, 6);
  Line(600, 0, 160, "Table 1: sizes");
  Paragraph(470, 2 * kPitch, 420, 6);
  EXPECT_TRUE(InOrder());
}

TEST_F(ReadingOrder, TablesAndFormsStayInRowsThoughTheirCellsAreLong) {
  for (const char *text : {"A long description", "a long description"}) {
    lines.clear();
    Table(0, 8, 450, text);
    EXPECT_TRUE(InOrder()) << text;
  }
  lines.clear();
  for (int row = 0; row < 6; row++) {
    Line(0, row * kPitch, 200, "Street address");
    Line(300, row * kPitch, 210, "14 Station Road");
  }
  EXPECT_TRUE(InOrder());
}

TEST_F(ReadingOrder, WordsThatAreDrawnLevelOnASlantedPageKeepTheirPrices) {
  for (const double degrees : {-4.5, -3.0, 2.5, 4.0}) {
    lines.clear();
    for (int row = 0; row < 8; row++) {
      for (const double x : {0, 560}) {
        const point_t at = Turned({x, row * 30.0}, degrees);
        Line(at.x, at.y, 64, "Tea");
      }
    }
    EXPECT_TRUE(InOrder()) << degrees;
  }
}

TEST_F(ReadingOrder, ANoteUpTheMarginComesLast) {
  Paragraph(0, 0, 420, 20);
  Line(-300, -60, 200, "A stamp");
  for (point_t &corner : lines.back().quad.corners) corner = Turned(corner, -90);
  EXPECT_TRUE(InOrder());
}

TEST_F(ReadingOrder, NoLineIsLostFromNonsenseOfAnySize) {
  for (const int count : {0, 1, 2, 3, 9, 60, 20000}) {
    for (const unsigned spread : {1U, 40U, 3000U}) {
      lines.clear();
      for (int i = 0; i < count; i++) {
        Line(random() % spread, random() % spread, random() % (spread / 8 + 1), "some words");
        if (random() % 5 == 0) lines.back().quad = {};
      }
      std::vector<size_t> order = Order();
      std::sort(order.begin(), order.end());
      for (int i = 0; i < count; i++) ASSERT_EQ(order[i], i);
    }
  }
}

}  // namespace
