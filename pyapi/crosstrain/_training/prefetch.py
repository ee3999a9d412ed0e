"""Prepares the next items in threads while the device works."""

import collections
import queue
import threading
from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeVar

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
    from concurrent.futures import Future, ThreadPoolExecutor  # slow to import

    pool = ThreadPoolExecutor(workers, "crosstrain-dataset")
    pending: collections.deque[Future[_Result]] = collections.deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > depth:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
