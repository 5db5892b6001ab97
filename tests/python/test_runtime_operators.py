"""The operators that ONNX Runtime's optimisers write."""

import numpy as np
import pytest
from graphs import RUNTIME, Graph

MASKS = {
    "no mask": None,
    "lengths": [5, 2],
    "ends and starts": [5, 4, 0, 2],
    "flags": [[1, 1, 0, 1, 0], [1, 1, 1, 1, 1]],
    "flags for each query": np.tril(np.ones((2, 5, 5))),
}


def int32(g, values):
    return "" if values is None else g.given(np.asarray(values, np.int32))


def attention(g, *more, width=48, **attributes):
    inputs = g.input(2, 5, 16), g.weights(16, width) / 4, g.weights(width)
    return g.Attention(*inputs, *more, num_heads=2, **attributes, **RUNTIME)


def multi_head(g):
    def heads(*more, **attributes):
        return g.MultiHeadAttention(g.input(2, 3, 16), *more, num_heads=2, **attributes, **RUNTIME)

    def others(length):
        return g.input(2, length, 16), g.input(2, length, 16)

    past = g.input(2, 2, 4, 8), g.input(2, 2, 4, 8)
    return [
        heads(*others(5), g.weights(48), int32(g, MASKS["flags"]), g.input(1, 2, 3, 5), scale=0.5),
        heads(g.input(2, 2, 5, 8), g.input(2, 2, 5, 8)),
        *heads(*others(3), "", "", "", *past, unidirectional=1, outputs=3),
    ]


def grouped(g, fresh, past, lengths, packed=False, **attributes):
    rows = len(lengths)
    heads = [g.input(rows, fresh, 128), "", ""]
    if not packed:
        heads = [g.input(rows, fresh, width) for width in (64, 32, 32)]
    kept = np.arange(past)[:, None] < (np.array(lengths) - fresh)[:, None, None, None]
    caches = [g.given(g.weights(rows, 2, past, 16) * kept) for _ in range(2)]
    places = int32(g, np.array(lengths) - 1), int32(g, max(lengths))
    tables = [g.weights(20, 8), g.weights(20, 8)] if "do_rotary" in attributes else []
    settings = {"num_heads": 4, "kv_num_heads": 2, "outputs": 3}
    return g.GroupQueryAttention(
        *heads, *caches, *places, *tables, **settings, **attributes, **RUNTIME
    )


def embedding(g, *more):
    ids = int32(g, g.random.integers(0, 30, (2, 5))), int32(g, MASKS["flags"])
    tables = [g.weights(count, 16) for count in (30, 9, 2)]
    return g.EmbedLayerNormalization(*ids, *tables, *g.weights(2, 16), *more, outputs=3, **RUNTIME)


def first_and_last(names):
    return [names[0], names[-1]]


