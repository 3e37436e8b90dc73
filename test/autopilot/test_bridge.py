import math

import numpy as np
import pytest
from autopilot_peer import ADVISED, HOVER, STOCK, Autopilot, Bench, mavlink

ARMING, SET_MODE = mavlink.MAV_CMD_COMPONENT_ARM_DISARM, mavlink.MAV_CMD_DO_SET_MODE
FLYING = (HOVER, 0.1, 0.2, 0.3)
both = pytest.mark.parametrize("kind", ["px4", "ardupilot"])


def ready(*autopilots, **settings):
    bench = Bench(*autopilots, **settings)
    bench.run(2)
    return bench, *autopilots


def flying(kind, **parameters):
    bench, autopilot = ready(Autopilot(kind, **parameters))
    assert bench.ask("takeoff") == ""
    bench.command, autopilot.state[2] = FLYING, 0.2
    bench.run(0.3)
    assert (bench.phase, autopilot.mode, autopilot.armed, autopilot.landed) == ("ENGAGED", "ours", True, False)
    return bench, autopilot


@both
def test_the_autopilot_gets_the_thrust_and_the_rates_that_were_asked_for_also_when_tilted(kind):
    bench, autopilot = flying(kind)
    autopilot.state[3:7] = math.cos(0.3), math.sin(0.3), 0, 0
    bench.run(0.05)
    assert autopilot.setpoint == pytest.approx(FLYING)
    assert bench.bridge.report().battery == (15.8, 12.5, 0.8)


@both
def test_a_zero_command_is_never_sent_in_the_air_but_the_autopilot_lands_and_only_then_is_disarmed(kind):
    bench, autopilot = flying(kind)
    autopilot.state[2], bench.command = 2.0, (0, 0, 0, 0)
    bench.run(0.5)
    assert (autopilot.mode, autopilot.setpoint[0], len(autopilot.commands(ARMING))) == ("land", pytest.approx(HOVER), 1)
    bench.run(1)
    assert not autopilot.armed
    assert not any(each.param2 for each in autopilot.commands(ARMING))


@pytest.mark.parametrize(("height", "refusal"), [(10.0, ""), (1.0, "The vehicle has come down")])
def test_arm_takes_over_from_the_autopilots_landing_only_until_the_touchdown(height, refusal):
    bench, autopilot = flying("px4")
    autopilot.state[2], autopilot.detects_landing = height, False
    bench.ask("land")
    bench.run(1.5)
    assert bench.ask("arm").partition(".")[0] == refusal


def test_ardupilots_attitude_target_stays_near_a_vehicle_that_cannot_turn():
    bench, autopilot = flying("ardupilot")
    roll, bench.command = 0.0, (0.2, 0.15, 0, 0)
    for _ in range(200):
        roll += 0.01 * autopilot.setpoint[1]
        autopilot.target = math.cos(roll / 2), math.sin(roll / 2), 0, 0
        bench.run(0.01)
    assert 0 < math.degrees(roll) < 5
    autopilot.state[10] = 0.3
    bench.run(0.1)
    assert autopilot.setpoint[1] == pytest.approx(0.15)


def test_a_vehicle_that_lies_on_its_back_is_disarmed_although_its_autopilot_thinks_that_it_flies():
    bench, autopilot = flying("px4")
    autopilot.state[3:7] = 0, 1, 0, 0
    bench.run(0.3)
    assert autopilot.armed
    bench.command = (0, 0, 0, 0)
    bench.run(0.05)
    assert not autopilot.armed


def test_so_is_one_that_tips_over_while_the_autopilot_lands_it():
    bench, autopilot = flying("px4")
    autopilot.state[2], bench.command = 2.0, (0, 0, 0, 0)
    bench.run(0.3)
    autopilot.state[3:7] = 0.7, 0.7, 0, 0
    bench.run(0.4)
    assert not autopilot.armed


