"""Prepares the next items in threads or processes while the device works."""

import collections
import os
import queue
import random
import signal
import threading
from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeVar

import numpy as np

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def prefetched(items: Iterable[_Item], depth: int = 2) -> Generator[_Item, None, None]:
    """The same items and errors, with at most `depth` made ahead of the one in use."""
    ready: queue.SimpleQueue[tuple[bool, Any]] = queue.SimpleQueue()
    room = threading.Semaphore(depth)
    is_closed = False

    def produce() -> None:
        try:
            iterator = iter(items)
            while room.acquire() and not is_closed:
                ready.put((True, next(iterator)))
        except BaseException as error:  # StopIteration too: the consumer decides
            ready.put((False, error))

    thread = threading.Thread(target=produce, name="crosstrain-prefetch", daemon=True)
    thread.start()
    try:
        while True:
            is_item, value = ready.get()
            if not is_item:
                if isinstance(value, StopIteration):
                    return
                raise value
            room.release()
            yield value
    finally:
        is_closed = True
        room.release()
        # A generator cannot be resumed while this thread is inside it, but one that is stuck
        # must not hang its user.
        if thread is not threading.current_thread():
            thread.join(timeout=2)


def mapped_in_threads(
    function: Callable[[_Item], _Result], items: Iterable[_Item], workers: int, depth: int
) -> Generator[_Result, None, None]:
    """The function's results in the items' order, with at most `depth` begun ahead."""
    if workers <= 1:
        yield from map(function, items)
        return
    from concurrent.futures import ThreadPoolExecutor  # slow to import

    yield from _in_order(ThreadPoolExecutor(workers, "crosstrain-dataset"), function, items, depth)


def mapped_in_processes(
    function: Callable[[_Item], _Result], items: Iterable[_Item], workers: int, depth: int
) -> Generator[_Result, None, None]:
    """Likewise. Each process gets the function once, as it is now."""
    from concurrent.futures import ProcessPoolExecutor

    pool = ProcessPoolExecutor(workers, initializer=_start_worker, initargs=(function,))
    # Forked workers would all draw the same numbers. Their seeds follow from NumPy's global one.
    seeded = ((item, np.random.randint(2**31)) for item in items)
    yield from _in_order(pool, _work, seeded, depth)


_worker: list[Callable[[Any], Any]] = []  # in a worker process, its function


def _start_worker(function: Callable[[Any], Any]) -> None:
    import multiprocessing

    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears Ctrl-C too, and decides
    threading.Thread(target=end_with_parent, daemon=True).start()
    _worker[:] = [function]


def _work(task: tuple[Any, int]) -> Any:
    item, seed = task
    random.seed(seed)
    np.random.seed(seed)
    return _worker[0](item)


def _in_order(
    pool: Any, function: Callable[[Any], Any], items: Iterable[Any], depth: int
) -> Generator[Any, None, None]:
    pending: collections.deque[Any] = collections.deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
