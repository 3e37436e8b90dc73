"""Settings and measures that the tests of whole flights share."""

import numpy as np

NOISE = {"position": 0.002, "attitude": 0.002, "velocity": 0.02, "rates": 0.02}
ROUGH = {"sim.delay": 0.02, "sim.lag": 0.03, "sim.noise": NOISE}


def tilts(flight):
    """In degrees, of a quadrotor."""
    return np.degrees(2 * np.arcsin(np.linalg.norm(flight.states[:, 4:6], axis=1).clip(max=1)))
