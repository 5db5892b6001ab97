#include <thread>

#include "tests/pipeline/image_files.h"
#include "tests/pipeline/service.h"

extern "C" {
#include "pipeline/image/document.h"
}

namespace {

constexpr char kOneImage[] =
    "{version: 1, inputs: {a: image}, steps: {small: {op: to_pixels, from: a, width: 2, height: "
    "2}}, "
    "outputs: {small: small}}";
constexpr char kTwoImages[] =
    "{version: 1, inputs: {a: image, b: image}, steps: {x: {op: to_pixels, from: a, width: 2, "
    "height: 2}, "
    "y: {op: to_pixels, from: b, width: 2, height: 2}}, outputs: {x: x, y: y}}";

// Room that the test holds, so that submitted requests must wait.
class HeldRoom {
 public:
  explicit HeldRoom(size_t bytes) {
    decoding_begin(&decoding_, &ticket_);
    EXPECT_EQ(decoding_need(&decoding_, bytes, nullptr), PIPELINE_OK);
  }
  ~HeldRoom() {
    decoding_end(&decoding_);
  }

  // Whether a request waits for room, which shows in that no later comer gets even a byte.
  static bool IsAwaited() {
    bool awaited = false;
    std::thread([&] {
      const ticket_t last = {0, INFINITY, INFINITY};
      decoding_t decoding;
      decoding_begin(&decoding, &last);
      awaited = decoding_need(&decoding, 1, nullptr) == PIPELINE_BUSY;
      decoding_end(&decoding);
    }).join();
    return awaited;
  }

 private:
  ticket_t ticket_ = {0, 0, INFINITY};
  decoding_t decoding_;
};

class DecodeBudget : public ApiTest {
 protected:
  void SetDecodeBudget(uint64_t bytes) {
    pipeline_pool_options_t options = {};
    options.decode_budget_bytes = bytes;
    Configure(options);
  }

  void Submit(const Pipeline &pipeline, const std::string &file, Answer &answer,
              double timeout_seconds = 0) {
    const pipeline_input_t input = EncodedInput(file);
    pipeline_request_t request = {sizeof request, &input, 1};
    request.timeout_seconds = timeout_seconds;
    ASSERT_OK(
        pipeline_submit(pipeline.get(), &request, Answer::Callback, &answer, &answer.id, &error));
  }

