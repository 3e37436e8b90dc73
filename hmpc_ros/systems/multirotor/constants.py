"""A multirotor's constants, and the mixer that follows from them."""

import math
from itertools import combinations
from typing import Any, Literal

import numpy as np
from pydantic import field_validator, model_validator

from hmpc_ros.arrays import Array
from hmpc_ros.schema import Section, Vector3, setting

ROTOR_COUNTS = range(4, 13)
USUAL_ARM = 0.2  # m
_IMBALANCE = 0.02  # of one rotor's largest effect, which allows for rounded positions
_LEAST_SHARE = 0.05  # of an even share of the weight. A rotor that hovers with less has nothing to steer with.


def ring(count: int, layout: str = "x") -> Array:
    """(count, 2): places on the unit circle, anticlockwise from the nose, or for an X from the first on its right."""
    angles = math.tau * (np.arange(count) - (layout == "x") / 2) / count
    places = np.column_stack([np.cos(angles), np.sin(angles)])
    return np.where(np.abs(places) < 1e-9, 0.0, places)  # exact zeros keep the generated code short


class MultirotorConstants(Section):
    mass: float = setting(1.0, "Mass.", "kg", gt=0)
    inertia: tuple[Vector3, Vector3, Vector3] = setting(
        ((0.01, 0.0, 0.0), (0.0, 0.01, 0.0), (0.0, 0.0, 0.02)), "Inertia: a 3×3 matrix, or its diagonal.", "kg m²"
    )
    arm: float = setting(USUAL_ARM, "Distance from the centre to each rotor.", "m", gt=0)
    layout: Literal["plus", "x"] = setting(
        "plus", "The rotors are evenly spaced, anticlockwise. plus: the first is at +x. x: it is at the front right."
    )
    rotor_positions: tuple[tuple[float, float], ...] | None = setting(
        None, "Each rotor's (x, y), in place of arm and layout. A coaxial pair has the same place twice.", "m"
    )
    rotor_spins: tuple[float, ...] = setting(
        (1.0, -1.0) * 3, "The sign of each rotor's torque about the body's z, for 4 to 12 rotors."
    )
    force_constant: float = setting(1.0, "Thrust for a unit of command.", "N", gt=0)
    torque_constant: float = setting(0.016, "Yaw torque for a unit of command.", "N m", gt=0)
    command_min: float = setting(0.0, "Lowest command.")
    command_max: float = setting(8.0, "Highest command.")
    rotor_strength: tuple[float, ...] = setting(
        (1.0,) * 6, "A factor on each rotor's thrust and torque. Unless given, 1 for each."
    )
    centre_of_mass: tuple[float, float] = setting((0.0, 0.0), "Its (x, y) among the rotors.", "m")
    drag: float = setting(0.0, "Quadratic drag.", "N s²/m²", ge=0)
    linear_drag: Vector3 = setting((0.0, 0.0, 0.0), "Linear drag along each body axis.", "N s/m")
    gravity: float = setting(9.81, "Gravity.", "m/s²", gt=0)

    @field_validator("inertia", mode="before")
    @classmethod
    def _expand_diagonal(cls, value: Any) -> Any:
        if isinstance(value, list | tuple) and len(value) == 3 and all(np.isscalar(entry) for entry in value):
            return [[entry if row == column else 0.0 for column in range(3)] for row, entry in enumerate(value)]
        return value

    @model_validator(mode="before")
    @classmethod
    def _full_strength(cls, given: Any) -> Any:
        spins = given.get("rotor_spins") if isinstance(given, dict) else None
        return {"rotor_strength": (1.0,) * len(spins)} | given if isinstance(spins, list | tuple) else given

    @model_validator(mode="after")
    def _check_physics(self) -> "MultirotorConstants":
        inertia = np.array(self.inertia)
        if not np.allclose(inertia, inertia.T) or np.linalg.eigvalsh(inertia)[0] <= 0:
            raise ValueError("inertia must be symmetric and positive definite, such as [0.01, 0.01, 0.02]")
        if self.command_min >= self.command_max:
            raise ValueError("command_min must be below command_max")
        self._check_counts()
        if np.linalg.matrix_rank(self._geometry()) < 4:
            raise ValueError("these rotors cannot steer all axes; neighbouring rotors must have opposite rotor_spins")
        self._check_balance()
        return self

    def _check_counts(self) -> None:
        count = len(self.rotor_spins)
        for name in ("rotor_positions", "rotor_strength"):
            if (listed := getattr(self, name)) is not None and len(listed) != count:
                raise ValueError(f"{name} lists {len(listed)} rotors and rotor_spins {count}; list each rotor in both")
        if count not in ROTOR_COUNTS:
            raise ValueError(f"rotor_spins lists {count} rotors; give {ROTOR_COUNTS[0]} to {ROTOR_COUNTS[-1]}")

    def _check_balance(self) -> None:
        if not can_balance(self._geometry()):
            raise ValueError(
                "these rotors cannot hover and steer without pulling down; put rotor_positions around the "
                "centre_of_mass, with both rotor_spins on each side"
            )

    def _geometry(self) -> Array:
        """`mixer`, for forces and torques of 1 and rotors at full strength."""
        x, y, _ = self.hubs().T
        return np.array([np.ones(len(x)), y, -x, self.rotor_spins])

    def hubs(self) -> Array:
        """(rotors, 3) m, body frame."""
        count = len(self.rotor_spins)
        flat = self.arm * ring(count, self.layout) if self.rotor_positions is None else np.array(self.rotor_positions)
        return np.column_stack([flat - self.centre_of_mass, np.zeros(count)])

    def mixer(self) -> Array:
        """(4, rotors): from the commands to thrust (N) and three torques (N m)."""
        gains = np.array([*[self.force_constant] * 3, self.torque_constant])
        return gains[:, None] * self._geometry() * self.rotor_strength

    def allocation(self) -> Array:
        """(rotors, 4): from a thrust and torques to the least commands that give them."""
        mixer = self.mixer()
        return np.linalg.inv(mixer) if mixer.shape == (4, 4) else np.linalg.pinv(mixer)

    def idle_mixes(self) -> Array:
        """(rotors − 4, rotors): the mixer's null space, in which rotors only work against each other. Orthonormal."""
        return np.linalg.svd(self.mixer())[2][4:]


def can_balance(mixer: Array, least_share: float = _LEAST_SHARE) -> bool:
    """Whether the rotors can give a thrust and no torque, with each lifting `least_share` of an even share."""
    rows = mixer / np.maximum(np.abs(mixer).max(axis=1, keepdims=True), 1e-12)
    wanted = np.array([rows[0].sum(), 0.0, 0.0, 0.0]) - least_share * rows.sum(axis=1)
    # If any commands will do, some with only four rotors beyond that share will. SciPy takes too long to import.
    count = rows.shape[1]
    bases = rows[:, list(combinations(range(count), min(count, 4)))].transpose(1, 0, 2)
    beyond = (np.linalg.pinv(bases) @ wanted).clip(min=0)
    return bool(np.abs((bases @ beyond[:, :, None])[:, :, 0] - wanted).max(axis=1).min() < _IMBALANCE)
