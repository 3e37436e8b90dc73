"""What a multirotor's model may lack. Each term has its effect, its prior standard deviation and its drift."""

from typing import TYPE_CHECKING

import casadi as ca

from hmpc_ros.systems.goals import smooth_norm
from hmpc_ros.systems.rotations import TURNS, rotation_matrix
from hmpc_ros.systems.terms import Term, along

if TYPE_CHECKING:
    from hmpc_ros.systems.multirotor.multirotor import Multirotor
    from hmpc_ros.systems.multirotor.planar import PlanarQuadrotor

# In the map, a jet pushes and damps, and the ground strengthens the rotors.
_LOCAL_FORCE, _LOCAL_DRAG, _LOCAL_THRUST = (1.5, 0.5), (0.3, 0.05), (0.005, 0.1)  # m/s², 1/s, and a share
_USUAL_WIND = 2.0  # m/s


def multirotor_terms(system: "Multirotor", state: ca.SX, control: ca.SX) -> list[Term]:
    to_world = rotation_matrix(state[3:7])
    velocity, rates = ca.vertsplit(state[system.velocity_part], 3)
    driven, passive, scale = system.control_effect(control), system.passive_turning(rates), system.acceleration_scale()
    thrust, no_turning = driven[2], ca.SX(3, 1)
    has_rate_loop = system.actuator_model.has_rate_loop
    linear_drag = 0.25 if has_rate_loop else 0.15  # 1/s. In an autopilot's noise, a narrow prior is slow to yield.
    terms = [
        # One gain on everything stands for a mass that is wrong many times over, with its inertia.
        Term("control_gain", along(2, 6, thrust) if has_rate_loop else driven, 1.0, 0.002),
        *(
            Term(name, system.control_effect(along(rotor, control.numel(), control[rotor])), 0.1, 0.002)
            for rotor, name in enumerate(() if has_rate_loop else system.controls)
        ),
        Term("thrust", along(2, 6, thrust), 0.3, 0.003, local_spread=_LOCAL_THRUST),
        Term("drag", ca.vertcat(smooth_norm(velocity) * velocity, no_turning), 0.05, 0.0005),
        Term("thrust_tilt_x", along(0, 6, thrust), 0.02, 0.0002),
        Term("thrust_tilt_y", along(1, 6, thrust), 0.02, 0.0002),
        Term("flapping_roll", along(3, 6, velocity[1]), 0.1 * scale[3], 0.005),
        Term("flapping_pitch", along(4, 6, velocity[0]), 0.1 * scale[4], 0.005),
    ]
    for axis, (direction, turn) in enumerate(zip("xyz", TURNS, strict=True)):
        row = 3 + axis
        # An autopilot's yaw loop is far from first order. A quick torque would chase that error, and set it ringing.
        torque_drift = (0.02 if has_rate_loop and turn == "yaw" else 0.15) * scale[row]
        terms += [
            Term(f"force_{direction}", ca.vertcat(to_world[axis, :].T, no_turning), 0.7, 0.3, True, _LOCAL_FORCE),
            Term(f"torque_{direction}", along(row, 6, 1.0), 0.5 * scale[row], torque_drift, is_bias=True),
            Term(f"linear_drag_{direction}", along(axis, 6, velocity[axis]), linear_drag, 0.002, False, _LOCAL_DRAG),
            Term(f"{turn}_from_thrust", along(row, 6, thrust), 0.05 * scale[row], 0.002),
            Term(f"{turn}_damping", along(row, 6, rates[axis]), 0.1, 0.001),
        ]
        if has_rate_loop:  # its gain acts on the command and on the feedback alike
            terms.append(Term(f"{turn}_authority", along(row, 6, driven[row] + passive[axis]), 0.4, 0.002))
        else:
            terms.append(Term(f"{turn}_authority", along(row, 6, driven[row]), 0.25, 0.002))
            terms.append(Term(f"{turn}_gyroscopic", along(row, 6, passive[axis]), 0.2))
    return terms + [
        Term(f"wind_{direction}", ca.vertcat(_drag_in_wind(velocity, to_world[axis, :].T), no_turning), 0.15, 0.002)
        for axis, direction in enumerate("xy")
    ]


def _drag_in_wind(velocity: ca.SX, direction: ca.SX) -> ca.SX:
    """The slope of quadratic drag against a wind along `direction`, beyond the steady force that a hover feels."""
    airspeed = smooth_norm(velocity, _USUAL_WIND)
    return (airspeed - _USUAL_WIND) * direction + velocity * ca.dot(velocity, direction) / airspeed


def planar_terms(system: "PlanarQuadrotor", state: ca.SX, control: ca.SX) -> list[Term]:
    driven, velocity, turning = system.control_effect(state, control), state[3:5], system.acceleration_scale()[2]
    lift = ca.sum1(control) / system.constants.mass
    return [
        Term("control_gain", driven, 1.0, 0.002),
        Term("rotor1", system.control_effect(state, along(0, 2, control[0])), 0.1, 0.002),
        Term("rotor2", system.control_effect(state, along(1, 2, control[1])), 0.1, 0.002),
        Term("thrust", ca.vertcat(driven[:2], 0), 0.3, 0.003, local_spread=_LOCAL_THRUST),
        Term("pitch_authority", along(2, 3, driven[2]), 0.25, 0.002),
        Term("pitch_from_thrust", along(2, 3, lift), 0.05 * turning, 0.002),
        Term("pitch_damping", along(2, 3, state[5]), 0.1, 0.001),
        Term("drag", ca.vertcat(smooth_norm(velocity) * velocity, 0), 0.05, 0.0005),
        Term("linear_drag_x", along(0, 3, velocity[0]), 0.15, 0.002, local_spread=_LOCAL_DRAG),
        Term("linear_drag_y", along(1, 3, velocity[1]), 0.15, 0.002, local_spread=_LOCAL_DRAG),
        Term("force_x", along(0, 3, 1.0), 0.7, 0.3, True, _LOCAL_FORCE),
        Term("force_y", along(1, 3, 1.0), 0.7, 0.3, True, _LOCAL_FORCE),
        Term("torque", along(2, 3, 1.0), 0.5 * turning, 0.15 * turning, is_bias=True),
    ]