def test_but_not_one_that_is_steeply_tilted_in_the_air_while_its_velocity_turns_round():
    bench, autopilot = flying("px4")
    autopilot.state[2:7], bench.command = (30, 0.85, 0.53, 0, 0), (0, 0, 0, 0)
    for autopilot.state[7] in np.arange(-2, 2, 0.085):  # what gravity does to it at that tilt
        bench.run(0.01)
    assert (autopilot.armed, autopilot.mode) == (True, "land")


@both
def test_a_ramp_may_begin_again_but_a_take_off_without_commands_ends_disarmed(kind):
    bench, autopilot = ready(Autopilot(kind))
    bench.ask("takeoff")
    for bench.command in [(0.05, 0, 0, 0), (0, 0, 0, 0), (0.05, 0, 0, 0)]:
        bench.run(0.05)
    assert bench.phase == "ENGAGED"
    bench.command = None
    bench.run(0.6)
    assert not autopilot.armed


@both
def test_stale_commands_give_a_hold_within_200_ms_and_are_not_repeated_and_their_return_takes_nothing(kind):
    bench, autopilot = flying(kind)
    bench.command, sent = None, autopilot.count("SET_ATTITUDE_TARGET")
    bench.run(0.18)
    assert (autopilot.mode, autopilot.count("SET_ATTITUDE_TARGET")) == ("hold", sent)
    bench.command = FLYING
    bench.run(1)
    assert (autopilot.mode, bench.phase) == ("hold", "STANDING_BY")
    assert (bench.ask("arm"), autopilot.mode) == ("", "ours")


def test_a_bridge_that_is_held_up_again_and_again_does_not_excuse_a_dead_controller_for_ever():
    bench, autopilot = flying("ardupilot")
    bench.command = None
    for _ in range(7):
        bench.time += 0.05
        bench.run(0.01)
    assert autopilot.mode == "hold"


def test_commands_that_answer_old_states_count_as_none():
    bench, autopilot = flying("px4")
    bench.command = None
    for _ in range(20):
        bench.run(0.01)
        bench.bridge.command(bench.states[0].stamp, FLYING)
    assert autopilot.mode == "hold"


@both
def test_an_autopilot_that_will_not_hold_lands(kind):
    bench, autopilot = flying(kind)
    autopilot.refuses, bench.command = {"hold"}, None
    bench.run(0.2)
    assert autopilot.mode == "land"


@both
@pytest.mark.parametrize("advised", [True, False])
@pytest.mark.parametrize("cut", [("is_up", "is_down"), ("is_up",), ("is_down",)])
def test_a_link_that_returns_finds_the_vehicle_holding_and_leaves_it_so(kind, advised, cut):
    bench, autopilot = flying(kind, advised=advised, **({"GUID_OPTIONS": 8} if kind == "ardupilot" else {}))
    for works, seconds in ((False, 2), (True, 1.5)):
        vars(bench).update(dict.fromkeys(cut, works))
        bench.run(seconds)
    assert (autopilot.mode, bench.phase) == ("hold", "STANDING_BY")
    assert (bench.ask("land"), bench.run(0.5), autopilot.armed) == ("", None, False)


@both
def test_a_restarted_bridge_ends_its_own_flight_in_a_hold_and_leaves_that_of_another_alone(kind):
    for was_ours in (True, False):
        bench, autopilot = flying(kind, COM_OF_LOSS_T=60.0)
        sent = autopilot.count("SET_ATTITUDE_TARGET")
        bench.restart(was_engaged=was_ours)
        bench.run(3)
        assert (autopilot.mode, bench.phase) == ("hold" if was_ours else "ours", "STANDING_BY")
        assert was_ours or autopilot.count("SET_ATTITUDE_TARGET") == sent


@both
def test_a_pilot_hands_over_and_takes_back_and_is_never_overruled(kind):
    bench, autopilot = ready(Autopilot(kind))
    autopilot.fly_by_hand()
    bench.command = FLYING
    bench.run(0.3)
    assert "Call arm" in bench.ask("takeoff")
    assert autopilot.switch("ours")
    bench.run(0.2)
    assert (bench.phase, autopilot.setpoint[3]) == ("ENGAGED", pytest.approx(0.3))
    autopilot.switch("pilot")
    bench.command = None
    bench.run(0.5)
    assert "not ours to land" in bench.ask("land")
    bench.bridge.release("the test is over")
    bench.run(0.5)
    assert autopilot.commands(SET_MODE) == autopilot.commands(ARMING) == []


