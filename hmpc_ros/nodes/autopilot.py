"""The other nodes' side of `plant:=mavlink`: the model awaits the autopilot's tuning, and orders go by the bridge."""

import time
from collections.abc import Callable
from functools import partial
from typing import get_args

from rclpy.task import Future
from std_msgs.msg import String
from std_srvs.srv import Trigger

from hmpc_ros.autopilot.phase import COME_DOWN, Order, Phase
from hmpc_ros.control.controller import Controller
from hmpc_ros.control.mission import Mission, Mode
from hmpc_ros.errors import HmpcError
from hmpc_ros.nodes.base import LATCHED, FlightNode
from hmpc_ros.nodes.messages.autopilot import STANDING_TOPIC, Standing, order_service
from hmpc_ros.nodes.replies import Reply, offer_slow_trigger
from hmpc_ros.settings.vehicle import first_model, tuned

STOP_CALLED, LAND_CALLED = "the stop service was called", "the land service was called"
_LANDED = "landed"  # the mission's reason after a touchdown
_PATIENCE = 25.0  # s for the bridge's reply, which is more than all its own time-outs
_EARLY = 3.0  # s for which a call waits for the autopilot to be found

Handler = Callable[[Reply], None]
Obey = Callable[[Callable[[], None]], str]  # carries out an order to the mission, and returns the new state


def await_tuning(
    node: FlightNode,
    on_standing: Callable[[Standing], None] = lambda _: None,
    meanwhile: Callable[[], None] = lambda: None,
) -> None:
    """Waits for the autopilot, and gives `node` the settings and the model that follow from its parameters."""
    latest = Standing()

    def take(message: String) -> None:
        nonlocal latest
        on_standing(latest := Standing.read(message))

    node.create_subscription(String, STANDING_TOPIC, take, LATCHED)
    node.spin_until(lambda: latest.tuning is not None, meanwhile)
    assert latest.tuning is not None
    node.settings = tuned(node.settings, latest.tuning)
    node.model = first_model(node.settings)


class AutopilotOrders:
    """The controller's four services. They answer from the start, and act once `attach` has been called."""

    def __init__(self, node: FlightNode) -> None:
        self._standing = Standing()
        self._clients = {order: node.create_client(Trigger, order_service(order)) for order in get_args(Order)}
        self._asked: list[tuple[float, Future, Reply]] = []  # of the bridge: when, its answer, and who gets that
        self._early: list[tuple[float, Handler, Reply]] = []  # calls that came before `attach`
        self._mission: Mission
        self._obey: Obey
        self._is_attached = False
        self._endings = 0  # calls of land and stop
        for name, order in (("takeoff", self._takeoff), ("arm", self._arm), ("land", self._land), ("stop", self._stop)):
            offer_slow_trigger(node, name, partial(self._take, order))
        await_tuning(node, self._follow, self._refuse_early)

    def attach(self, controller: Controller, obey: Obey) -> None:
        self._mission, self._obey, self._is_attached = controller.mission, obey, True
        controller.freedom.tell(self._is_engaged)  # `engaged` may come after the first state
        self._follow(self._standing)

    def update(self) -> None:
        """Call it often."""
        while self._early:
            self._take(*self._early.pop(0)[1:])
        for entry in list(self._asked):
            asked, answer, then = entry
            if answer.done() or time.monotonic() - asked > _PATIENCE:
                self._asked.remove(entry)
                response = answer.result() or Trigger.Response(message="The mavlink node did not answer. Call again.")
                then(response.success, response.message)

    @property
    def _is_engaged(self) -> bool:
        return self._standing.phase is Phase.ENGAGED

    def _follow(self, standing: Standing) -> None:
        """Keeps the mission ready for a handover in the air, and off on the ground. Neither moves the vehicle."""
        self._standing = standing
        if not self._is_attached or standing.landed is None or standing.phase is Phase.STARTING:
            return
        mission = self._mission
        mission.is_aloft = not (standing.landed or self._is_engaged)
        if standing.landed and not self._is_engaged and mission.armed and not mission.is_off:
            self._obey(partial(mission.stop, "the autopilot is on the ground"))
        elif mission.is_aloft and standing.phase is Phase.STANDING_BY and _may_stand_by(mission):
            self._obey(mission.arm)

    def _take(self, order: Handler, reply: Reply) -> None:
        if not self._is_attached:
            self._early.append((time.monotonic(), order, reply))
            return
        try:
            order(reply)
        except HmpcError as error:
            reply(False, str(error))

    def _refuse_early(self) -> None:
        while self._early and time.monotonic() - self._early[0][0] > _EARLY:
            self._early.pop(0)[2](False, self._standing.hindrance)

    def _takeoff(self, reply: Reply) -> None:
        endings = self._endings

        def climb(reply: Reply) -> None:
            if endings != self._endings:
                raise HmpcError("It was called off: the flight was ended.")
            self._mission.is_aloft = False
            reply(True, self._obey(self._mission.takeoff))

        if self._is_engaged and self._mission.in_flight and not self._standing.landed:
            raise HmpcError("The vehicle is in the air. Send it a target, or call land.")
        if self._is_engaged and not self._mission.is_off:
            return climb(reply)
        if self._standing.landed:
            self._mission.check_takeoff()
        return self._ask("takeoff", climb, reply)

    def _arm(self, reply: Reply) -> None:
        mission, standing = self._mission, self._standing
        is_down = mission.mode is Mode.CRASHED or (mission.is_off and mission.reason == _LANDED)
        if is_down and standing.phase is not Phase.STANDING_BY:  # the autopilot takes seconds to agree
            raise HmpcError(COME_DOWN)
        if mission.is_aloft or self._is_engaged:
            self._obey(mission.arm)  # the bridge takes over only for a controller that is flying
        self._ask("arm", lambda reply: reply(True, Mode.FLYING.value), reply)

    def _land(self, reply: Reply) -> None:
        mission, self._endings = self._mission, self._endings + 1
        if self._is_engaged:
            return reply(True, self._obey(partial(mission.land, LAND_CALLED)))
        stop = partial(mission.stop, mission.reason if mission.is_off else LAND_CALLED)
        return self._ask("land", lambda reply: reply(True, self._obey(stop)), reply)

    def _stop(self, reply: Reply) -> None:
        """The mission stops, whatever the autopilot says."""
        self._endings += 1
        state = self._obey(partial(_stop_for_good, self._mission))
        self._ask("land", lambda _: reply(True, state), lambda _, why: reply(True, f"{state}. {why}"))

    def _ask(self, order: Order, on_success: Handler, reply: Reply) -> None:
        def then(success: bool, message: str) -> None:
            return self._take(on_success, reply) if success else reply(False, message)

        if self._clients[order].service_is_ready():
            self._asked.append((time.monotonic(), self._clients[order].call_async(Trigger.Request()), then))
        else:
            then(False, "The mavlink node is not running. Call again once it is.")


def _stop_for_good(mission: Mission) -> None:
    """A crash keeps its own reason. The reason is stored, so this holds after a restart too."""
    mission.stop(STOP_CALLED)
    if not mission.reason.endswith(STOP_CALLED):
        mission.reason += f"; {STOP_CALLED}"


def _may_stand_by(mission: Mission) -> bool:
    """After `stop`, only `arm` or `takeoff` lets it fly again."""
    return not mission.reason.endswith(STOP_CALLED) if mission.is_off else not mission.armed
