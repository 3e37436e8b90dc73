"""A system of your own. From the repository's root:  hmpc fly system:=examples.car:Car "goal:=[4, 3, 0]" """

import casadi as ca

import hmpc_ros


class Car(hmpc_ros.System):
    """A bicycle model, whose front wheel follows the wanted angle within a tenth of a second."""

    coordinates = ("x", "y", "heading")
    velocities = ("speed", "steering")
    controls = ("force", "wanted_steering")
    angles = ("heading",)

    class Constants(hmpc_ros.Constants):
        mass: float = 2.0  # kg
        wheelbase: float = 0.3  # m
        friction: float = 0.5  # N s/m

    def kinematics(self, state):
        heading, speed, steering = state[2], state[3], state[4]
        turn_rate = speed * ca.tan(steering) / self.constants.wheelbase
        return ca.vertcat(speed * ca.cos(heading), speed * ca.sin(heading), turn_rate)

    def acceleration(self, state, control):
        pull = (control[0] - self.constants.friction * state[3]) / self.constants.mass
        return ca.vertcat(pull, (control[1] - state[4]) / 0.1)

    def control_limits(self):
        return [-8.0, -0.6], [8.0, 0.6]  # N, rad

    def errors(self, state, control, acceleration, goal, cost):
        # At rest, the cost has no slope toward a goal that is exactly abeam. A slight shear gives it one.
        shear = ca.vertcat(0.03 * (state[1] - goal.position[1]), 0, 0)
        return super().errors(state, control, acceleration, goal._replace(position=goal.position - shear), cost)


if __name__ == "__main__":
    flight = hmpc_ros.fly(hmpc_ros.make_settings(system=Car.name, goal=[4, 3, 0], mismatch="slight", duration=8))
    print(f"The car stopped {100 * flight.errors[-1]:.1f} cm from its goal.")
