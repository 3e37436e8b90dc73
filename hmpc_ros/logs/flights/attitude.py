"""A log's attitude as quaternions (w, x, y, z) that are safe to interpolate."""

import re

import numpy as np
from scipy.spatial.transform import Rotation

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.logs.flights.columns import required
from hmpc_ros.logs.headers import split_unit
from hmpc_ros.logs.options import LogOptions, MissingOption, how_to_say
from hmpc_ros.logs.reader import Log
from hmpc_ros.logs.resample import Signal

NORM_TOLERANCE = 0.1
_EULER_LIMITS = (1.6, 1.6, 2 * np.pi + 1)  # rad. A roll, pitch or yaw that is often larger may be in degrees.


def rotation_of(quaternions: Array) -> Rotation:
    return Rotation.from_quat(np.roll(quaternions, -1, axis=-1))


def quaternions_of(rotation: Rotation) -> Array:
    return np.roll(rotation.as_quat(), 1, axis=-1)


def make_continuous(quaternions: Array) -> None:
    """Flip signs in place, so that no quaternion is the negative of its neighbour. The first gets w ≥ 0."""
    turned = np.einsum("ij,ij->i", quaternions[1:], quaternions[:-1]) < 0
    quaternions[np.cumsum(np.append(quaternions[0, 0] < 0, turned)) % 2 == 1] *= -1


def attitude_signals(log: Log, columns: LogOptions) -> list[Signal]:
    if columns.euler and not columns.quaternion:
        headers = required(log, columns.euler, "euler", "roll,pitch,yaw")
        quaternions = _from_euler(log, headers)
    else:
        headers = _scalar_first(log, required(log, columns.quaternion, "quaternion", "qw,qx,qy,qz"), columns)
        quaternions = _side_by_side(log, headers)
    norms = np.linalg.norm(quaternions, axis=1)
    valid = np.abs(norms - 1) < NORM_TOLERANCE
    if np.count_nonzero(valid) < np.count_nonzero(norms > 0) / 2 or not valid.any():
        raise HmpcError(f"{log.source}: {', '.join(headers)} are no unit quaternion. Name one with --quaternion.")
    if not valid.all():
        log.note(f"The attitude is missing or no unit quaternion in {np.sum(~valid)} rows, which are left out.")
    usable = quaternions[valid]
    make_continuous(usable)
    quaternions[valid], quaternions[~valid] = usable, np.nan
    return [log.derived_signal(headers[0], part) for part in quaternions.T]


def _side_by_side(log: Log, headers: list[str]) -> Array:
    if any(log.times(header) is not log.times(headers[0]) for header in headers):
        raise HmpcError(f"{log.source}: {', '.join(headers)} have different stamps. Take them from one topic.")
    return np.column_stack([log.column(header) for header in headers])


def _scalar_first(log: Log, headers: list[str], columns: LogOptions) -> list[str]:
    letters = "".join(re.sub(r"[\W_]", "", split_unit(header)[0])[-1:].lower() for header in headers)
    order = letters if sorted(letters) == sorted("wxyz") else columns.quaternion_order
    if order is None:
        raise MissingOption(
            log.source,
            f"the names {', '.join(headers)} do not say which is the scalar part. "
            f"Say wxyz or xyzw with {how_to_say('quaternion_order', 'wxyz')}.",
        )
    if columns.quaternion_order not in (None, order):
        log.note(f"The quaternion's names give its order as {order}, which is used and not --quaternion-order.")
    return [headers[order.index(letter)] for letter in "wxyz"]


def _from_euler(log: Log, headers: list[str]) -> Array:
    angles = _side_by_side(log, headers)
    for header, angle, limit in zip(headers, np.abs(np.nan_to_num(angles.T)), _EULER_LIMITS, strict=True):
        tilt = np.minimum(angle, np.abs(2 * np.pi - angle)) if limit < np.pi else angle
        if not log.unit(header) and np.quantile(tilt, 0.9) > limit:
            units = ",".join(f"{split_unit(name)[0]}=deg" for name in headers)
            raise MissingOption(
                log.source,
                f'"{header}" reaches {angle.max():.4g} and states no unit, so it may be in degrees. '
                f"Say deg or rad with {how_to_say('units', units)}.",
            )
    known = np.isfinite(angles).all(axis=1)
    quaternions = np.full((len(angles), 4), np.nan)
    if known.any():
        quaternions[known] = quaternions_of(Rotation.from_euler("xyz", angles[known]))
    return quaternions
