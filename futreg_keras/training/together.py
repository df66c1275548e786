"""Several trainings at once, since one of these small models keeps little more than a core busy."""

import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

import tensorflow as tf

Result = TypeVar("Result")

_turn, _job = threading.Lock(), threading.local()


def side_by_side(jobs: Mapping[str, Callable[[], Result]]) -> dict[str, Result]:
    """Each job's result, as it would be alone. A failure or an interruption ends them all.

    Only their fits overlap. For the rest they take turns, since Keras has one random seed.
    """
    if len(tf.config.list_logical_devices()) > 1:  # A fit already has a GPU, or all devices.
        return {name: job() for name, job in jobs.items()}
    stop = threading.Event()

    def run(job: Callable[[], Result]) -> Result:
        _job.stop = stop
        with _turn:
            return job()

    with ThreadPoolExecutor(len(jobs) or 1) as pool:
        try:
            futures = {name: pool.submit(run, job) for name, job in jobs.items()}
            for ended in wait(futures.values(), return_when=FIRST_EXCEPTION).done:
                ended.result()
        finally:
            stop.set()
    return {name: future.result() for name, future in futures.items()}


@contextmanager
def others_may_run() -> Iterator[None]:
    """Gives up this job's turn, if it is one of several."""
    if not hasattr(_job, "stop"):
        yield
        return
    _turn.release()
    try:
        yield
    finally:
        _turn.acquire()


def end_if_stopped() -> None:
    if hasattr(_job, "stop") and _job.stop.is_set():
        raise InterruptedError("A training beside this one has failed or was interrupted.")
