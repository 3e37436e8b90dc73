"""Discover a double pendulum's equations from its noisy angles alone. The simulator here is not the package's own."""

import numpy as np
from scipy.integrate import solve_ivp

import hmpc_ros

LENGTH, GRAVITY, RATE = 0.5, 9.81, 200  # m, m/s², Hz


def accelerations(upper, lower, upper_rate, lower_rate):
    """Two equal point masses on light rods."""
    cos, sin = np.cos(upper - lower), np.sin(upper - lower)
    torques = [
        -sin * lower_rate**2 - 2 * GRAVITY / LENGTH * np.sin(upper),
        sin * upper_rate**2 - GRAVITY / LENGTH * np.sin(lower),
    ]
    return np.linalg.solve([[2, cos], [cos, 1]], torques)


times = np.arange(30 * RATE) / RATE
swing = solve_ivp(lambda _, y: [*y[2:], *accelerations(*y)], (0, 30), [2, 2, 0, 0], "DOP853", times, rtol=1e-8)
upper, lower = np.random.default_rng(0).normal(swing.y[:2], 0.01)

recording = hmpc_ros.Recording(1 / RATE, [{"upper": upper, "lower": lower}], angles=["upper", "lower"])
discovery = hmpc_ros.discover(recording)
print(*discovery.text(), sep="\n")

state = [1.0, -0.5, 2.0, 3.0]
print("identified:", discovery.model().acceleration(state), "true:", accelerations(*state))
