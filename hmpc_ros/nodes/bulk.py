"""Takes and publishes serialized messages through rcl's C interface, so that other threads run meanwhile.

rclpy holds the interpreter's lock while it copies a message, three times over. For the longest trajectory that
is over a period. The structures are those of rcutils/allocator.h, rcutils/types/uint8_array.h and rmw/types.h.
"""

import ctypes
from functools import cache

import numpy as np
from rclpy.publisher import Publisher
from rclpy.subscription import Subscription

from hmpc_ros.arrays import Array
from hmpc_ros.nodes.inbox import Letter, letter_of

_OK, _NOTHING_TO_TAKE = 0, 401  # RCL_RET_OK and RCL_RET_SUBSCRIPTION_TAKE_FAILED
_INFO_WORDS = 32  # more than any rmw_message_info_t has. Its first two are the times of sending and of arrival.


class _Allocator(ctypes.Structure):
    _fields_ = (("functions_and_state", ctypes.c_void_p * 5),)


class _SerializedMessage(ctypes.Structure):
    _fields_ = (
        ("buffer", ctypes.c_void_p),
        ("length", ctypes.c_size_t),
        ("capacity", ctypes.c_size_t),
        ("allocator", _Allocator),
    )


@cache
def _rcl() -> ctypes.CDLL:
    """rclpy has loaded it, and with it rcutils."""
    library = ctypes.CDLL("librcl.so")
    library.rcutils_get_default_allocator.restype = _Allocator
    return library


def take(subscription: Subscription) -> Letter | None:
    """The oldest message that waits."""
    rcl, info = _rcl(), (ctypes.c_int64 * _INFO_WORDS)()
    message = _SerializedMessage(allocator=rcl.rcutils_get_default_allocator())
    try:
        with subscription.handle:
            handle = ctypes.c_void_p(subscription.handle.pointer)
            result = rcl.rcl_take_serialized_message(handle, ctypes.byref(message), info, None)
        if result == _NOTHING_TO_TAKE:
            return None
        _check(result, f"take from {subscription.topic}")
        raw = bytes(message.length)  # no page of it has been touched yet, and nobody else has it
        ctypes.memmove(raw, message.buffer, message.length)  # type: ignore[arg-type]
        return letter_of(raw, info[0], info[1])
    finally:
        rcl.rcutils_uint8_array_fini(ctypes.byref(message))


def publish(publisher: Publisher, raw: bytes | Array) -> None:
    data = np.frombuffer(raw, np.uint8)
    message = _SerializedMessage(data.ctypes.data, data.size, data.size)
    with publisher.handle:
        handle = ctypes.c_void_p(publisher.handle.pointer)
        _check(_rcl().rcl_publish_serialized_message(handle, ctypes.byref(message), None), f"send on {publisher.topic}")


def _check(result: int, action: str) -> None:
    if result != _OK:
        _rcl().rcutils_reset_error()
        raise RuntimeError(f"rcl could not {action}: error {result}")
