import re
import sys

from ros_rig import PATIENCE

from hmpc_ros import load_model


def test_the_demo_flies_beats_plain_mpc_and_saves_what_it_says(rig, tmp_path):
    short = ["duration:=6", "lockstep:=true", "rviz:=false", f"namespace:={rig.namespace}"]
    assert rig.spawn("demo", [sys.executable, "-m", "hmpc_ros.cli", *short]).wait(2 * PATIENCE) == 0, rig.output
    plain, learning = map(float, re.search(r"4 to 6 s +(\S+) cm +(\S+) cm", rig.output).groups())
    assert learning < plain / 5
    (folder,) = tmp_path.glob("runs/demo-*")
    assert f"Saved in runs/{folder.name}: flight.png, model.json, recording, states.log." in rig.output
    assert load_model(folder).network is not None
