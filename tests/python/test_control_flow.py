"""If, Loop, Scan, sequences and local functions."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from graphs import DEVICE, Graph, outputs_of, pipeline_of, reference
from onnx import helper
from pools import pool_with

import tarn

YES, NO = np.array(True), np.array(False)


def is_positive(g, x):
    return g.Greater(g.ReduceSum(x, keepdims=0), 0.0)


def on_data(g, sign):
    x = g.given(sign * (1 + g.weights(2, 4, 9, 9) ** 2))
    return g.choose(
        is_positive(g, x),
        lambda: [g.Relu(g.conv(x, 4, 6, 3)), g.Shape(x)],
        lambda: [g.MatMul(x, g.weights(9, 20)), [7]],
        outputs=2,
    )


def on_shape(g, width):
    x = g.input(3, width, 70)
    is_one = g.Equal(g.Gather(g.Shape(x), 1), 1)
    return g.Neg(g.choose(is_one, lambda: [g.Squeeze(x, [1])], lambda: [x]))


def nested(g):
    """An If on the turn, in a loop whose length is the turn of another."""
    x, weights = g.input(5, 16), g.weights(16, 16) / 4
    outside = g.MatMul(x, weights)

    def inner(turn, going, y):
        is_even = g.Equal(g.Mod(turn, 2), 0)
        step = g.choose(is_even, lambda: [g.MatMul(y, weights)], lambda: [g.Neg(y)])
        return going, g.Tanh(g.Add(outside, step))

    def outer(turn, going, y):
        result = g.loop(turn, "", [y], inner)
        return going, result, g.ReduceMax(result, [1])

    return g.loop(4, YES, [x], outer, outputs=2)


def until_large(g):
    def turn(_, going, x):
        doubled = g.Add(x, x)
        return g.Less(g.ReduceMax(doubled, keepdims=0), 100.0), doubled, g.Slice(x, [0], [2])

    return g.loop("", YES, [g.given(np.linspace(0, 1, 80))], turn, outputs=2)


def growing(g):
    rows = g.input(6, 70)

    def turn(number, going, kept):
        row = g.Slice(rows, g.Unsqueeze(number, [0]), g.Add(number, [1]))
        return going, g.Concat(kept, row, axis=0)

    return g.loop(g.given(5), "", [np.zeros((0, 70))], turn)


def swapping(g):
    states = [g.input(100), g.input(100), g.weights(100)]
    return g.loop(4, "", states, lambda _, going, a, b, c: (going, b, c, a), outputs=3)


def unchanged_states(g, turns):
    """Weights, an input and a sequence pass through each turn, around states that do change."""

    def turn(number, going, weights, y, offset, items, before):
        def inner(_, going, z, factor):
            return going, g.Mul(z, factor), factor

        product = g.Add(g.MatMul(y, g.Transpose(weights)), g.SequenceAt(items, number))
        scaled = g.loop(2, "", [product, offset], inner, outputs=2)[0]
        return going, weights, g.Tanh(scaled), g.Identity(offset), items, y, g.Neg(offset)

    x = g.input(3, 21)
    offset, items = g.input(21, scale=0.3), g.SplitToSequence(g.input(4, 21))
    states = [g.weights(21, 21) / 4, x, offset, items, x]
    weights, y, offset, items, before, collected = g.loop(
        g.given(turns), "", states, turn, outputs=6
    )
    outputs = [weights, y, offset, g.ConcatFromSequence(items, axis=0), before]
    return [*outputs, collected] if turns else outputs


def no_turns(g):
    return g.loop(5, g.given(NO), [g.input(3)], lambda _, going, x: (going, g.Neg(x)))


def scan(g, **attributes):
    def turn(total, a, b):
        total = g.Add(total, g.Mul(a, g.ReduceMax(b, keepdims=0)))
        return total, g.Neg(total), g.Neg(b)

    inputs = g.input(5), g.input(5, 5), g.input(5, 5, 3)
    body = g.body(turn, *[np.float32] * 3)
    return g.Scan(*inputs, body=body, num_scan_inputs=2, outputs=3, **attributes)


def collected_in_a_sequence(g):
    items = g.SplitToSequence(g.input(3, 4, 30), axis=1, keepdims=0)

    def turn(number, going, kept):
        return going, g.SequenceInsert(kept, g.Sigmoid(g.SequenceAt(items, number)))

    kept = g.loop(g.SequenceLength(items), "", [g.SequenceEmpty()], turn)
    return [g.ConcatFromSequence(kept, axis=-1, new_axis=new) for new in (0, 1)]


def sequences_do_not_change(g):
    first = g.SequenceConstruct(g.input(2, 50), g.weights(3, 50), g.weights(1, 50))
    forms = [
        g.SequenceInsert(first, g.input(4, 50)),
        g.SequenceInsert(first, g.input(1, 50)),
        g.SequenceInsert(first, g.input(1, 50), -2),
        g.SequenceErase(first, g.given(0)),
        g.SequenceInsert(g.SequenceErase(first), g.input(2, 50)),
        g.SplitToSequence(g.input(9, 2), 4),
        g.SequenceErase(g.SplitToSequence(g.input(9, 2), g.given([2, 0, 7])), 0),
        first,
    ]
    return [g.ConcatFromSequence(form, axis=0) for form in forms]


CASES = {
    "if on data, then": lambda g: on_data(g, 1),
    "if on data, else": lambda g: on_data(g, -1),
    "if on a shape, then": lambda g: on_shape(g, 1),
    "if on a shape, else": lambda g: on_shape(g, 2),
    "nested": nested,
    "until its data says": until_large,
    "a state that grows": growing,
    "states that swap": swapping,
    "states that do not change": lambda g: unchanged_states(g, 3),
    "states that do not change, in no turns": lambda g: unchanged_states(g, 0),
    "no turns": no_turns,
    "scan": scan,
    "scan along other axes, backwards": lambda g: scan(
        g,
        scan_input_axes=[1, -2],
        scan_input_directions=[1, 0],
        scan_output_axes=[1, -1],
        scan_output_directions=[0, 1],
    ),
    "a loop that fills a sequence": collected_in_a_sequence,
    "sequences do not change": sequences_do_not_change,
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnx_runtime(name, tmp_path):
    g = Graph(tmp_path)
    g.check(CASES[name](g))


def test_weights_that_a_loop_carries_are_fused_as_constants(tmp_path):
    g = Graph(tmp_path)

    def turn(_, going, y, weights, bias):
        return going, g.Relu(g.Add(g.MatMul(y, g.Transpose(weights)), bias)), weights, bias

    states = [g.input(3, 21), g.weights(21, 21) / 4, g.weights(21)]
    g.check(g.loop(g.given(3), "", states, turn, outputs=3)[0])
    assert g.plan() == "Loop, While, Fused dense+relu, End loop"


def test_a_loop_that_changes_no_used_output_does_not_run(tmp_path):
    g = Graph(tmp_path)
    x = g.input(3)
    endless = g.loop("", g.given(YES), [x], lambda _, going, state: (going, state))
    assert np.array_equal(g.run(g.Neg(endless))[0], -g.feeds[x])
    assert "Loop" not in g.plan()


def test_a_loop_of_no_turns_collects_the_declared_shape(tmp_path):
    g = Graph(tmp_path)
    x = g.input(3, dtype=np.int32)
    collected = g.loop(g.given(0), "", [], lambda _, going: (going, x))
    body = g.nodes[-1].attribute[0].g
    body.output[1].CopyFrom(helper.make_tensor_value_info(body.output[1].name, 6, [3]))
    (got,) = g.run(collected)
    assert (got.shape, got.dtype) == ((0, 3), np.int32)


def test_a_branch_that_is_not_taken_may_be_wrong(tmp_path):
    g = Graph(tmp_path)
    x = g.input(3)
    y = g.choose(g.given(YES), lambda: [x], lambda: [g.Reshape([1.0, 2, 3], [2])])
    assert np.array_equal(g.run(y)[0], g.feeds[x])
    g.feeds["input1"] = NO
    g.check_refused(y, "3 cannot be reshaped to 2")


def test_what_is_unsupported_in_subgraphs_is_refused_at_once_unless_unused(tmp_path):
    g = Graph(tmp_path)
    x = g.input(2, 2)
    inner = g.choose(g.given(YES), lambda: [g.Det(x)], lambda: [g.Frobnicate(x)])
    y = g.loop(3, "", [inner], lambda _, going, state: (going, g.Twiddle(state)))
    g.save(y)
    with pytest.raises(tarn.UnsupportedError, match="Det; Frobnicate; Twiddle$"):
        tarn.Session(g.path, DEVICE)
    assert np.array_equal(g.run(g.Neg(x))[0], -g.feeds[x])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g: g.SequenceAt(g.SequenceConstruct(g.input(2)), 1), "there is no item 1 among 1"),
        (
            lambda g: g.SequenceLength(g.SequenceErase(g.SequenceConstruct(g.input(2)), 2**63 - 1)),
            "there is no item 9223372036854775807 among 1",
        ),
        (lambda g: g.Relu(g.SequenceConstruct(g.input(2))), "a sequence where a tensor must be"),
        (lambda g: g.SequenceConstruct(g.input(2)), "a sequence where a tensor must be"),
        (lambda g: g.SequenceLength(g.input(2)), "its input 1 must be a sequence"),
        (lambda g: g.ConcatFromSequence(g.SequenceEmpty(), axis=0), "its sequence is empty"),
        (
            lambda g: g.ConcatFromSequence(g.SequenceConstruct(g.input(2, 3), g.input(2, 4))),
            "its item 1, float32 2x4, does not fit those before it",
        ),
        (
            lambda g: g.SequenceLength(g.SplitToSequence(g.input(5), [2, 2])),
            "its parts do not add up to axis 0 of 5",
        ),
        (
            lambda g: g.choose(g.given([True, False]), lambda: [1.0], lambda: [2.0]),
            "it takes one number, not 2",
        ),
        (
            lambda g: g.choose(g.given(YES), lambda: [1.0], lambda: [2.0, 3.0]),
            "does not fit its subgraph's inputs and outputs",
        ),
        (
            lambda g: g.Scan(
                g.input(3),
                g.input(4),
                num_scan_inputs=2,
                body=g.body(lambda a, b: [g.Add(a, b)], None, None),
            ),
            "there is no item 3 among 3",
        ),
    ],
)
def test_faults_name_the_rule(build, message, tmp_path):
    g = Graph(tmp_path)
    g.check_refused(build(g), message)


# Endless loops and deep nesting


def test_an_endless_loop_ends_at_the_time_limit_and_the_next_run_is_right(tmp_path):
    g = Graph(tmp_path)
    x, turns = g.input(100), g.given(2**62)
    g.save(g.loop(turns, YES, [x], lambda _, going, y: (going, g.Neg(y))))
    with tarn.Session(g.path, DEVICE) as session:
        with pytest.raises(tarn.TimedOutError):
            session.run(g.feeds, timeout=0.05)
        assert np.array_equal(outputs_of(session, g.feeds | {turns: np.array(3)})[0], -g.feeds[x])


def test_an_endless_loop_with_no_time_limit_ends_at_the_most_turns(tmp_path):
    g = Graph(tmp_path)
    y = g.loop("", YES, [g.input(3)], lambda _, going, x: (going, g.Neg(x)))
    g.check_refused(y, "have not ended after the limit of 1000000 turns")


def test_a_long_loop_takes_no_more_memory_or_plans_than_a_short_one(tmp_path):
    g = Graph(tmp_path)
    turns = g.given(3)
    g.save(g.loop(turns, YES, [g.input(256, 256)], lambda _, going, y: (going, g.Tanh(y))))
    with tarn.Session(g.path, DEVICE) as session:
        tarn.trim_pool(DEVICE)
        figures = []
        for count in (3, 300):
            session.run(g.feeds | {turns: np.array(count)})
            figures.append((tarn.pool_stats(DEVICE)["held_bytes"], session.account()["plan_bytes"]))
        assert figures[0] == figures[1]
        assert session.account()["runs"] == 2


def test_loops_that_together_outgrow_the_budget_all_finish(tmp_path):
    """Each collects 8 MiB a turn at a time, and then needs twice as much again."""
    g = Graph(tmp_path)
    x = g.given(np.zeros((256, 1024)))
    planes = g.loop(8, "", [], lambda turn, going: (going, g.Add(x, g.Cast(turn, to=1))))
    g.save(g.ReduceMax(planes, [1, 2], keepdims=0))
    with (
        tarn.Session(g.path, DEVICE) as session,
        pool_with(budget="40MiB"),
        ThreadPoolExecutor(8) as threads,
    ):
        for (peaks,) in threads.map(lambda _: outputs_of(session, g.feeds), range(24)):
            assert peaks.tolist() == list(range(8))


def ifs_nested(g, depth):
    def wrapped(content, number):
        """As the bytes of a field, since Python's protobuf has a limit on nesting of its own."""
        size, length = len(content), b""
        while size > 127:
            size, length = size >> 7, length + bytes([size & 127 | 128])
        return bytes([number << 3 | 2]) + length + bytes([size]) + content

    def graph_of(node, inner=b""):
        ports = onnx.GraphProto(output=[onnx.ValueInfoProto(name="y")]).SerializeToString()
        return wrapped(node.SerializeToString() + inner, 1) + ports

    plain = helper.make_graph([], "", [], [onnx.ValueInfoProto(name="input0")])
    graph = graph_of(helper.make_node("Neg", ["input0"], ["y"]))
    for _ in range(depth):
        branch = onnx.AttributeProto(name="then_branch").SerializeToString() + wrapped(graph, 6)
        node = helper.make_node("If", ["input1"], ["y"], else_branch=plain)
        graph = graph_of(node, wrapped(branch, 5))
    g.input(3), g.given(YES)
    g.save([])
    model = onnx.load(g.path)
    inputs = model.graph.SerializeToString()
    model.ClearField("graph")
    g.path.write_bytes(model.SerializeToString() + wrapped(inputs + graph, 7))


