#include <deque>

#include "tests/pipeline/faulty_device.h"
#include "tests/pipeline/service.h"

extern "C" {
#include "pipeline/steps/track/assignment.h"
}

namespace {

// A frame is a number and some boxes. `total` is that number plus half the total before, so it
// shows which frames counted, and in what order. `first` is the frame in which a track began.
const std::string kConfig = R"(version: 1
inputs: {row: {type: float32, shape: [1, 1]}, boxes: boxes, photo: image}
models: {blend: blend.onnx}
steps:
  frame: {op: to_number, from: row}
  early: {op: test.hook, from: {frame: frame, after: frame}, stage: 0}
  blend: {model: blend, from: row, feedback: {h: y}, when: {early.same: {at_least: 0}}}
  total: {op: to_number, from: blend}
  late: {op: test.hook, from: {frame: frame, after: total}, stage: 1}
  tracks: {op: track, from: boxes, min_frames: 1, when: {late.same: {at_least: 0}}}
  first: {op: test.hook, from: {frame: frame, after: tracks.id}, stage: 2, per_track: once}
outputs:
  total: total
  tracks: {fields: {id: tracks.id, age: tracks.age, first: first.same}}
)";

enum Stage { kBeforeState, kAfterState, kForEachNewTrack };

// Has the hook's request hold memory of the pool's until the end of its chunk.
bool Hold(pipeline_call_t *call, int64_t bytes) {
  return pipeline_call_new_tensor(call, "held", 1, &bytes) != nullptr;
}

struct Frame {
  // It has `count` boxes, from the `first` place in a row.
  Frame(std::string name, int number, int first = 0, int count = 1)
      : sequence(std::move(name)), row{static_cast<float>(number)}, boxes_shape{count, 4} {
    for (int i = first; i < first + count; i++) {
      const auto left = static_cast<float>(20 * i);
      boxes.insert(boxes.end(), {left, 0, left + 10, 10});
    }
    inputs[0] = TensorInput(row, row_shape, "row");
    inputs[1] = TensorInput(boxes, boxes_shape, "boxes");
    inputs[2] = EncodedInput(photo);
    inputs[2].name = "photo";
    request = {sizeof request, inputs, 3};
    request.sequence = sequence.c_str();
  }

  Frame &Starts() {
    request.starts_sequence = 1;
    return *this;
  }

  std::string sequence;
  std::vector<float> row;
  std::vector<float> boxes;
  std::vector<int64_t> row_shape = {1, 1};
  std::vector<int64_t> boxes_shape;
  std::string photo = ReadFile("tests/data/tiny/sideways.png");
  pipeline_input_t inputs[3];
  pipeline_request_t request;
  Answer answer;
};

class Sequences : public ApiTest {
 protected:
  Sequences() {
    static const pipeline_status_t registered = RegisterHook();
    EXPECT_EQ(registered, PIPELINE_OK);
    current = this;
    folder.Write("blend.onnx", OnnxWriter()
                                   .Input("h", {1, 1})
                                   .Input("x", {1, 1})
                                   .Weights("half", {1}, {0.5})
                                   .Node("Mul", {"h", "half"}, "faded")
                                   .Node("Add", {"faded", "x"}, "y")
                                   .Output("y")
                                   .Bytes());
  }

  void Start(size_t threads, size_t queue_size = 1024, const std::string &config = kConfig) {
    const pipeline_options_t options = {sizeof options, TestDevice(), nullptr, queue_size, threads};
    pipeline_t *loaded = nullptr;
    ASSERT_OK(
        pipeline_load(folder.Write("frames.yaml", config).c_str(), &options, &loaded, &error));
    pipeline.reset(loaded);
  }

  void TearDown() override {
    pipeline.reset();
    frames.clear();
    ApiTest::TearDown();
  }

  Frame &Make(const std::string &name, int number, int first = 0, int count = 1) {
    return frames.emplace_back(name, number, first, count);
  }

  pipeline_status_t TrySubmit(Frame &frame) {
    return pipeline_submit(pipeline.get(), &frame.request, Answer::Callback, &frame.answer,
                           &frame.answer.id, &error);
  }

  Answer &Submit(Frame &frame) {
    EXPECT_OK(TrySubmit(frame));
    return frame.answer;
  }

  Result Call(const Frame &frame) {
    pipeline_result_t *result = nullptr;
    (void)pipeline_run(pipeline.get(), &frame.request, &result, &error);
    return Result(result);
  }

