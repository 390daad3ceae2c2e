"""Kernels as explicit features, for models that fit them beside other terms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from .._core.memory import random_subset
from .._core.spectrum import principal_axes
from .._core.typing import Floats, Ints
from .similarity import Landmarks
from .views import Measured, View

# Directions below this share of the largest would lose all digits in sums of products.
_LEAST_EIGENVALUE = 1e-8
_MOST_LANDMARKS, _THINNING = 400, 4  # These bound the work.


def nystrom_map(among_landmarks: Floats) -> Floats:
    """Return the map from kernel values to features with the plain norm, the leading
    one first (Williams and Seeger, 2001).
    """
    sizes, axes = principal_axes(among_landmarks)
    kept = sizes > _LEAST_EIGENVALUE * sizes[:1].sum()
    return np.asarray(axes[kept] / np.sqrt(sizes[kept, None]))


@dataclass(frozen=True, eq=False)
class KernelFeatures:
    """The leading features of some kernels on one view."""

    view: View
    landmarks: Landmarks
    maps: dict[str, Floats]

    @classmethod
    def fit(
        cls,
        name: str,
        ranks: dict[str, int],
        x: Measured,
        factors: Ints,
        weights: Floats,
    ) -> Self:
        """`ranks` has the most features for each kernel."""
        count = min(_MOST_LANDMARKS, 2 * max(ranks.values()))
        few = random_subset(np.arange(len(x)), count)
        view = View.fit(name, x.take(few), factors, weights[few], _THINNING)
        landmarks = Landmarks.of(view(x.take(few)))
        among = landmarks.kernels(landmarks.rows, list(ranks))
        pairs = zip(ranks.items(), among, strict=True)
        return cls(
            view, landmarks, {k: nystrom_map(own)[:most] for (k, most), own in pairs}
        )

    @property
    def sizes(self) -> Sequence[int]:
        return [len(own) for own in self.maps.values()]

    def __call__(self, x: Measured) -> Floats:
        kernels = self.landmarks.kernels(self.view(x), list(self.maps))
        pairs = zip(kernels, self.maps.values(), strict=True)
        return np.hstack([values @ own.T for values, own in pairs])