def test_subgraphs_nest_to_the_limit(tmp_path):
    g = Graph(tmp_path)
    ifs_nested(g, 32)
    with tarn.Session(g.path, DEVICE) as session:
        assert np.array_equal(session.run(g.feeds)["y"], -g.feeds["input0"])


@pytest.mark.parametrize("depth", [33, 3000])
def test_deeper_subgraphs_are_refused(depth, tmp_path):
    g = Graph(tmp_path)
    ifs_nested(g, depth)
    with pytest.raises(tarn.UnsupportedError, match="nest past the limit of 32 levels"):
        tarn.Session(g.path, DEVICE)


# Local functions


def function(name, inputs, nodes, **options):
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("own", 1)]
    return helper.make_function("own", name, inputs, ["y"], nodes, opsets, **options)


def call(name, inputs, output="y", **attributes):
    return helper.make_node(name, inputs, [output], domain="own", **attributes)


def referring(node, name, to):
    node.attribute.add(name=name, ref_attr_name=to, type=onnx.AttributeProto.FLOAT)
    return node


def save_with(g, outputs, functions):
    g.save(outputs)
    model = onnx.load(g.path)
    model.functions.extend(functions)
    model.opset_import.add(domain="own", version=1)
    onnx.save(model, g.path)


def test_functions_pass_on_attributes_defaults_and_omitted_inputs(tmp_path):
    g = Graph(tmp_path)
    x = g.input(4, 30)
    leaky = referring(helper.make_node("LeakyRelu", ["x"], ["t"]), "alpha", "slope")
    clip = helper.make_node("Clip", ["t", "low"], ["y"])
    inner = function(
        "Inner", ["x", "low"], [leaky, clip], attribute_protos=[helper.make_attribute("slope", 0.5)]
    )
    passed_on = referring(call("Inner", ["x"], "t"), "slope", "outer_slope")
    outer = function("Outer", ["x"], [passed_on, call("Inner", ["t"])], attributes=["outer_slope"])
    outputs = [g.Inner(x, -0.25, domain="own"), g.Outer(x, outer_slope=3.0, domain="own")]
    save_with(g, outputs, [inner, outer])
    with tarn.Session(g.path, DEVICE) as session:
        got = outputs_of(session, g.feeds)
    x = g.feeds[x]
    np.testing.assert_allclose(got[0], np.clip(np.where(x < 0, x / 2, x), -0.25, None), 1e-6)
    np.testing.assert_allclose(got[1], np.where(x < 0, x * 1.5, x), 1e-6)