  static double Total(Answer &answer) {
    EXPECT_EQ(answer.Await(), PIPELINE_OK) << answer.error.message;
    return NumberAt(answer.result, "total");
  }

  double Counted(const std::string &what) {
    return NumberAt(Accounts(pipeline), "sequences/" + what);
  }

  // Holds frame 8 once it has read and written the state, until the test adds to `opened`.
  void HoldFrame8() {
    hook = [this](pipeline_call_t *, int stage, int frame) {
      if (stage == kBeforeState) arrived.Add();
      if (stage == kAfterState && frame == 8) opened.Await(1);
      return true;
    };
  }

  // Sends 64 sequences one at a time, and then all at once, which must give the same in order.
  void ExpectTogetherAsAlone() {
    constexpr int kSequences = 64;
    constexpr int kFrames = 5;
    std::mt19937 random = TestRandom();
    std::vector<std::string> expected;
    for (int i = 0; i < kSequences * kFrames; i++) {
      Frame &frame =
          Make(std::to_string(i / kFrames), i, Between(random, 0, 3), Between(random, 1, 8));
      frame.request.starts_sequence = i % kFrames == 0;
      frame.request.ends_sequence = i % kFrames == kFrames - 1;
      frame.request.priority = static_cast<pipeline_priority_t>(Between(random, 1, 3));
      expected.push_back(Json(Call(frame)));
    }
    std::vector<std::vector<int>> order(kSequences);
    std::vector<int> senders(size_t{kSequences} * kFrames);
    for (int i = 0; i < kSequences * kFrames; i++) senders[i] = i / kFrames;
    std::shuffle(senders.begin(), senders.end(), random);
    std::vector<int> sent(kSequences);
    for (const int sequence : senders) {
      const int place = sent[sequence]++;
      Frame &frame = frames[sequence * kFrames + place];
      frame.answer.then = [&order, sequence, place] { order[sequence].push_back(place); };
      Submit(frame);
    }
    int failures = 0;
    for (size_t i = 0; i < frames.size(); i++) {
      Answer &answer = frames[i].answer;
      failures += answer.Await() != PIPELINE_OK;
      EXPECT_EQ(answer.result ? Json(answer.result) : answer.error.message, expected[i]);
    }
    EXPECT_EQ(failures, kSequences * kFrames / 11) << "those that the hook fails, and no others";
    for (const std::vector<int> &own : order) EXPECT_EQ(own, (std::vector{0, 1, 2, 3, 4}));
    EXPECT_EQ(Counted("open") + Counted("state_bytes"), 0);
  }

  // The `test.hook` step gives its frame's number, or fails if this returns false.
  std::function<bool(pipeline_call_t *call, int stage, int frame)> hook;
  Pipeline pipeline;
  std::deque<Frame> frames;
  Count arrived;
  Count opened;

 private:
  static pipeline_status_t RunHook(pipeline_call_t *call, void *, pipeline_error_t *failure) {
    const double frame = pipeline_call_number(call, "frame");
    const int stage = static_cast<int>(pipeline_call_number(call, "stage"));
    pipeline_call_set_number(call, "same", frame);
    if (!current->hook || current->hook(call, stage, static_cast<int>(frame))) return PIPELINE_OK;
    strcpy(failure->message, "the hook refuses it");
    return PIPELINE_BAD_INPUT;
  }

  static pipeline_status_t RegisterHook() {
    const pipeline_port_t in[] = {{sizeof *in, "frame", PIPELINE_PORT_NUMBER},
                                  {sizeof *in, "after", PIPELINE_PORT_NUMBER}};
    const pipeline_port_t out[] = {{sizeof *out, "same", PIPELINE_PORT_NUMBER},
                                   {sizeof *out, "held", PIPELINE_PORT_TENSOR, PIPELINE_UINT8}};
    const pipeline_setting_t stage = {sizeof stage, "stage", PIPELINE_SETTING_INTEGER};
    pipeline_step_t step = {sizeof step, "test.hook", in, 2, out, 2, &stage, 1};
    step.run = step.run_cuda = RunHook;
    return pipeline_register_step(&step, nullptr);
  }

  static inline Sequences *current;
};

class ManySequences : public Sequences, public testing::WithParamInterface<size_t> {};

// A frame fits only if the others hold little, and many new tracks only in smaller chunks.
TEST_P(ManySequences, EachGetsWhatItGetsAloneInATightBudget) {
  SetBudget(22 * MIB);
  Start(GetParam());
  hook = [](pipeline_call_t *call, int stage, int frame) {
    Hold(call, (stage == kBeforeState ? 3 : stage == kAfterState ? 4 : 2) * MIB);
    return stage != kAfterState || frame % 11 != 10;
  };
  ExpectTogetherAsAlone();
}

