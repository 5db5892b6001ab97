"""One network in Tarn and in PyTorch, as a child: duel.py NAME DEVICE FOLDER.

It compiles, says so, and waits for its turn before it runs or times anything.
"""

import sys
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

import tarn
from bench.arrays import relative_error
from bench.speed import peer
from bench.speed.catalog import network_for
from bench.speed.children import Parent
from bench.speed.floor import work_of
from bench.speed.timing import median_ms, session_call


def main(parent: Parent, name: str, device: str, folder: str) -> None:
    torch.set_grad_enabled(False)
    network = network_for(name, device)
    feeds = network.feeds()
    samples = [torch.from_numpy(x) for x in feeds.values()]
    eager = peer.eager_network(network, Path(folder), samples)
    traced = peer.trace(eager, *samples)
    work = work_of(traced)
    inputs = [x.to(device) for x in samples]
    module = eager if network.in_zoo else traced
    run_peer = peer.prepare(module, inputs, network.precision, parent.wait_for_turn)
    peer_ms = median_ms(run_peer, device)
    expected = [x.float().cpu().numpy() for x in torch.utils._pytree.tree_leaves(run_peer())]
    with tarn.Session(network.path(Path(folder)), device, network.precision) as session:
        ours_ms = median_ms(session_call(session, dict(zip(feeds, inputs, strict=True))), device)
        got = list(session.run(feeds).values())
    shapes = [[x.shape for x in side] for side in (got, expected)]
    if shapes[0] != shapes[1]:
        sys.exit(f"the outputs are {shapes[0]}, and the peer's are {shapes[1]}")
    difference = float(np.max(list(map(relative_error, got, expected))))
    parent.finish(
        {"ours_ms": ours_ms, "peer_ms": peer_ms, "difference": difference, "work": asdict(work)}
    )


if __name__ == "__main__":
    main(Parent(), *sys.argv[1:])
