"""The files of a flight's output folder that the target node writes. A failing disk never stops the flight."""

from contextlib import suppress
from pathlib import Path

from hmpc_ros.arrays import Array
from hmpc_ros.errors import HmpcError
from hmpc_ros.files import unused_name
from hmpc_ros.logs.flights.scenery import OBSTACLE_SIZE
from hmpc_ros.logs.recording.recorder import Recorder
from hmpc_ros.logs.recording.state_log import FlightLogWriter
from hmpc_ros.nodes.drawing.surroundings import View
from hmpc_ros.residuals.model import Model


class Archive:
    """A restarted node takes the next free names, and so overwrites nothing."""

    def __init__(self, folder: Path, title: str, rotors: Array | None = None) -> None:
        self._folder, self._title = folder, title
        self._recorder = Recorder(unused_name(folder / "recording"))
        self._log_path = unused_name(folder / "states.log")
        self._log: FlightLogWriter | None = None
        self._error = ""
        try:
            self._log = FlightLogWriter(self._log_path)
            self._log.title(title)
            if rotors is not None:
                self._log.rotors(rotors)
        except (OSError, HmpcError) as error:
            self._give_up_log(error)
        self.write, self.flush = self._recorder.write, self._recorder.flush

    @property
    def error(self) -> str:
        return self._recorder.error or self._error

    def add_topic(self, name: str, kind: type, latched: bool) -> None:
        self._recorder.add_topic(name, f"{kind.__module__.partition('.')[0]}/{kind.__name__}", latched)

    def log(self, time: float, pose: Array, setpoint: Array, view: View) -> None:
        if self._log:
            try:
                self._log.target(setpoint)
                self._log.state(time, pose)
                self._log.scenery(time, view.gauges, view.obstacles[:, :OBSTACLE_SIZE], view.route)
            except OSError as error:
                self._give_up_log(error)

    def close(self, model: Model | None = None) -> None:
        """The picture shows the map of `model`."""
        self._recorder.close()
        if self._log:
            try:
                self._log.close()
                from hmpc_ros.views.flight_picture import save_flight_picture  # matplotlib takes a second to import

                picture = unused_name(self._folder / "flight.png")
                save_flight_picture(self._folder / "states.log", picture, self._title, model=model)
            except Exception as error:  # a node that crashed here would be started again, and fly the flight anew
                self._give_up_log(error)

    def _give_up_log(self, error: Exception) -> None:
        self._error = f"{self._log_path}: writing stopped ({error}). Free space or choose another folder."
        if self._log:
            with suppress(OSError):
                self._log.close()
        self._log = None
