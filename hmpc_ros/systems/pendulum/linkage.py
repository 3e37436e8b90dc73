"""The geometry of links on a cart: how their angles are measured, and where that puts them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hmpc_ros.arrays import Array


class Linkage(NamedTuple):
    """Each array has a value for each link. The state is the cart's position, then the angles, then their rates."""

    hanging: Array  # rad
    upright: Array  # rad
    lean: Array  # rad from upright that balances each m/s² of the cart's acceleration
    lengths: Sequence[float]  # m

    @property
    def angle_part(self) -> slice:
        return slice(1, 1 + len(self.hanging))

    @property
    def is_relative(self) -> bool:
        """Whether each angle is measured from the link before. All links lean alike, so such angles do not change."""
        return bool(abs(self.lean[-1]) < abs(self.lean[0]) / 2)

    def from_hanging(self, state: Array) -> Array:
        """The links' angles, with 0 hanging and π/2 pointing to +x."""
        angles = -np.sign(self.lean[0]) * (state[self.angle_part] - self.hanging)
        return np.cumsum(angles) if self.is_relative else angles

    def outline(self, state: Array) -> Array:
        return chain_outline(state[0], self.from_hanging(state), self.lengths)


def chain_outline(cart: float, angles: Array, lengths: Sequence[float]) -> Array:
    """A cart and its links as lines: (1 + links, 2, 3) m, world frame."""
    links = np.array(lengths)[:, None] * np.stack([np.sin(angles), 0 * angles, -np.cos(angles)], axis=1)
    joints = np.cumsum(np.vstack([[cart, 0.0, 0.0], links]), axis=0)
    body = joints[0] + np.array([[-0.12, 0.0, 0.0], [0.12, 0.0, 0.0]])
    return np.concatenate([body[None], np.stack([joints[:-1], joints[1:]], axis=1)])
