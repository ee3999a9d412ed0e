"""Gives each rank on a host a GPU of its own, or its part of the cores."""

from collections.abc import Sequence
from typing import Any

from crosstrain import _system
from crosstrain._runtime import dispatch, survey
from crosstrain._runtime.choice import GPU_BACKENDS, Request, choose, environment_request
from crosstrain._runtime.cpu import default_threads, requested_threads


def place(host: Any, requests: Sequence[Request] = ()) -> dispatch.Selection:
    """`host` is the communicator of the ranks on this machine, which take the requests in turn."""
    request = requests[host.rank % len(requests)] if requests else environment_request()
    choice = choose(request)
    cores = _system.usable_cores()
    neighbours = host.allgather((choice.backend, request, cores))
    if choice.card and request.index is None:
        cards = usable_cards(request.backend)
        turn = sum(other[:2] == request[:2] for _, other, _ in neighbours[: host.rank])
        card = cards[turn % len(cards)]
        return dispatch.Selection(Request(card.vendor.backend, card.index, "DataParallel"))
    if choice.backend == "cpu" and not requested_threads():
        # A launcher may already have given each rank cores of its own.
        sharers = sum(
            backend == "cpu" and bool(cores & theirs) for backend, _, theirs in neighbours
        )
        return dispatch.Selection(request, threads=str(max(default_threads() // sharers, 1)))
    return dispatch.Selection(request)


def usable_cards(backend: str) -> list[survey.Card]:
    """Of one vendor, or for "gpu" and "auto", of both."""
    backends = [backend] if backend in GPU_BACKENDS else GPU_BACKENDS
    cards = survey.ranked([survey.list_cards(each, "all") for each in backends])
    usable = [(card, info) for card in cards if (info := card.judge("all")).usable]
    # An integrated GPU would only hold back the discrete ones.
    return [card for card, info in usable if not info.integrated or usable[0][1].integrated]
