// The real models on small images, so that the sanitizers see the whole path.
#include "tests/support/api.h"

extern "C" {
#include "kernels/cuda/generation.h"
#include "tests/support/runtime_seats.h"
}

namespace {

using Ocr = ApiTest;

std::string Awkward(const std::string &name) {
  return ReadFile("tests/data/ocr/awkward/" + name);
}

std::string Decoded(const std::string &file) {
  pipeline_input_t *image = nullptr;
  pipeline_error_t error;
  if (pipeline_image_decode(file.data(), file.size(), &image, &error)) return error.message;
  std::string pixels(static_cast<const char *>(image->data), image->bytes);
  pipeline_image_free(image);
  return pixels;
}

TEST_F(Ocr, ReadsAPageAndGoesOnAfterABadOne) {
  const Pipeline pipeline = LoadFile("configs/ocr.yaml");
  ASSERT_TRUE(pipeline) << error.message;
  EXPECT_FALSE(Run(pipeline, {EncodedInput(Awkward("cut-short.jpg"))}));
  EXPECT_EQ(error.status, PIPELINE_BAD_INPUT);
  EXPECT_STREQ(error.message, "the JPEG is cut short");
  const Result result = Run(pipeline, {EncodedInput(Awkward("exif-6.jpg"))});
  ASSERT_EQ(pipeline_result_count(At(result, "lines")), 3U) << error.message;
  EXPECT_EQ(TextAt(result, "lines/2/text"), "Guarantee");
  const Result accounts = Accounts(pipeline);
  double weights = 0;
  for (const std::string name : {"detector", "classifier", "recognizer"}) {
    weights += NumberAt(accounts, "models/" + name + "/weight_bytes");
    EXPECT_GT(NumberAt(accounts, "models/" + name + "/peak_bytes"),
              NumberAt(accounts, "models/" + name + "/weight_bytes"));
  }
  EXPECT_EQ(NumberAt(accounts, "pool/weight_bytes"), weights);
}

#ifdef TARN_HAS_CUDA
TEST_F(Ocr, ReadsTheSameWithoutHoppersKernels) {
  if (strcmp(TestDevice(), "cpu") == 0) GTEST_SKIP() << "it needs a GPU";
  const auto read = [&](bool hopper) {
    cuda_backend_allow_hopper(device_seats(TestDevice())->backend, hopper);
    const Result result = Run(LoadFile("configs/ocr.yaml"), {EncodedInput(Awkward("plain.png"))});
    std::vector<std::string> lines;
    for (size_t i = 0; i < pipeline_result_count(At(result, "lines")); i++) {
      lines.push_back(TextAt(result, "lines/" + std::to_string(i) + "/text"));
    }
    return lines;
  };
  const std::vector<std::string> without = read(false);
  EXPECT_EQ(without, read(true));
  ASSERT_EQ(without.size(), 3U) << error.message;
  EXPECT_EQ(without[2], "Guarantee");
}
#endif

TEST(Images, EveryOrientationAndColourModelGivesTheSamePicture) {
  const std::string plain = Decoded(Awkward("plain.png"));
  for (const char *name : {"exif-2.jpg", "exif-3.jpg", "exif-4.jpg", "exif-5.jpg", "exif-6.jpg",
                           "exif-7.jpg", "exif-8.jpg", "cmyk.jpg", "grey.jpg", "progressive.jpg",
                           "palette.png", "sixteen-bit.png", "black-on-clear.png"}) {
    const std::string pixels = Decoded(Awkward(name));
    ASSERT_EQ(pixels.size(), plain.size()) << name;
    size_t far = 0;
    for (size_t i = 0; i < plain.size(); i++) {
      far += std::abs(static_cast<uint8_t>(pixels[i]) - static_cast<uint8_t>(plain[i])) > 100;
    }
    EXPECT_EQ(far, 0U) << name;
  }
}

TEST(Images, LostPixelsAreRefusedButHarmlessFaultsAreNot) {
  const std::string jpeg = Awkward("grey.jpg");
  EXPECT_EQ(Decoded(jpeg.substr(0, jpeg.size() - 2)), Decoded(jpeg));
  EXPECT_EQ(Decoded(jpeg + "trailing bytes"), Decoded(jpeg));
  for (const char *name : {"grey.jpg", "progressive.jpg", "plain.png"}) {
    const std::string file = Awkward(name);
    for (size_t length = 10; length + 30 < file.size(); length += 97) {
      EXPECT_CONTAINS(Decoded(file.substr(0, length)).substr(0, 99), "is cut short");
    }
  }
  EXPECT_EQ(Decoded(""), "the image file is empty");
  EXPECT_CONTAINS(Decoded("<?xml version='1.0'?><svg/>"), "not a JPEG or PNG");
  EXPECT_CONTAINS(Decoded("<?xml version='1.0'?><Error><Code>AccessDenied"), "web page");
  EXPECT_CONTAINS(Decoded("<html><head><title>404"), "web page");
  EXPECT_CONTAINS(Decoded("8BPS"), "not a JPEG or PNG");
}

TEST(Images, AHugeOneIsRefusedFromItsHeader) {
  std::string jpeg = Awkward("grey.jpg");
  jpeg.replace(jpeg.find("\xff\xc0") + 5, 4, "\xf0\x01\xf0\x01");
  EXPECT_CONTAINS(Decoded(jpeg), "the image is 61441x61441");
}

}  // namespace