def test_a_take_off_that_a_pilot_took_from_us_does_not_turn_a_later_hold_into_a_landing():
    bench, autopilot = ready(Autopilot("px4"))
    bench.ask("takeoff")
    autopilot.switch("pilot")
    bench.run(0.2)
    autopilot.fly_by_hand()
    for bench.command, seconds in ((FLYING, 0.5), (None, 0.16)):
        bench.run(seconds)
    assert autopilot.switch("ours")
    bench.run(0.3)
    assert autopilot.mode == "hold"


@both
def test_an_order_to_disarm_that_was_lost_does_not_land_the_pilots_next_flight(kind):
    bench, autopilot = ready(Autopilot(kind))
    autopilot.armed = True
    bench.run(0.2)
    bench.is_up = False
    bench.ask("land")
    autopilot.fly_by_hand()
    bench.run(2)
    bench.is_up = True
    bench.run(1.5)
    assert (autopilot.mode, bench.phase) == ("pilot", "STANDING_BY")


@both
@pytest.mark.parametrize("later", [0.0, 0.05, 0.15])  # s, since its land detector lags
def test_a_vehicle_that_a_pilot_lifts_just_as_takeoff_switches_its_mode_is_not_left_at_zero_thrust(kind, later):
    bench, autopilot = ready(Autopilot(kind))
    autopilot.armed, request = True, bench.bridge.ask("takeoff")
    while autopilot.mode != "ours":
        bench.run(0.01)
    bench.run(later)
    autopilot.fly_by_hand()
    bench.run(0.13)
    assert (request.succeeded, autopilot.mode) == (False, "hold")
    assert kind == "px4" or not autopilot.count("SET_ATTITUDE_TARGET")  # Guided holds until it gets one


@both
def test_one_that_the_pilot_has_only_armed_takes_off(kind):
    bench, autopilot = ready(Autopilot(kind))
    autopilot.armed = True
    assert (bench.ask("takeoff"), autopilot.commands(ARMING)) == ("", [])


@pytest.mark.parametrize(("has_radio", "mode"), [(True, "pilot"), (False, "hold")])
def test_a_restarted_bridge_waits_to_hear_of_a_radio_before_it_takes_a_vehicle_from_the_sticks(has_radio, mode):
    bench, autopilot = flying("px4", advised=False)
    bench.is_up, autopilot.has_radio = False, has_radio
    bench.run(1.5)
    bench.restart(was_engaged=True)
    bench.is_up = True
    bench.run(1.5)
    assert autopilot.mode == mode


def test_px4_is_not_flown_without_a_position_although_it_would_obey():
    bench, autopilot = flying("px4")
    autopilot.has_position = False
    bench.run(0.3)
    assert autopilot.mode == "hold"
    assert "no position" in bench.ask("arm")


@both
def test_a_refused_take_off_quotes_the_autopilot_and_gives_its_mode_back(kind):
    bench, autopilot = ready(Autopilot(kind))
    assert "Call takeoff" in bench.ask("arm")
    autopilot.refuses = {"arming"}
    assert bench.ask("takeoff") == 'The autopilot would not arm. It says: "Compass not calibrated"'
    autopilot.refuses = set()
    bench.run(2)
    assert (autopilot.armed, autopilot.mode) == (False, "pilot")


@pytest.mark.parametrize(
    ("kind", "name", "value", "fix"),
    [
        ("ardupilot", "GUID_OPTIONS", 1, "Set it to 9"),
        ("px4", "COM_OBL_RC_ACT", 7, "Set it to 5"),
        ("px4", "MPC_THR_HOVER", 0.0, "Correct it"),
    ],
)
def test_a_parameter_that_was_changed_a_moment_ago_blocks_the_take_off_with_its_fix(kind, name, value, fix):
    bench, autopilot = ready(Autopilot(kind))
    autopilot.parameters[name] = value
    refusal = bench.ask("takeoff")
    assert refusal.startswith(f"{name} is {value:g}")
    assert fix in refusal
    assert autopilot.commands(ARMING) == autopilot.commands(SET_MODE) == []