TEST_P(ManySequences, EachGetsWhatItGetsAloneWithRoomToDecodeOneImage) {
  Start(GetParam());
  hook = [](pipeline_call_t *, int stage, int frame) { return stage || frame % 11 != 10; };
  const Frame &alone = frames.emplace_back("", 0);
  pipeline_pool_options_t pool = {sizeof pool};
  pool.decode_budget_bytes = 64;
  for (Configure(pool); !Call(alone); Configure(pool)) pool.decode_budget_bytes *= 2;
  frames.clear();
  ExpectTogetherAsAlone();
}

INSTANTIATE_TEST_SUITE_P(Threads, ManySequences, testing::Values(1, 3, 24));

TEST_F(Sequences, AnIdIsAnIntegerAndAWholeTotalIsNot) {
  Start(1);
  const Result result = Call(Make("a", 8).Starts());
  EXPECT_EQ(NumberAt(result, "total"), 8);
  EXPECT_FALSE(pipeline_result_is_integer(At(result, "total")));
  EXPECT_TRUE(pipeline_result_is_integer(At(result, "tracks/0/id")));
  EXPECT_FALSE(pipeline_result_is_integer(nullptr));
}

TEST_F(Sequences, AFrameThatWaitsGivesItsMemoryToTheOneBefore) {
  SetBudget(24 * MIB);
  Start(2);
  hook = [&](pipeline_call_t *call, int stage, int frame) {
    if (stage == kBeforeState && frame == 1 && Hold(call, 14 * MIB)) arrived.Add();
    if (stage == kAfterState && frame == 8) {
      arrived.Await(1);
      Hold(call, 14 * MIB);
    }
    return true;
  };
  Answer &first = Submit(Make("a", 8).Starts());
  Answer &second = Submit(Make("a", 1));
  EXPECT_EQ(Total(first), 8);
  EXPECT_EQ(Total(second), 5);
  EXPECT_EQ(arrived.Now(), 2) << "the second started again";
}

// The first takes a new seat twice, for smaller chunks, and each time holds on until the second has
// gone back and started again.
TEST_F(Sequences, FramesThatWaitGiveUpTheirSeatsToTheOneBefore) {
  SetBudget(24 * MIB);
  Start(8);
  int attempts = 0;
  hook = [&](pipeline_call_t *call, int stage, int frame) {
    if (stage == kBeforeState && frame == 4) arrived.Add();
    if (stage == kAfterState && frame == 8) arrived.Await(++attempts);
    if (stage == kForEachNewTrack) Hold(call, 2 * MIB);
    return true;
  };
  Submit(Make("a", 8, 0, 16).Starts());
  Submit(Make("a", 4));
  for (int i = 0; i < 6; i++) Submit(Make("a", 0));
  EXPECT_EQ(Total(frames[0].answer), 8);
  for (int i = 1; i < 8; i++) EXPECT_EQ(Total(frames[i].answer), 16.0 / (1 << i));
  EXPECT_EQ(attempts, 3);
}

TEST_F(Sequences, AFailedFrameLeavesTheStateAndIsAnsweredInItsTurn) {
  Start(4);
  hook = [&](pipeline_call_t *, int stage, int frame) {
    if (stage == kAfterState && frame == 8) arrived.Await(1);
    if (stage == kBeforeState && frame == 1) arrived.Add();
    return !(frame == 100 && stage == kBeforeState) && !(frame == 200 && stage == kForEachNewTrack);
  };
  std::vector<int> order;
  for (const int number : {8, 100, 200, 1}) {
    Frame &frame = Make("a", number, 0, number == 8 ? 1 : 2);
    frame.answer.then = [&order, number] { order.push_back(number); };
    Submit(number == 8 ? frame.Starts() : frame);
  }
  EXPECT_EQ(Total(frames[3].answer), 5);
  EXPECT_EQ(order, (std::vector{8, 100, 200, 1}));
  EXPECT_EQ(frames[2].answer.Await(), PIPELINE_BAD_INPUT);
  EXPECT_EQ(NumbersAt(frames[3].answer.result, "tracks"), (std::vector<double>{1, 1, 8, 2, 0, 1}));
}

