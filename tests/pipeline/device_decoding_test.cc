#include <thread>

#include "tests/pipeline/image_files.h"

extern "C" {
#include "pipeline/image/device/jpeg_library.h"
#include "tests/support/jpeg_stand_in.h"
}

namespace {

JpegKind RandomKind(std::mt19937 &random) {
  const int across = Between(random, 1, 2);
  return {Between(random, 5, 70),
          Between(random, 1, 70),
          Between(random, 0, 3) ? 3 : 1,
          across,
          Between(random, 1, across),
          Between(random, 0, 3) ? Between(random, 5, 99) : 100,
          1 << Between(random, 0, 8),
          Between(random, 0, 1) * Between(random, 1, 5),
          Between(random, 0, 1) == 1,
          false,
          Between(random, 0, 1) * Between(random, 1, 70)};
}

std::string Mutated(std::string file, std::mt19937 &random) {
  const size_t at = Between(random, 2, static_cast<int>(file.size()) - 1);
  switch (Between(random, 0, 5)) {
    case 0:
      return file.substr(0, at) + (Between(random, 0, 1) ? "\xff\xd9" : "");
    case 1:
      return file.erase(at, Between(random, 1, 20));
    case 2:
      return file.insert(at, Between(random, 1, 3), static_cast<char>(random()));
    case 3:
      return file.replace(at, 2, {'\xff', static_cast<char>(Between(random, 0xcf, 0xda))});
    default:
      file[at] = static_cast<char>(file[at] ^ 1 << Between(random, 0, 7));
      return file;
  }
}

bool IsPlain(const std::string &file, plain_jpeg_t *out) {
  return plain_jpeg_read(file.data(), file.size(), out) && plain_jpeg_is_whole(out);
}

TEST(PlainJpegs, AllWholeFilesPassAndNoneThatLibjpegRefuses) {
  std::mt19937 random = TestRandom();
  int passed = 0;
  int failed_the_walk = 0;
  for (int i = 0; i < 300; i++) {
    const std::string whole = MakeJpeg(RandomKind(random));
    plain_jpeg_t jpeg;
    ASSERT_TRUE(IsPlain(whole, &jpeg)) << i;
    for (int j = 0; j < 100; j++) {
      const std::string file = Mutated(whole, random);
      if (!plain_jpeg_read(file.data(), file.size(), &jpeg)) continue;
      const bool is_whole = plain_jpeg_is_whole(&jpeg);
      (is_whole ? passed : failed_the_walk)++;
      if (!is_whole) continue;
      pipeline_input_t *image = nullptr;
      pipeline_error_t error;
      ASSERT_OK(pipeline_image_decode(file.data(), file.size(), &image, &error));
      EXPECT_EQ(std::pair(image->width, image->height), std::pair(jpeg.width, jpeg.height));
      pipeline_image_free(image);
    }
  }
  EXPECT_GT(passed, 1000);
  EXPECT_GT(failed_the_walk, 1000);
}

TEST(PlainJpegs, UnusualKindsDoNotPass) {
  plain_jpeg_t jpeg;
  for (const char *name : {"cmyk.jpg", "progressive.jpg", "cut-short.jpg", "png-named.JPG"}) {
    EXPECT_FALSE(IsPlain(AwkwardFile(name), &jpeg)) << name;
  }
  EXPECT_FALSE(IsPlain(MakeJpeg({64, 64, 3, 4, 1}), &jpeg));
  EXPECT_FALSE(IsPlain(MakeJpeg({3, 57}), &jpeg));
  EXPECT_TRUE(IsPlain(MakeJpeg({64, 64}) + "a second picture", &jpeg));
}

class DeviceDecoding : public ApiTest {
 protected:
  static constexpr const char *kThumbnail = ", width: 4, height: 4";

  Pipeline LoadDecoding(const std::string &place, const std::string &settings = "") {
    return Load("{version: 1, inputs: {a: {type: image, decode: " + place +
                "}}, steps: {all: {op: to_pixels, from: a" + settings + "}}, outputs: {all: all}}");
  }

  Pipeline LoadWithStandIn(const std::string &place, const std::string &settings = "") {
    Pipeline pipeline = LoadDecoding(place, settings);
    use_jpeg_stand_in(pipeline.get(), &stand_in);
    return pipeline;
  }