@pytest.mark.parametrize(("kind", "name"), [("px4", "MPC_THR_HOVER"), ("ardupilot", "MOT_THST_HOVER")])
@pytest.mark.parametrize(
    ("hover", "is_advised", "blocks"),
    [(0.74, False, False), (0.75, True, False), (0.8, True, False), (0.81, False, True)],
)
def test_a_hover_that_leaves_little_throttle_gets_a_warning_and_then_blocks(kind, name, hover, is_advised, blocks):
    bench, autopilot = ready(Autopilot(kind, **{name: hover}), set_parameters=True)
    assert any("thrust-to-weight under 1.35" in advice for advice in bench.bridge.report().advice) == is_advised
    refusal = bench.ask("takeoff")
    assert ("too little throttle" in refusal, autopilot.armed) == (blocks, not blocks)
    assert autopilot.count("PARAM_SET") == 0


@both
@pytest.mark.parametrize("may_write", [False, True])
def test_parameters_are_written_only_when_that_is_asked_for(kind, may_write):
    bench, autopilot = ready(Autopilot(kind, advised=False), set_parameters=may_write)
    assert (bench.ask("takeoff") == "") == (may_write or kind == "px4")
    assert autopilot.parameters == STOCK[kind] | (ADVISED[kind] if may_write else {})
    assert any("Set it to 0.3" in advice for advice in bench.bridge.report().advice) != may_write


@pytest.mark.parametrize(("second", "fix"), [(2, "mavlink.system"), (1, "Give each its own")])
def test_of_two_vehicles_neither_is_armed_or_written_to(second, fix):
    bench = Bench(Autopilot("px4", advised=False), Autopilot("px4", second, advised=False), set_parameters=True)
    bench.run(0.5)
    assert fix in bench.ask("takeoff")
    assert not any(each.armed or each.count("PARAM_SET") for each in bench.autopilots)


class Routed(Bench):
    """All share one address, as behind a router or a radio."""

    def receive(self, timeout):
        return [(data, ("127.0.0.1", 0)) for data, _ in super().receive(timeout)]

    def send(self, packet, address):
        for each in self.autopilots:
            each.receive(packet)


@both
def test_nor_if_they_share_their_address_too_and_only_their_clocks_differ(kind):
    first, second = (Autopilot(kind, advised=False, GUID_OPTIONS=8) for _ in range(2))
    for _ in range(50):
        first.step()
    bench = Routed(first, second, set_parameters=True)
    bench.run(2)
    assert "Give each its own" in bench.ask("takeoff")
    assert not any(each.armed or each.count("PARAM_SET") for each in bench.autopilots)


def test_the_named_vehicle_flies_and_no_other_hears_a_thing():
    bench, other, ours = ready(Autopilot("px4"), Autopilot("ardupilot", 2), system=2)
    assert (bench.ask("takeoff"), ours.armed, other.heard) == ("", True, [])


def test_noise_ground_stations_and_a_twin_that_appear_in_flight_change_nothing():
    bench, autopilot = flying("px4")
    random, twin, station = np.random.default_rng(0), Autopilot("px4"), mavlink.MAVLink(None, 255, 190)
    bench.autopilots.append(twin)
    foreign = station.heartbeat_encode(6, 8, 0, 0, 4).pack(station) + station.meminfo_encode(1, 2).pack(station)
    for _ in range(150):
        bench.noise = [(noise, ("127.0.0.1", 0)) for noise in (random.bytes(300), foreign, foreign[:-3], b"\xfd")]
        bench.run(0.01)
    assert (bench.phase, autopilot.mode, twin.heard) == ("ENGAGED", "ours", [])
    assert set(np.diff([state.stamp for state in bench.states])) == {10**7}