CASES = {
    "convolutions": lambda g: [
        g.FusedConv(
            g.input(1, 4, 7, 7),
            g.weights(6, 4, 3, 3),
            g.weights(6),
            *residual,
            activation=name,
            activation_params=factors,
            **RUNTIME,
        )
        for name, factors, residual in [
            ("Relu", None, [g.input(1, 6, 5, 5)]),
            ("Tanh", None, []),
            ("Clip", [-0.5, 2.0], []),
            ("LeakyRelu", [0.2], []),
            ("HardSigmoid", [0.1, 0.4], []),
        ]
    ],
    "gemm": lambda g: [
        g.FusedGemm(g.input(3, 8), g.weights(5, 8), g.weights(5), transB=1, **settings, **RUNTIME)
        for settings in [
            {"activation": "Softsign"},
            {"activation": "LeakyRelu", "activation_alpha": 0.3},
            {"activation": "Selu", "activation_alpha": 1.5, "activation_gamma": 2.0},
        ]
    ],
    "matmul": lambda g: [
        g.FusedMatMul(g.input(2, 3, 8), g.input(2, 5, 8), transB=1, alpha=0.25, **RUNTIME),
        g.FusedMatMul(g.input(2, 8, 3), g.weights(5, 8), transA=1, transB=1, **RUNTIME),
        g.FusedMatMul(
            g.input(3, 2, 4, 8),
            g.input(5, 2, 4, 8),
            transBatchA=1,
            transBatchB=1,
            transB=1,
            **RUNTIME,
        ),
    ],
    "gelus": lambda g: [
        g.Gelu(g.input(3, 30), **RUNTIME),
        g.BiasGelu(g.input(3, 30), g.weights(30), **RUNTIME),
        g.FastGelu(g.input(3, 30), g.weights(30), **RUNTIME),
        g.QuickGelu(g.input(3, 30), **RUNTIME),
        g.QuickGelu(g.input(3, 30), alpha=1.0, **RUNTIME),
    ],
    "norms": lambda g: [
        *first_and_last(
            g.SkipLayerNormalization(
                g.input(2, 3, 16), g.input(1, 3, 16), *g.weights(3, 16), outputs=4, **RUNTIME
            )
        ),
        *first_and_last(
            g.SkipSimplifiedLayerNormalization(
                g.input(2, 3, 16), g.input(2, 3, 16), *g.weights(2, 16), outputs=4, **RUNTIME
            )
        ),
        g.SimplifiedLayerNormalization(g.input(2, 3, 16), g.weights(16), epsilon=0.1),
    ],
    "embeddings": lambda g: [
        *embedding(g, int32(g, [[1, 1, 1, 0, 0], [1] * 5])),
        *embedding(g, "", int32(g, [[4, 3, 2, 8, 0]])),
    ],
    **{
        f"attention, {name}": lambda g, mask=mask: attention(g, int32(g, mask))
        for name, mask in MASKS.items()
    },
    "attention with a past": lambda g: attention(
        g, "", g.input(2, 2, 2, 3, 8), unidirectional=1, outputs=2
    ),
    "attention with narrow values and a bias": lambda g: attention(
        g, "", "", g.input(2, 2, 5, 5), width=40, qkv_hidden_sizes=[16, 16, 8], scale=0.2
    ),
    "multi-head attention": multi_head,
    "grouped attention, a prompt": lambda g: grouped(g, 5, 0, [5, 5], do_rotary=1),
    "grouped attention, a token": lambda g: grouped(
        g, 1, 6, [7, 4], do_rotary=1, rotary_interleaved=1
    ),
    "grouped attention, packed": lambda g: grouped(
        g, 3, 4, [7], True, local_window_size=3, softcap=2.0
    ),
    "rotary": lambda g: [
        g.RotaryEmbedding(g.input(2, 3, 32), g.given([4]), *g.weights(2, 9, 4), **RUNTIME),
        g.RotaryEmbedding(
            g.input(1, 2, 3, 16),
            g.given([[5, 0, 2]]),
            *g.weights(2, 9, 4),
            interleaved=1,
            num_heads=2,
            rotary_embedding_dim=8,
            **RUNTIME,
        ),
    ],
}


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnx_runtime(name, tmp_path):
    g = Graph(tmp_path)
    g.check(CASES[name](g))


def test_a_fused_convolution_is_fused_again(tmp_path):
    g = Graph(tmp_path)
    inputs = g.input(1, 4, 7, 7), g.weights(4, 4, 1, 1), g.weights(4), g.input(1, 4, 7, 7)
    g.save(g.FusedConv(*inputs, activation="Relu", **RUNTIME))
    assert g.plan() == "Conv+residual+relu"


def test_copies_between_devices_do_nothing(tmp_path):
    g = Graph(tmp_path)
    x = g.input(3)
    assert np.array_equal(g.run(g.MemcpyToHost(g.Neg(g.MemcpyFromHost(x))))[0], -g.feeds[x])


def test_unsupported_forms_are_refused_together(tmp_path):
    g = Graph(tmp_path)
    x = g.input(2, 5, 16)
    g.save(
        [
            attention(g, do_rotary=1),
            g.SkipLayerNormalization(x, x, g.weights(16), outputs=2, **RUNTIME)[1],
            g.FusedGemm(x, x, activation="ScaledTanh", **RUNTIME),
        ]
    )
    assert g.inspect()["unsupported"] == [
        "com.microsoft.Attention with do_rotary or past_present_share_buffer",
        "com.microsoft.SkipLayerNormalization with output 2",
        "com.microsoft.FusedGemm with ScaledTanh",
    ]
