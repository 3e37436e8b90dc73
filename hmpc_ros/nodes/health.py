"""What the controller says of itself, in its log and its diagnostics."""

import math
from typing import Any

from hmpc_ros.control.controller import Controller
from hmpc_ros.control.mission import Mode
from hmpc_ros.nodes.base import ERROR, OK, WARN, FlightNode
from hmpc_ros.nodes.outlook_publisher import OutlookPublisher

_LEVELS = {Mode.GROUNDED: OK, Mode.TAKING_OFF: OK, Mode.FLYING: OK, Mode.STOPPED: ERROR, Mode.CRASHED: ERROR}
_TIMED = 500  # steps
_REPORTING, _REMINDING = 0.19, 30.0  # s between reports; and before a lasting trouble is logged again


class Health:
    def __init__(self, node: FlightNode, controller: Controller, outlook: OutlookPublisher) -> None:
        self._node, self._controller, self._mission, self._outlook = node, controller, controller.mission, outlook
        self.steps = self.passed_over = self.model_version = self.refused_models = 0
        self._step_times = [0.0] * _TIMED  # s, a ring
        self._missed, self._mode, self._period = 0, self._mission.mode, 1 / node.settings.rate
        self._complaint = ""  # about the states since the last that was believed

    def note_state(self, took: float | None) -> None:
        """A state was believed, and answered in this time if at all."""
        self._complaint = ""
        if took is not None:
            self._step_times[self.steps % _TIMED] = took
            self.steps += 1
            self._missed += took > self._period

    def complain(self, fault: str) -> None:
        """A state could not be used."""
        self._complaint = fault
        self._mission.fault(fault)
        self._node.warn("state", _sentence(fault))

    def update(self, trouble: str) -> None:
        """Log and report what is due. `trouble` is the node's own."""
        node, mission, mode = self._node, self._mission, self._mission.mode
        while mission.goal.refusals:
            node.warn("pattern", mission.goal.refusals.pop(0))
        warner = self._controller.warner
        while warner.warnings:
            node.get_logger().warning(warner.warnings.pop(0))
        changed, self._mode = mode is not self._mode, mode
        if not (changed or node.due("report", _REPORTING)):
            return
        for lasting in (trouble, self._controller.screen.miswiring):
            if lasting and node.due(lasting, _REMINDING):
                node.get_logger().warning(_sentence(lasting))
        reason = mission.reason if mission.is_off else self._complaint or mission.reason
        message = f"{mode.value}{reason and ': '}{reason}"
        if changed and (mode is not Mode.DEGRADED or node.due("degraded", 2.0)):
            node.get_logger().info(_sentence(message))
        level = _LEVELS.get(mode, WARN)
        node.report(max(level, WARN) if self._complaint or warner.trouble else level, message, self._values())

    def _values(self) -> dict[str, Any]:
        controller = self._controller
        freedom, gentleness = controller.freedom, controller.gentleness
        times = sorted(self._step_times[: max(self.steps, 1)])
        return {
            "state": self._mission.mode.value,
            "step_time_ms": 1e3 * times[len(times) // 2],
            "step_time_p99_ms": 1e3 * times[len(times) * 99 // 100],
            "steps": self.steps,
            "missed_deadlines": self._missed,
            "passed_over": self.passed_over,
            "priority": self._node.priority,
            "tracking_error_m": controller.error,
            "model_version": self.model_version,
            "refused_models": self.refused_models,
            "planner": self._node.settings.controller + (" (slow path)" if controller.planner.slow_path else ""),
            "armed": self._mission.armed and not self._mission.is_off,
            "engaged": "unknown" if freedom.engaged is None else freedom.engaged,
            "obeys": freedom.is_free,
            "dead_rotor": controller.rotor_loss.rotor + 1 if controller.rotor_loss else 0,
            "velocity_lag_s": float(controller.screen.velocity_error.lag),
            "pace": float(gentleness.restraint.pace),
            "max_tilt_deg": math.degrees(gentleness.restraint.max_tilt),
            "further_delay_s": float(gentleness.further_delay),
            "thrust_to_weight": float(gentleness.thrust_to_weight),
            "obstacles": len(controller.obstacles),
            "margin_m": float(controller.margin.size),
            "clearance_m": self._outlook.clearance,
            "least_clearance_m": self._outlook.least_clearance,
            "reference_fault": controller.warner.trouble,
            "state_fault": self._complaint or controller.screen.miswiring or controller.screen.fault,
        }


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."
