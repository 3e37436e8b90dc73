"""The simulated vehicle's pose on TF, where ROS has `tf2_msgs`. The wheels do not."""

from collections.abc import Callable

from geometry_msgs.msg import Transform, TransformStamped

from hmpc_ros.arrays import Array
from hmpc_ros.nodes.base import FlightNode
from hmpc_ros.nodes.messages.states import BODY, WORLD, quaternion, vector
from hmpc_ros.nodes.messages.wire import NANOSECONDS


def pose_broadcaster(node: FlightNode) -> Callable[[int, Array], bool] | None:
    """What it returns says whether anybody listens."""
    try:
        from tf2_msgs.msg import TFMessage
    except ImportError:
        return None
    system, publisher = node.model.system, node.create_publisher(TFMessage, "/tf", 100)
    frame = f"{node.get_namespace()}/{BODY}".lstrip("/")  # all vehicles share one tree

    def broadcast(stamp: int, state: Array) -> bool:
        if not publisher.get_subscription_count():
            return False
        body = system.world_pose(state)
        message = TransformStamped(
            child_frame_id=frame, transform=Transform(translation=vector(body[:3]), rotation=quaternion(body[3:7]))
        )
        message.header.frame_id = WORLD
        message.header.stamp.sec, message.header.stamp.nanosec = divmod(stamp, NANOSECONDS)
        publisher.publish(TFMessage(transforms=[message]))
        return True

    return broadcast
