"""What a data set's stages know of the pass that they are making."""

from typing import NamedTuple

import numpy as np

# As cardinalities, and in place of a number of threads or elements. The values are tf.data's.
INFINITE, UNKNOWN, AUTOTUNE = -1, -2, -1


class Trip(NamedTuple):
    """Every shuffle follows from it, so an interrupted `fit` can make the same pass again."""

    seed: int  # for the shuffles that have none of their own
    numbers: tuple[int, ...]  # of the pass, then of each repetition inside it
    place: tuple[int, ...] = ()  # in the pipeline, so that no two such shuffles agree
    is_glance: bool = False  # only the first element will be taken, so nothing need read ahead

    def upstream(self, branch: int = 0) -> "Trip":
        return self._replace(place=(*self.place, branch))

    def repetition(self, number: int) -> "Trip":
        return self._replace(numbers=(*self.numbers, number))

    def generator(self, seed: int | None, reshuffles: bool = True) -> "np.random.Generator":
        """Two data sets with one seed keep in step, as images and their masks must."""
        key = [self.seed, *self.place, 2**31] if seed is None else [seed]
        numbers = self.numbers if reshuffles else ()
        return np.random.Generator(np.random.Philox([n % 2**63 for n in (*key, *numbers)]))