  // The image's width and pixels, or else the error's message.
  std::string Decoded(const Pipeline &pipeline, const std::string &file) {
    const Result result = Run(pipeline, {EncodedInput(file)});
    if (!result) return error.message;
    const pipeline_tensor_t *pixels = pipeline_result_tensor(result.get(), 0);
    return std::to_string(pixels->shape[1]) +
           std::string(static_cast<const char *>(pixels->data), pixels->bytes);
  }

  // Each kind of awkward file, and damaged ones, both small and large enough to be checked late.
  static std::vector<std::string> OddFiles() {
    std::vector<std::string> files;
    for (const char *name : {"exif-2.jpg", "exif-3.jpg", "exif-4.jpg", "exif-5.jpg", "exif-6.jpg",
                             "exif-7.jpg", "exif-8.jpg", "grey.jpg", "cmyk.jpg", "progressive.jpg",
                             "cut-short.jpg", "plain.png", "empty.png"}) {
      files.push_back(AwkwardFile(name));
    }
    for (const int side : {101, 1001}) {
      std::string whole = MakeJpeg({side, side, 3, 2, 2, 95, 60});
      files.push_back(whole);
      files.push_back(whole.erase(whole.size() / 2, whole.size() / 4));
    }
    return files;
  }

  int Jobs() const {
    return __atomic_load_n(&stand_in.jobs, __ATOMIC_RELAXED);
  }

  int OpenContexts() const {
    return __atomic_load_n(&stand_in.open_contexts, __ATOMIC_RELAXED);
  }

  // Claims about `bytes` of edges, and gives them back. Only a GPU needs a copy of the input.
  void CrowdOut(const Pipeline &pipeline, size_t bytes) {
    const size_t pixel_bytes = strcmp(TestDevice(), "cpu") == 0 ? 3 : 6;
    const Picture picture(4096, static_cast<int>(bytes / pixel_bytes / 4096));
    ASSERT_TRUE(Run(pipeline, {picture.Input()})) << error.message;
  }

  // Sends images until `any` has started the decoders, and has used them.
  void WarmUp(const Pipeline &pipeline) {
    while (!Jobs()) ASSERT_TRUE(Run(pipeline, {EncodedInput(photo)})) << error.message;
  }

