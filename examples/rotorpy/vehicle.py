"""A RotorPy quadrotor in gusty wind. On a real vehicle, its driver takes the place of this file."""

import math
from collections.abc import Sequence
from importlib import import_module
from typing import Any

import numpy as np
from rotorpy.vehicles.multirotor import Multirotor
from rotorpy.wind.dryden_winds import DrydenGust
from scipy.spatial.transform import Rotation

VEHICLES = ("hummingbird", "crazyflie", "crazyfliebrushless", "px4_sihsim_quadx")
PERIOD = 0.01  # s between states
START = (0.0, 0.0, 2.0)  # m
WIND, GUSTS = (2.4, 1.8, 0.0), 0.5  # m/s: the mean, and the standard deviation of level gusts
# What RotorPy takes for each output, and how many steps make a period. Its rate loop runs once a step.
_OUTPUTS = {"forces": ("cmd_motor_thrusts", 1), "rates": ("cmd_ctbr", 5)}


def parameters_of(name: str) -> dict[str, Any]:
    if name not in VEHICLES:
        raise ValueError(f"vehicle cannot be {name!r}. Use one of {', '.join(VEHICLES)}.")
    return dict(import_module(f"rotorpy.vehicles.{name}_params").quad_params)


class Vehicle:
    """Starts in a hover. RotorPy's frames are those of ROS: z is up, and the body's y points left."""

    def __init__(
        self, parameters: dict[str, Any], output: str, seed: int, wind: Sequence[float] = WIND, gusts: float = GUSTS
    ) -> None:
        if output not in _OUTPUTS:
            raise ValueError(f"output cannot be {output!r}. Use forces or rates.")
        if np.shape(wind) != (3,):
            raise ValueError(f"wind cannot be {wind!r}. Give three speeds, such as [3.0, 0.0, 0.0].")
        abstraction, self._substeps = _OUTPUTS[output]
        self._output, self._step = output, PERIOD / self._substeps
        self._full_thrust = 4 * parameters["k_eta"] * parameters["rotor_speed_max"] ** 2  # N
        self._model = Multirotor(
            parameters,
            control_abstraction=abstraction,
            enable_ground=True,
            integrator_kwargs={"method": "RK23", "first_step": self._step},
        )
        np.random.seed(seed)  # noqa: NPY002, since RotorPy draws from the global generator
        # RotorPy does not scale its noise with the step, so its gusts are weaker than asked for by this factor.
        weakening = math.sqrt(PERIOD / (3 * math.pi))
        self._wind = DrydenGust(PERIOD, np.array(wind), gusts * np.array([1, 1, 0.5]) / weakening, START[2])
        self.truth = {
            "x": np.array(START),  # m, world frame
            "v": np.zeros(3),  # m/s, world frame
            "q": np.array([0.0, 0.0, 0.0, 1.0]),  # (x, y, z, w), from body to world
            "w": np.zeros(3),  # rad/s, body frame
            "rotor_speeds": np.full(4, math.sqrt(parameters["mass"] * self._model.g / 4 / parameters["k_eta"])),
        }
        self.time = 0.0
        weight = parameters["mass"] * self._model.g
        self.hover = np.full(4, weight / 4) if output == "forces" else np.array([weight / self._full_thrust, 0, 0, 0])

    def body_velocity(self) -> np.ndarray:
        return Rotation.from_quat(self.truth["q"]).inv().apply(self.truth["v"])

    def advance(self, effort: Sequence[float], local_wind: np.ndarray | float = 0.0) -> None:
        """Fly for one period. `effort` is four rotor forces in N, or a thrust from 0 to 1 and body rates in rad/s."""
        if self._output == "forces":
            control = {"cmd_motor_thrusts": np.array(effort)}
        else:
            control = {"cmd_thrust": effort[0] * self._full_thrust, "cmd_w": np.array(effort[1:])}
        self.truth["wind"] = self._wind.update(self.time, self.truth["x"]) + local_wind
        for _ in range(self._substeps):
            self.truth = self._model.step(self.truth, control, self._step)
        self.time += PERIOD
