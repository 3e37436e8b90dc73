"""The picture's colours. They are told apart on a dark ground, with the common kinds of colour blindness too."""

from hmpc_ros.nodes.drawing.canvas import Colour

VEHICLE = Colour(0.93, 0.94, 0.97)
FLOWN = Colour(0.35, 0.8, 1.0)
NOSE = Colour(0.95, 0.25, 0.25)
GHOST = Colour(0.72, 0.5, 1.0)
REFERENCE = Colour(0.1, 0.82, 0.55)
PLAN = Colour(1.0, 0.6, 0.6)  # as in config/hmpc.rviz
EFFORT = Colour(0.95, 0.89, 0.3)
LEARNED = Colour(1.0, 0.55, 0.1)
MAP = Colour(1.0, 0.68, 0.35)
JET = Colour(0.75, 0.85, 0.95, 0.4)
LOAD = Colour(0.85, 0.75, 0.6)
GUIDE = Colour(0.62, 0.65, 0.7)
SHADOW = Colour(0.16, 0.36, 0.32)  # the reference's, on the floor
OBSTACLE = Colour(0.7, 0.58, 0.45, 0.6)  # clear enough to show a vehicle behind it
MOVING_OBSTACLE = Colour(0.9, 0.35, 0.6, 0.85)
MARGIN = Colour(1.0, 0.92, 0.8, 0.25)
ROUTE = Colour(0.7, 0.95, 0.6)
CAUTION = Colour(1.0, 0.72, 0.0)
MODES = {
    "flying": VEHICLE,
    "waiting": GUIDE,
    "on the ground": GUIDE,
    "taking off": REFERENCE,
    "landing": FLOWN,
    "degraded": CAUTION,
}
ALARM = Colour(1.0, 0.3, 0.3)  # stopped, crashed, and no controller