TEST_F(Sequences, CancelledAndLateFramesEndWhereverTheyWait) {
  Start(2);
  HoldFrame8();
  Answer &first = Submit(Make("a", 8).Starts());
  Answer &seated = Submit(Make("a", 100));
  Answer &queued = Submit(Make("a", 200));
  Answer &held = Submit(Make("a", 300));
  Frame &late_while_held = Make("a", 400);
  late_while_held.request.timeout_seconds = 0.02;
  EXPECT_EQ(Submit(late_while_held).Await(), PIPELINE_TIMED_OUT);
  Frame &late_before_starting = Make("a", 500);
  late_before_starting.request.timeout_seconds = 0.02;
  EXPECT_FALSE(Call(late_before_starting));
  EXPECT_EQ(error.status, PIPELINE_TIMED_OUT);
  arrived.Await(2);
  for (Answer *answer : {&held, &queued, &seated}) {
    EXPECT_EQ(pipeline_cancel(pipeline.get(), answer->id), 1U);
    EXPECT_EQ(answer->Await(), PIPELINE_CANCELLED);
  }
  Frame &late_in_its_seat = Make("a", 600);
  late_in_its_seat.request.timeout_seconds = 0.05;
  EXPECT_EQ(Submit(late_in_its_seat).Await(), PIPELINE_TIMED_OUT);
  Answer &last = Submit(Make("a", 1));
  opened.Add();
  EXPECT_EQ(Total(first), 8);
  EXPECT_EQ(Total(last), 5);
}

TEST_F(Sequences, ALostDeviceEndsTheirWaits) {
  FaultyDevice device;
  Start(3);
  HoldFrame8();
  Answer &first = Submit(Make("a", 8).Starts());
  Answer &second = Submit(Make("a", 1));
  arrived.Await(2);
  device.lost = true;
  EXPECT_FALSE(Call(Make("b", 1).Starts()));
  EXPECT_FALSE(Call(Make("a", 1)));
  EXPECT_EQ(error.status, PIPELINE_DEVICE_LOST);
  opened.Add();
  EXPECT_EQ(first.Await(), PIPELINE_DEVICE_LOST);
  EXPECT_EQ(second.Await(), PIPELINE_DEVICE_LOST);
  pipeline.reset();
}

TEST_F(Sequences, ARefusedSubmissionIsNoFrame) {
  Start(1, 1);
  HoldFrame8();
  Submit(Make("a", 8).Starts());
  Answer &second = Submit(Make("a", 0));
  Frame &refused = Make("a", 100).Starts();
  refused.request.ends_sequence = 1;
  EXPECT_EQ(TrySubmit(refused), PIPELINE_BUSY);
  opened.Add();
  EXPECT_EQ(Total(second), 4);
  EXPECT_EQ(NumberAt(Call(Make("a", 0)), "total"), 2);
}

TEST_F(Sequences, AStartDetachesTheOldOneEvenIfItsFrameFails) {
  Start(4);
  HoldFrame8();
  Submit(Make("a", 8).Starts());
  Answer &old = Submit(Make("a", 0));
  Frame &bad = Make("a", 100).Starts();
  bad.request.input_count = 1;
  EXPECT_FALSE(Call(bad));
  EXPECT_EQ(NumberAt(Call(Make("a", 1)), "total"), 1) << error.message;
  EXPECT_EQ(Counted("open"), 1);
  EXPECT_TRUE(pipeline_close_sequence(pipeline.get(), "a"));
  EXPECT_FALSE(pipeline_close_sequence(pipeline.get(), "a"));
  EXPECT_EQ(TrySubmit(Make("a", 1)), PIPELINE_BAD_INPUT);
  EXPECT_CONTAINS(error.message, "'a' is not open: it was never started, or has ended, or expired");
  opened.Add();
  EXPECT_EQ(Total(old), 4);
  EXPECT_EQ(Counted("state_bytes"), 0);
}

TEST_F(Sequences, OneWithAFrameUnderWayDoesNotExpire) {
  Start(2, 8, kConfig + "sequences: {max: 2, idle_seconds: 0.01}");
  HoldFrame8();
  Submit(Make("busy", 8).Starts());
  EXPECT_TRUE(Call(Make("abandoned", 1).Starts()));
  while (Counted("expired") < 1) std::this_thread::sleep_for(std::chrono::milliseconds(5));
  EXPECT_FALSE(Call(Make("abandoned", 1)));
  Answer &next = Submit(Make("busy", 1));
  opened.Add();
  EXPECT_EQ(Total(next), 5);
}