@both
def test_a_jump_of_the_origin_or_the_heading_is_a_reset_and_one_of_the_velocity_is_not(kind):
    bench, autopilot = ready(Autopilot(kind))
    for part, value, is_reset in ((0, 1.0, True), (slice(3, 7), (0.8, 0, 0, 0.6), True), (7, 0.5, False)):
        autopilot.state[part], autopilot.resets, bench.resets = value, autopilot.resets + 1, []
        bench.run(0.02)
        assert bench.resets == [bench.states[-2].stamp] * is_reset


@both
def test_sound_packets_with_senseless_contents_break_nothing(kind):
    bench, _ = flying(kind)
    random = np.random.default_rng(0)
    for number in random.choice([0, 1, 22, 31, 32, 77, 83, 230, 245, 253, 331], 1000).tolist():
        size = int(random.integers(1, 256))
        packet = bytes([size, 0, 0, 0, 1, 1]) + number.to_bytes(3, "little") + random.bytes(size)
        checksum = mavlink.x25crc(packet + bytes([mavlink.mavlink_map[number].crc_extra])).crc
        bench.noise = [(b"\xfd" + packet + checksum.to_bytes(2, "little"), ("127.0.0.1", 0))]
        bench.run(0.01)
        assert all(note.words.isprintable() for note in bench.bridge.take_notes())
    assert all(np.isfinite(state.rigid_body()).all() and state.stamp < 2**31 * 10**9 for state in bench.states)


@both
def test_an_autopilot_that_reboots_is_set_up_again(kind):
    bench, _ = ready(Autopilot(kind))
    bench.is_down = False
    bench.run(1)
    assert "not heard" in bench.ask("takeoff")
    bench.autopilots, bench.is_down = [Autopilot(kind)], True
    bench.run(1.5)
    assert bench.ask("takeoff") == ""


def test_no_parameter_is_written_to_an_armed_vehicle():
    autopilot = Autopilot("px4", advised=False)
    autopilot.fly_by_hand()
    ready(autopilot, set_parameters=True)
    assert autopilot.count("PARAM_SET") == 0


@pytest.mark.parametrize("action", [0, 2])
def test_it_poses_as_a_ground_station_only_where_the_loss_of_the_real_one_has_no_failsafe(action):
    _, autopilot = ready(Autopilot("px4", NAV_DLL_ACT=action))
    kinds = {each.type for each in autopilot.heard if each.get_type() == "HEARTBEAT"}
    assert (mavlink.MAV_TYPE_GCS in kinds) == (action == 0)


def test_a_refusal_that_is_meant_for_a_ground_station_is_not_ours():
    bench, _ = ready(Autopilot("px4"))
    link = mavlink.MAVLink(None, 1, 1)
    bench.noise = [(link.command_ack_encode(ARMING, 4, 0, 0, 255, 190).pack(link), ("127.0.0.1", 0))]
    assert bench.ask("takeoff") == ""


def test_a_command_after_a_stall_does_not_call_px4_back_from_its_failsafe():
    bench, autopilot = flying("px4")
    sent, bench.time = autopilot.count("SET_ATTITUDE_TARGET"), bench.time + 0.4
    bench.bridge.command(bench.states[-1].stamp, FLYING)
    assert (autopilot.count("SET_ATTITUDE_TARGET"), bench.phase) == (sent, "LEAVING")


def test_too_few_states_block_the_take_off():
    autopilot = Autopilot("px4")
    send = autopilot._send_state
    autopilot._send_state = lambda: round(autopilot.time * 100) % 10 or send()
    assert "faster link, such as 921600 baud, and raise its MAV_n_RATE" in ready(autopilot)[0].ask("takeoff")


def test_a_link_that_works_only_towards_us_is_a_hindrance_all_the_time():
    bench, _ = ready(Autopilot("px4"))
    bench.is_up = False
    bench.run(1.1)
    for _ in range(10):
        bench.run(0.1)
        assert "Check the link" in bench.bridge.report().hindrance
