"""How a node's process sets up Fast DDS. A profile or transports of the user's own are left as they are."""

import os
import random
import socket
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from xml.sax.saxutils import quoteattr

_PROFILE, _PROFILE_VARIABLE = Path(__file__).with_name("fastdds.xml"), "FASTRTPS_DEFAULT_PROFILES_FILE"
_LATER_PROFILE_VARIABLE = "FASTDDS_DEFAULT_PROFILES_FILE"  # of Fast DDS 3
_TRANSPORTS_VARIABLE, _RANGE_VARIABLE = "FASTDDS_BUILTIN_TRANSPORTS", "ROS_AUTOMATIC_DISCOVERY_RANGE"
# What rmw_fastrtps makes of the range LOCALHOST, but for shared memory. The empty locator turns multicast off.
_LOCAL_PARTS = {
    "<participant ": """<transport_descriptors><transport_descriptor>
        <transport_id>udp</transport_id><type>UDPv4</type><maxInitialPeersRange>32</maxInitialPeersRange>
        <receiveBufferSize>4194304</receiveBufferSize>
      </transport_descriptor></transport_descriptors>""",
    "<builtin>": """<userTransports><transport_id>udp</transport_id></userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>""",
    "<discovery_config>": """<metatrafficUnicastLocatorList><locator/></metatrafficUnicastLocatorList>
      <initialPeersList>{peers}</initialPeersList>""",
}
_OWN_SOCKET = """<data_reader profile_name={name}><unicastLocatorList>
    <locator><udpv4><port>{port}</port></udpv4></locator>
  </unicastLocatorList></data_reader>"""
_FIRST_PORT, _DOMAIN_PORTS, _SPARE_PORTS = 7400, 250, 50  # a domain's last are those of its 96th participant and later
RECEIVERS = "dds.udp."  # begins the name of each socket's thread, and its port ends it
_reserved: list[socket.socket] = []


def configure(is_in_the_loop: bool, own_socket: Sequence[str] = ()) -> ExitStack:
    """Call it before ROS starts, and close the result once the node is there.

    When a program joins, Fast DDS checks its shared-memory port, and may sleep for 0.33 s while it blocks every
    publish. So a node that is between the vehicle's state and its command uses UDP alone.

    A node's topics share one socket and one thread. A subscription to one of the full names in `own_socket` gets its
    own, where no flood of the others can hold it up. Call `release_port` just before making it.
    """
    files = ExitStack()
    if {_LATER_PROFILE_VARIABLE, _PROFILE_VARIABLE} & os.environ.keys():
        return files
    os.environ[_PROFILE_VARIABLE] = str(_PROFILE)
    if not is_in_the_loop or _TRANSPORTS_VARIABLE in os.environ:
        return files
    os.environ[_TRANSPORTS_VARIABLE] = "UDPv4"
    if not _will_read_the_profile():
        return files
    with suppress(OSError, UnicodeError):
        # That range adds shared memory whatever is asked for, so the profile takes over its job.
        is_local = os.environ.get(_RANGE_VARIABLE) == "LOCALHOST"
        profile = _local_profile() if is_local else _PROFILE.read_text()
        if own_socket and (port := _reserve_port()):
            readers = "".join(_OWN_SOCKET.format(name=quoteattr(name), port=port) for name in dict.fromkeys(own_socket))
            profile = profile.replace("</profiles>", f"{readers}</profiles>")
        path = Path(files.enter_context(tempfile.TemporaryDirectory()), _PROFILE.name)
        path.write_text(profile)
        os.environ[_PROFILE_VARIABLE] = os.environ[_LATER_PROFILE_VARIABLE] = str(path)
        if is_local:
            os.environ[_RANGE_VARIABLE] = "SYSTEM_DEFAULT"
    return files


def release_port() -> str | None:
    """Returns the name of the thread that will listen on it."""
    if not _reserved:
        return None
    with _reserved.pop() as holder:
        return f"{RECEIVERS}{holder.getsockname()[1]}"


def _reserve_port() -> int | None:
    """One of the domain's own, which a firewall that lets DDS through has open. Fast DDS would not try another."""
    domain = os.environ.get("ROS_DOMAIN_ID", "").strip()
    end = _FIRST_PORT + _DOMAIN_PORTS * (1 + (int(domain) if domain.isdecimal() else 0))
    ports, holder = list(range(end - _SPARE_PORTS, end)), socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    for port in random.sample(ports, len(ports)):  # so that another node is unlikely to try it as it is released
        with suppress(OSError, OverflowError):
            holder.bind(("", port))
            _reserved.append(holder)
            return port
    holder.close()
    return None


def _will_read_the_profile() -> bool:
    """If not, the node would look for peers on the whole network."""
    from rclpy.utilities import get_rmw_implementation_identifier

    is_overruled = os.environ.get("ROS_LOCALHOST_ONLY") == "1" or Path("DEFAULT_FASTRTPS_PROFILES.xml").exists()
    return not is_overruled and get_rmw_implementation_identifier() == "rmw_fastrtps_cpp"


def _local_profile() -> str:
    """The hosts are resolved here, since Fast DDS would drop the whole profile for one that it cannot resolve."""
    hosts = [*filter(None, os.environ.get("ROS_STATIC_PEERS", "").split(";")), "127.0.0.1"]
    addresses = map(socket.gethostbyname, hosts)
    peers = "".join(f"<locator><udpv4><address>{address}</address></udpv4></locator>" for address in addresses)
    profile = _PROFILE.read_text()
    for tag, part in _LOCAL_PARTS.items():
        profile = profile.replace(tag, part.format(peers=peers) + tag)
    return profile
