"""`python -m hmpc_ros.nodes NAME --ros-args ...` runs one node."""

import sys

from hmpc_ros.nodes.entry import NAMES, run

if __name__ == "__main__":
    if sys.argv[1:2] == [] or sys.argv[1] not in NAMES:
        sys.exit(f"error: name a node first: {', '.join(NAMES)}.")
    sys.exit(run(sys.argv[1]))