  const std::string photo = MakeJpeg({600, 600});  // Its bitmap is just over 1 MiB.
};

TEST_F(DecodeBudget, ManyCallersWithTwoImagesEachAllGetAnAnswerWithinIt) {
  const Pipeline pipeline = Load(kTwoImages);
  SetDecodeBudget(5 * MIB / 2);
  std::vector<pipeline_input_t> inputs(2, EncodedInput(photo));
  inputs[0].name = "a";
  inputs[1].name = "b";
  std::vector<std::thread> callers;
  callers.reserve(16);
  for (int i = 0; i < 16; i++) {
    callers.emplace_back([&] {
      for (int round = 0; round < 4; round++) {
        EXPECT_TRUE(Run(pipeline, inputs)) << error.message;
        EXPECT_LE(decode_budget_usage().bytes, 5U * MIB / 2);
      }
    });
  }
  for (std::thread &caller : callers) caller.join();
  EXPECT_EQ(PoolStats().decode_bytes, 0U);
  SetDecodeBudget(2 * MIB);
  EXPECT_CONTAINS(Json(Run(pipeline, inputs)), "input 'b': decoding needs");
}

TEST_F(DecodeBudget, RefusesOnlyWhatCannotFitAloneCountingCoefficients) {
  const Pipeline pipeline = Load(kOneImage);
  SetDecodeBudget(3 * MIB / 2);
  EXPECT_TRUE(Run(pipeline, {EncodedInput(photo)})) << error.message;
  JpegKind progressive = {600, 600};
  progressive.progressive = true;
  EXPECT_CONTAINS(Json(Run(pipeline, {EncodedInput(MakeJpeg(progressive))})), "the decode budget");
  EXPECT_EQ(error.status, PIPELINE_OVER_BUDGET);
}

TEST_F(DecodeBudget, AWaitEndsWithRoomACancelTheTimeLimitOrALowerBudget) {
  const Pipeline pipeline = Load(kOneImage);
  SetDecodeBudget(2 * MIB);
  Answer late;
  Answer cancelled;
  Answer too_large;
  Answer served;
  {
    const HeldRoom held(MIB);
    EXPECT_EQ(PoolStats().decode_bytes, 1U * MIB);
    Submit(pipeline, photo, late, 0.05);
    EXPECT_EQ(late.Await(), PIPELINE_TIMED_OUT);
    Submit(pipeline, photo, cancelled);
    while (!HeldRoom::IsAwaited()) std::this_thread::yield();
    pipeline_cancel(pipeline.get(), cancelled.id);
    EXPECT_EQ(cancelled.Await(), PIPELINE_CANCELLED);
    EXPECT_CONTAINS(cancelled.error.message, "while it waited for room to decode");
    Submit(pipeline, photo, too_large);
    while (!HeldRoom::IsAwaited()) std::this_thread::yield();
    SetDecodeBudget(MIB);
    EXPECT_EQ(too_large.Await(), PIPELINE_OVER_BUDGET);
    SetDecodeBudget(2 * MIB);
    Submit(pipeline, photo, served);
    while (!HeldRoom::IsAwaited()) std::this_thread::yield();
    EXPECT_EQ(served.calls.Now(), 0);
  }
  EXPECT_EQ(served.Await(), PIPELINE_OK);
}

TEST_F(DecodeBudget, AThreadThatHoldsRoomNeverWaitsForMore) {
  SetDecodeBudget(2 * MIB);
  const HeldRoom held(2 * MIB);
  pipeline_input_t *image = nullptr;
  EXPECT_OK(pipeline_image_decode(photo.data(), photo.size(), &image, &error));
  pipeline_image_free(image);
}

TEST_F(DecodeBudget, DecodersStopBetweenRows) {
  for (const char *name : {"grey.jpg", "progressive.jpg", "plain.png", "black-on-clear.png"}) {
    const std::string file = AwkwardFile(name);
    const pipeline_input_t input = EncodedInput(file);
    const ticket_t cancelled = {0, 0, INFINITY, true};
    decoding_t decoding;
    bitmap_t bitmap;
    decoding_begin(&decoding, &cancelled);
    EXPECT_EQ(document_decode_input(&decoding, &input, false, &bitmap, &error), PIPELINE_CANCELLED)
        << name;
    decoding_end(&decoding);
  }
}

TEST_F(DecodeBudget, TheLimitsCanBeSetAndAShutdownRestoresThem) {
  const uint64_t first_budget = PoolStats().decode_budget_bytes;
  pipeline_pool_options_t options = {sizeof options};
  options.max_image_pixels = 600 * 600 - 1;
  options.decode_budget_bytes = 8 * MIB;
  Configure(options);
  EXPECT_EQ(PoolStats().decode_budget_bytes, 8U * MIB);
  EXPECT_CONTAINS(Json(Run(Load(kOneImage), {EncodedInput(photo)})), "from 1 to 359999 pixels");
  options.max_image_pixels = HIGHEST_PIXEL_LIMIT + 1;
  EXPECT_EQ(pipeline_pool_configure(TestDevice(), &options, &error), PIPELINE_BAD_CONFIG);
  ASSERT_OK(pipeline_shutdown(nullptr, &error));
  EXPECT_EQ(PoolStats().decode_budget_bytes, first_budget);
  EXPECT_TRUE(Run(Load(kOneImage), {EncodedInput(photo)})) << error.message;
}

}  // namespace