TEST_F(Sequences, AReloadUnderTrafficLosesNoFrame) {
  Start(6);
  Submit(Make("a", 2).Starts());
  for (int i = 0; i < 60; i++) {
    Submit(Make("a", 1));
    if (i % 20) continue;
    EXPECT_OK(pipeline_reload(pipeline.get(), nullptr, &error));
  }
  for (size_t i = 0; i < frames.size(); i++) {
    EXPECT_EQ(Total(frames[i].answer), 2);
    EXPECT_EQ(NumberAt(frames[i].answer.result, "tracks/0/id"), 1);
    EXPECT_EQ(NumberAt(frames[i].answer.result, "tracks/0/age"), i);
  }
}

TEST_F(Sequences, ASessionRefusesOneAndAPipelineWithNoStateIgnoresIt) {
  Frame &frame = Make("never started", 3);
  Start(1, 1,
        Replaced(kConfig.substr(0, kConfig.find("  total: total")),
                 "outputs:", "outputs: {frame: frame}"));
  EXPECT_EQ(NumberAt(Call(frame), "frame"), 3);
  EXPECT_FALSE(pipeline_close_sequence(pipeline.get(), "never started"));
  const Session session = Open(OneNodeModel("Identity").Bytes());
  pipeline_result_t *result = nullptr;
  EXPECT_EQ(pipeline_session_run(session.get(), &frame.request, &result, &error),
            PIPELINE_BAD_INPUT);
  EXPECT_CONTAINS(error.message, "a session has no sequences");
}

// A load is repeated too. A frame that fails is sent again, and must not have counted.
TEST_F(Sequences, EachAllocationMayFail) {
  const std::string path = folder.Write("frames.yaml", kConfig);
  const pipeline_options_t options = {sizeof options, TestDevice(), nullptr, 1, 1};
  Make("a", 8).Starts();
  Make("a", 1, 0, 2);
  const auto twice_if_need_be = [&](const std::function<bool()> &attempt) {
    if (attempt()) return;
    EXPECT_EQ(error.status, PIPELINE_OUT_OF_MEMORY) << error.message;
    ASSERT_TRUE(attempt()) << error.message;
  };
  for (long successes = 0, left = -1; left < 0 && !HasFailure(); successes++) {
    pipeline_t *loaded = nullptr;
    Result result;
    memory_fail_after(successes);
    twice_if_need_be([&] { return !pipeline_load(path.c_str(), &options, &loaded, &error); });
    pipeline.reset(loaded);
    for (const Frame &frame : frames) twice_if_need_be([&] { return !!(result = Call(frame)); });
    left = memory_fail_after(-1);
    EXPECT_EQ(NumberAt(result, "total"), 5) << successes;
    EXPECT_EQ(NumbersAt(result, "tracks"), (std::vector<double>{1, 1, 8, 2, 0, 1})) << successes;
  }
}

// The most that the rows from `row` on can gain, by trying every way.
double MostGain(const std::vector<std::vector<offer_t>> &rows, size_t row, unsigned taken) {
  if (row == rows.size()) return 0;
  double most = MostGain(rows, row + 1, taken);
  for (const offer_t &offer : rows[row]) {
    if (taken >> offer.column & 1) continue;
    most = std::max(most, offer.gain + MostGain(rows, row + 1, taken | 1U << offer.column));
  }
  return most;
}

TEST(Assignment, GainsAsMuchAsAnyPairing) {
  std::mt19937 random = TestRandom();
  for (int turn = 0; turn < 300; turn++) {
    std::vector<std::vector<offer_t>> rows(Between(random, 1, 6));
    const size_t columns = Between(random, 1, 6);
    arena_t arena = {};
    assignment_t *assignment = assignment_begin(rows.size(), columns, &arena);
    for (std::vector<offer_t> &offers : rows) {
      for (size_t column = 0; column < columns; column++) {
        const double gain = Between(random, 1, turn % 2 ? 3 : 1000) / 1000.0;
        if (Between(random, 0, 2)) offers.push_back({column, gain});
      }
      assignment_add_row(assignment, {offers.data(), offers.size()});
    }
    double gain = 0;
    unsigned taken = 0;
    for (size_t row = 0; row < rows.size(); row++) {
      for (const offer_t &offer : rows[row]) {
        if (offer.column != assignment_column(assignment, row) || taken >> offer.column & 1) {
          continue;
        }
        taken |= 1U << offer.column;
        gain += offer.gain;
      }
    }
    EXPECT_NEAR(gain, MostGain(rows, 0, 0), 1e-9);
    arena_clear(&arena);
  }
}

}  // namespace