  jpeg_stand_in_t stand_in = {true};
  const std::string photo = MakeJpeg({1500, 1500, 1});
};

TEST_F(DeviceDecoding, OddFilesGiveWhatTheHostGives) {
  const Pipeline host = LoadDecoding("host");
  const Pipeline device = LoadWithStandIn("device");
  for (const bool has_engines : {true, false}) {
    ASSERT_OK(pipeline_pool_trim(TestDevice(), &error));
    stand_in = {has_engines};
    for (const std::string &file : OddFiles()) {
      EXPECT_TRUE(Decoded(device, file) == Decoded(host, file)) << file.size();
    }
    EXPECT_EQ(Jobs(), has_engines ? 11 : 10) << "only engines are given a damaged file";
  }
  stand_in.refuses = true;
  EXPECT_TRUE(Decoded(device, photo) == Decoded(host, photo));
}

TEST_F(DeviceDecoding, ACustomStepNeverSeesADamagedFile) {
  static int calls;
  const pipeline_port_t in = {sizeof in, "image", PIPELINE_PORT_IMAGE};
  const pipeline_port_t out = {sizeof out, "nothing", PIPELINE_PORT_NUMBER};
  pipeline_step_t step = {sizeof step, "count_images"};
  step.inputs = &in;
  step.outputs = &out;
  step.input_count = step.output_count = 1;
  step.run = [](auto...) {
    calls++;
    return PIPELINE_OK;
  };
  static const pipeline_status_t registered = pipeline_register_step(&step, &error);
  ASSERT_OK(registered);
  const Pipeline pipeline = Load(
      "{version: 1, inputs: {a: {type: image, decode: device}}, "
      "steps: {seen: {op: count_images, from: a}}, outputs: {seen: seen}}");
  ASSERT_TRUE(pipeline) << error.message;
  use_jpeg_stand_in(pipeline.get(), &stand_in);
  calls = 0;
  EXPECT_TRUE(Run(pipeline, {EncodedInput(photo)})) << error.message;
  EXPECT_EQ(std::pair(Jobs(), calls), std::pair(1, 1));
  EXPECT_FALSE(Run(pipeline, {EncodedInput(OddFiles().back())}));
  EXPECT_EQ(std::pair(Jobs(), calls), std::pair(2, 1));
}

TEST_F(DeviceDecoding, NvjpegIsWithinThreeLevelsOfTheHost) {
  int version[3];
  if (!strcmp(TestDevice(), "cpu") || nvjpeg_version(version, nullptr)) {
    GTEST_SKIP() << "it needs a GPU and nvJPEG";
  }
  const Pipeline host = LoadDecoding("host");
  const Pipeline device = LoadDecoding("device");
  std::vector<std::string> files = OddFiles();
  std::mt19937 random = TestRandom();
  for (int i = 0; i < 200; i++) files.push_back(MakeJpeg(RandomKind(random)));
  for (const std::string &file : files) {
    const std::string got = Decoded(device, file);
    const std::string expected = Decoded(host, file);
    ASSERT_EQ(got.size(), expected.size());
    int most = 0;
    for (size_t i = 0; i < got.size(); i++) {
      most = std::max(most, abs(static_cast<uint8_t>(got[i]) - static_cast<uint8_t>(expected[i])));
    }
    plain_jpeg_t jpeg;
    const bool is_plain = IsPlain(file, &jpeg);
    EXPECT_LE(most, is_plain ? 3 : 0)
        << jpeg.width << "x" << jpeg.height << ", " << jpeg.block_count;
  }
}

TEST_F(DeviceDecoding, DecodersStopAtATrimAndWithTheLastPipeline) {
  Pipeline pipeline = LoadWithStandIn("device");
  EXPECT_EQ(stand_in.open_contexts, 0);
  ASSERT_TRUE(Run(pipeline, {EncodedInput(photo)}));
  EXPECT_EQ(stand_in.open_contexts, 1);
  ASSERT_OK(pipeline_pool_trim(TestDevice(), &error));
  EXPECT_EQ(stand_in.open_contexts, 0);
  ASSERT_TRUE(Run(pipeline, {EncodedInput(photo)}));
  EXPECT_EQ(stand_in.open_contexts, 1);
  pipeline.reset();
  EXPECT_EQ(stand_in.open_contexts, 0);
}

TEST_F(DeviceDecoding, TheEnginesMemoryIsChargedToThePool) {
  const Pipeline pipeline = LoadWithStandIn("device");
  const auto charged_after = [&](const std::string &file) {
    EXPECT_TRUE(Run(pipeline, {EncodedInput(file)})) << error.message;
    EXPECT_EQ(NumberAt(Accounts(pipeline), "decoders/scratch_bytes"), PoolStats().scratch_bytes);
    return PoolStats().scratch_bytes;
  };
  const std::string small = MakeJpeg({100, 100});
  EXPECT_EQ(charged_after(small), 16 * MIB + 10 * 100 * 100);
  EXPECT_EQ(charged_after(photo), 16 * MIB + 10 * 1500 * 1500);
  EXPECT_EQ(charged_after(small), 16 * MIB + 10 * 1500 * 1500);
  pipeline_result_t *table = nullptr;
  ASSERT_OK(pipeline_accounts_table(pipeline.get(), &table, &error));
  EXPECT_CONTAINS(Json(Result(table)), "(JPEG decoders)");
  ASSERT_OK(pipeline_pool_trim(TestDevice(), &error));
  EXPECT_EQ(PoolStats().held_bytes, 0U);
  stand_in.has_engines = false;
  EXPECT_EQ(charged_after(photo), 0U);
}

TEST_F(DeviceDecoding, DecodersMakeWayForOtherWorkAndComeBack) {
  const Pipeline pipeline = LoadWithStandIn("device");
  SetBudget(64 * MIB);
  const std::string first = Decoded(pipeline, photo);
  EXPECT_EQ(OpenContexts(), 1);
  CrowdOut(pipeline, 56 * MIB);
  EXPECT_EQ(OpenContexts(), 0);
  EXPECT_TRUE(Decoded(pipeline, photo) == first);
  EXPECT_EQ(std::pair(Jobs(), OpenContexts()), std::pair(2, 1));
  EXPECT_LE(PoolStats().peak_held_bytes, 64 * MIB);

  SetBudget(32 * MIB);
  EXPECT_EQ(OpenContexts(), 0);
  EXPECT_CONTAINS(Decoded(pipeline, photo), "decoder 'JPEG' needs 46 MiB in all");
}

TEST_F(DeviceDecoding, DecodersStopWhenIdleTooLong) {
  const Pipeline pipeline = LoadWithStandIn("device");
  for (const bool has_engines : {true, false}) {
    stand_in.has_engines = has_engines;
    pipeline_pool_options_t options = {sizeof options};
    options.idle_seconds = 0.001;
    Configure(options);
    ASSERT_TRUE(Run(pipeline, {EncodedInput(photo)})) << error.message;
    while (OpenContexts() || PoolStats().held_bytes) std::this_thread::yield();
  }
  EXPECT_EQ(Jobs(), 2);
}

TEST_F(DeviceDecoding, AnyWaitsLongerToStartAgainAfterMakingWay) {
  const Pipeline pipeline = LoadWithStandIn("any", kThumbnail);
  SetBudget(160 * MIB);
  const std::string page = MakeJpeg({512, 512, 1});
  constexpr int kPagesBeforeStarting = 80;
  while (!Jobs()) ASSERT_TRUE(Run(pipeline, {EncodedInput(page)})) << error.message;
  SetBudget(8 * MIB);
  SetBudget(160 * MIB);
  int on_host = 0;
  for (; Jobs() == 1; on_host++) ASSERT_TRUE(Run(pipeline, {EncodedInput(page)})) << error.message;
  EXPECT_GT(on_host, 2 * kPagesBeforeStarting);
}

TEST_F(DeviceDecoding, WithoutTheLibraryDeviceFailsAndAnyIsTheHost) {
  stand_in.is_missing = true;
  EXPECT_CONTAINS(Decoded(LoadWithStandIn("device"), photo), "input 'a': the stand-in is missing");
  const Pipeline any = LoadWithStandIn("any", kThumbnail);
  for (int i = 0; i < 12; i++) EXPECT_TRUE(Run(any, {EncodedInput(photo)})) << error.message;
  EXPECT_EQ(Jobs(), 0);
}

TEST_F(DeviceDecoding, AnyLeavesAFewImagesAndATightBudgetToTheHost) {
  const Pipeline pipeline = LoadWithStandIn("any", kThumbnail);
  SetBudget(1024 * MIB);
  for (int i = 0; i < 3; i++) ASSERT_TRUE(Run(pipeline, {EncodedInput(photo)}));
  EXPECT_EQ(stand_in.open_contexts, 0);
  WarmUp(pipeline);
  SetBudget(32 * MIB);
  EXPECT_TRUE(Run(pipeline, {EncodedInput(photo)})) << error.message;
  EXPECT_EQ(Jobs(), 1);
}

TEST_F(DeviceDecoding, CallersShareTheDecodersAndGetTheirOwnPixels) {
  const Pipeline host = LoadDecoding("host");
  const Pipeline pipelines[] = {LoadWithStandIn("any"), LoadDecoding("device")};
  std::vector<std::thread> callers;
  callers.reserve(12);
  for (int i = 0; i < 12; i++) {
    callers.emplace_back([&, i] {
      const std::string file = MakeJpeg({200 + i, 300});
      const std::string expected = Decoded(host, file);
      for (int round = 0; round < 10; round++) {
        EXPECT_TRUE(Decoded(pipelines[i % 2], file) == expected);
        if (i == 0) pipeline_pool_trim(TestDevice(), nullptr);
      }
    });
  }
  for (std::thread &caller : callers) caller.join();
  EXPECT_GE(Jobs(), 60);
  EXPECT_EQ(stand_in.clashes, 0);
}

TEST_F(DeviceDecoding, NoRequestFailsWhileDecodersAndOtherWorkTakeTurnsWithTheMemory) {
  const Pipeline pipeline = LoadWithStandIn("device");
  const std::string file = MakeJpeg({200, 300});
  const std::string expected = Decoded(LoadDecoding("host"), file);
  SetBudget(24 * MIB);
  std::vector<std::thread> callers(4);
  for (std::thread &caller : callers) {
    caller = std::thread([&] {
      for (int round = 0; round < 20; round++) {
        EXPECT_TRUE(Decoded(pipeline, file) == expected);
        if (round % 8 == 0) CrowdOut(pipeline, 8 * MIB);
      }
    });
  }
  for (std::thread &caller : callers) caller.join();
  EXPECT_EQ(Jobs(), 80);
  EXPECT_EQ(stand_in.clashes, 0);
  EXPECT_LE(PoolStats().peak_held_bytes, 24 * MIB);
}

TEST_F(DeviceDecoding, AConfigNamesAKnownPlace) {
  EXPECT_FALSE(LoadDecoding("gpu"));
  EXPECT_CONTAINS(error.message, "device");
}

}  // namespace
