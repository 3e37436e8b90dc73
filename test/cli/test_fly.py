"""What `hmpc fly` says at the end."""

import pytest

from hmpc_ros.cli.fly import summary_line


@pytest.mark.parametrize(
    ("state", "missed", "is_crash", "is_busy"),
    [("flying", 30, False, False), ("crashed", 0, True, False), ("crashed", 30, True, True)],
)
def test_a_crash_is_said_and_a_busy_computer_is_named_as_its_likely_cause(state, missed, is_crash, is_busy):
    numbers = {"tracking_error_m": 4, "model_version": 0, "step_time_ms": 0.7, "steps": 376, "missed_deadlines": missed}
    line = summary_line({"controller": {"state": state, "planner": "casadi"} | {k: str(v) for k, v in numbers.items()}})
    assert ("crashed" in line, "lockstep:=true" in line) == (is_crash, is_busy)


def test_states_that_were_passed_over_are_told_of_and_count_as_a_busy_computer():
    numbers = {"tracking_error_m": 4, "model_version": 0, "step_time_ms": 0.7, "steps": 376, "missed_deadlines": 0}
    line = summary_line({"controller": {"state": "crashed", "planner": "casadi", "passed_over": "90"} | numbers})
    assert "90 more states got no answer" in line and "lockstep:=true" in line
