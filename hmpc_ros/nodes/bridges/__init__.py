"""What stands behind `state` and `command`: the simulator, or a link to a vehicle.

A bridge is a `FlightNode` that publishes the one and obeys the other. `python -m hmpc_ros.nodes NAME` runs the class
`NameNode` of the module `NAME` in this folder, beside a flight with `plant:=external`.
"""
