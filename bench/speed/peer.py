"""PyTorch at its best: fp16, channels-last, folded batch norms, torch.compile and a CUDA graph."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn import functional

from bench.speed.catalog import Network
from bench.torch_peer import TorchNetwork
from bench.zoo.catalog import ROWS


def fused_attention(layer: Any, x: Any, *_: Any, **__: Any) -> tuple[Any, None]:
    """MultiheadAttention's self-attention, without its copies to and from a sequence-first form."""
    packed = functional.linear(x, layer.in_proj_weight, layer.in_proj_bias)
    heads = packed.unflatten(-1, (3, layer.num_heads, -1)).permute(2, 0, 3, 1, 4)
    mixed = functional.scaled_dot_product_attention(heads[0], heads[1], heads[2])
    return layer.out_proj(mixed.transpose(1, 2).flatten(2)), None


def fold_batch_norms(module: Any, inputs: Sequence[Any]) -> None:
    """Folds each that takes a convolution's output. A run finds those in any module's code."""
    last: list[Any] = [None, None]
    pairs = {}

    def note(layer: Any, given: tuple[Any, ...], output: Any) -> None:
        if isinstance(layer, torch.nn.Conv2d):
            last[:] = layer, output
        elif hasattr(layer, "running_var") and given[0] is last[1]:
            pairs[layer] = last[0]

    with torch.nn.modules.module.register_module_forward_hook(note):
        module(*(x[:1] for x in inputs))
    for norm, conv in pairs.items():
        numbers = norm.running_mean, norm.running_var, getattr(norm, "eps", 1e-5)
        conv.weight, conv.bias = torch.nn.utils.fuse_conv_bn_weights(
            conv.weight, conv.bias, *numbers, norm.weight, norm.bias
        )
    for name, layer in list(module.named_modules()):
        if layer in pairs:
            module.set_submodule(name, torch.nn.Identity())


def eager_network(network: Network, folder: Path, inputs: Sequence[Any]) -> Any:
    """On the CPU, in fp32, with the weights of the file that Tarn runs."""
    if not network.in_zoo:
        return TorchNetwork(network.path(folder))
    from bench.zoo.from_pytorch import build

    module = build(ROWS[network.model])
    for layer in module.modules():
        if isinstance(layer, torch.nn.MultiheadAttention):
            layer.forward = partial(fused_attention, layer)
    fold_batch_norms(module, inputs)
    return module.requires_grad_(False)


def trace(network: Any, *inputs: Any) -> Any:
    """A module of plain operators that hold in any layout. Nothing is run."""
    tracer = make_fx(
        lambda *given: network(*given),
        tracing_mode="fake",
        pre_dispatch=True,
        _allow_non_fake_inputs=True,
    )
    return tracer(*inputs)


def compile_whole(module: Any, before_first_run: Callable[[], None]) -> Any:
    """The first run is when cuDNN and Triton choose kernels by timing them, so it needs a quiet
    machine. `before_first_run` is called between the compiling and that."""
    once = cache(before_first_run)

    def compile_then_pause(graph: Any, inputs: list[Any]) -> Callable[..., Any]:
        compiled = torch._dynamo.lookup_backend("inductor")(graph, inputs)

        def run(*arguments: Any) -> Any:
            once()
            return compiled(*arguments)

        return run

    return torch.compile(module, backend=compile_then_pause, fullgraph=True, dynamic=False)


def load_gpu_libraries() -> None:
    """At a shape that no network has, since PyTorch keeps the first kernel it chose for a shape."""
    ones = torch.ones(8, 8, 5, 5, device="cuda", dtype=torch.float16)
    functional.conv2d(ones, ones)
    functional.linear(ones, ones[0, 0])
    torch.cuda.synchronize()


def placed(x: Any, dtype: Any) -> Any:
    if not x.is_floating_point():
        return x
    return x.to(dtype).contiguous(memory_format=torch.channels_last)


def prepare(
    module: Any, inputs: Sequence[Any], precision: str, before_first_run: Callable[[], None]
) -> Callable[[], Any]:
    """Gives a function that runs the network, and returns its outputs once they are complete."""
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
    on_gpu = inputs[0].is_cuda
    dtype = torch.float16 if on_gpu and precision == "fp16" else torch.float32
    module = module.to(inputs[0].device, dtype, memory_format=torch.channels_last)
    run = partial(compile_whole(module, before_first_run), *(placed(x, dtype) for x in inputs))
    if on_gpu:
        load_gpu_libraries()
    run()
    return replayer(run) if on_gpu else run


def replayer(run: Callable[[], Any]) -> Callable[[], Any]:
    for _ in range(2):
        run()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = run()
    stream = torch.cuda.current_stream()

    # The graph holds only addresses, so the function keeps the inputs and the weights alive.
    def replay(_alive: object = run) -> Any:
        graph.replay()
        stream.synchronize()
        return output

    return replay
