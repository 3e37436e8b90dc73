"""Whether a publisher runs on another computer. Only Fast DDS tells."""

from rclpy.node import Node

_FAST_DDS = bytes([0x01, 0x0F])  # its vendor id, with which its GUIDs begin. Two bytes for the host follow.


def is_remote(node: Node, topic: str, own: str) -> bool:
    """Whether `topic` is known to come from another host than `own`, which this node publishes."""
    return bool(_hosts(node, topic) - _hosts(node, own))


def _hosts(node: Node, topic: str) -> set[bytes]:
    guids = (bytes(peer.endpoint_gid) for peer in node.get_publishers_info_by_topic(node.resolve_topic_name(topic)))
    return {guid[2:4] for guid in guids if guid.startswith(_FAST_DDS)}
