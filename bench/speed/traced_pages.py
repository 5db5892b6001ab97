"""Reads warm pages under CUPTI, as a child: traced_pages.py calls|work DEVICE."""

import sys
from collections.abc import Callable
from ctypes import byref, c_uint, c_uint64
from functools import partial

import numpy as np
from PIL import Image

import tarn
from bench.gauges import Driver
from bench.paths import V4_CONFIG
from bench.speed.children import Parent
from bench.speed.cupti import CallTracer, WorkTracer
from bench.speed.setting import pages_for
from bench.speed.traffic import PAGEABLE

WARMING_PASSES = 4
MEMORY_TYPE = 2  # CU_POINTER_ATTRIBUTE_MEMORY_TYPE

Request = Callable[[], object]


def warm_requests(device: str) -> list[Request]:
    pipeline = tarn.Pipeline(V4_CONFIG, device)
    pages = [np.asarray(Image.open(path).convert("RGB")) for path in pages_for(device)]
    requests: list[Request] = [partial(pipeline.run, page=page) for page in pages]
    for request in requests * WARMING_PASSES:
        request()
    return requests


def is_pageable(driver: Driver, address: int) -> bool:
    """The driver knows every pinned address, and refuses any other."""
    return bool(driver.cuda.cuPointerGetAttribute(byref(c_uint()), MEMORY_TYPE, c_uint64(address)))


def calls_of(request: Request, tracer: CallTracer, driver: Driver) -> list[str]:
    tracer.start()
    request()
    calls = tracer.stop()
    if not any("Launch" in name for name, _ in calls):
        sys.exit("CUPTI saw no launch, so its counts mean nothing")
    return [name + (PAGEABLE if host and is_pageable(driver, host) else "") for name, host in calls]


def answer_with_calls(parent: Parent, device: str) -> None:
    driver, tracer = Driver(), CallTracer()
    requests = warm_requests(device)
    driver.enter()
    parent.finish([calls_of(request, tracer, driver) for request in requests])


def answer_with_work(parent: Parent, device: str) -> None:
    driver, tracer = Driver(), WorkTracer()
    requests = warm_requests(device)
    driver.enter()
    driver.call("cuCtxSynchronize")
    tracer.take()
    for request in requests:
        request()
    driver.call("cuCtxSynchronize")
    spans = tracer.take()
    if not spans:
        sys.exit("CUPTI saw no work on the device")
    parent.finish(spans)


if __name__ == "__main__":
    {"calls": answer_with_calls, "work": answer_with_work}[sys.argv[1]](Parent(), sys.argv[2])
