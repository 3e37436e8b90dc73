import numpy as np
import pytest
from scipy.signal import butter, lfilter

from hmpc_ros.autopilot.estimate import Estimate
from hmpc_ros.autopilot.firmware.ardupilot import ArduPilot
from hmpc_ros.autopilot.gyro_lead import GyroLead


def turning(time, rate):
    return Estimate(round(time * 1e9), (0, 0, 0), (1, 0, 0, 0), (0, 0, 0), (rate, 0, 0), None)


@pytest.mark.parametrize("cutoff", [10, 20, 60])
def test_most_of_the_delay_of_ardupilots_gyro_filter_is_made_up_for(cutoff):
    times = np.arange(4000) / 1000
    true = np.sin(2 * times)
    late = lfilter(*butter(2, cutoff, fs=1000), true)
    lead, delay = GyroLead(), ArduPilot().gyro_delay({"INS_GYRO_FILTER": cutoff})
    led = [lead.corrected(turning(*row), delay).rates[0] for row in zip(times[::10], late[::10], strict=True)]
    assert np.std((led - true[::10])[50:]) < 0.2 * np.std(late - true)


def test_rates_are_left_alone_without_a_filter_and_after_a_gap():
    for values, time in [({}, 0.01), ({"INS_GYRO_FILTER": 0}, 0.01), ({"INS_GYRO_FILTER": 20}, 1.0)]:
        lead, delay = GyroLead(), ArduPilot().gyro_delay(values)
        lead.corrected(turning(0.0, 0.0), delay)
        assert lead.corrected(turning(time, 1.0), delay).rates[0] == 1