@pytest.mark.parametrize(
    ("callee", "message"),
    [(lambda level: 0, "nest past the limit of 32"), (lambda level: level + 1, "limit of 1000000")],
)
def test_functions_that_recur_or_multiply_are_refused(callee, message, tmp_path):
    g = Graph(tmp_path)
    twice = [
        function(f"F{n}", ["x"], [call(f"F{callee(n)}", ["x"], "t"), call(f"F{callee(n)}", ["t"])])
        for n in range(30)
    ]
    last = function("F30", ["x"], [helper.make_node("Neg", ["x"], ["y"])])
    save_with(g, g.F0(g.input(2), domain="own"), [*twice, last])
    with pytest.raises(tarn.UnsupportedError, match=message):
        tarn.inspect(g.path)


# In a pipeline


@pytest.mark.parametrize("batching", [False, True])
def test_each_item_of_a_set_takes_its_own_path(batching, tmp_path):
    g = Graph(tmp_path)
    x = g.input(1, 3, 8, 8)
    is_bright = g.Greater(g.ReduceMean(x, keepdims=0), 0.5)
    means = g.ReduceMean(x, [2, 3], keepdims=0)
    g.save(g.choose(is_bright, lambda: [means], lambda: [g.Neg(g.Slice(means, [0], [2], [1]))]))
    page = np.zeros((8, 24, 3), np.uint8)
    page[:, :8], page[:, 8:16], page[:, 16:] = 255, 51, 204
    with pipeline_of(
        tmp_path,
        inputs={"page": "image", "boxes": "boxes"},
        models={"m": {"path": "model.onnx", "batching": batching}},
        steps={
            "part": {"op": "crop", "from": {"image": "page", "region": "boxes.quad"}},
            "x": {"op": "to_tensor", "from": "part", "height": 8, "width": 8},
            "y": {"model": "m", "from": "x"},
        },
        outputs={"parts": {"fields": {"y": "y"}}},
    ) as pipeline:
        boxes = np.array([[left, 0, left + 8, 8] for left in (0, 8, 16)])
        parts = pipeline.run(page=page, boxes=boxes)["parts"]
    for part, level in zip(parts, (1, 0.2, 0.8), strict=True):
        (expected,) = reference(g.path, {x: np.full((1, 3, 8, 8), level, np.float32)})
        np.testing.assert_allclose(part["y"], expected, 1e-4)
