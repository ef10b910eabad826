"""ROS 2 messages as the JSON that `mqtt_client` makes of them: every field of the definition, by name."""

from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_typestore

DEFINITIONS = get_typestore(Stores.ROS2_HUMBLE).fielddefs


def ros_json(ros_type, t, **fields):
    """Fields that are left out are zero."""
    return _filled(ros_type, fields | {"header": {"stamp": {"sec": int(t), "nanosec": int(t % 1 * 1e9)}}})


def _filled(ros_type, given):
    definition = dict(DEFINITIONS[ros_type][1])
    assert given.keys() <= definition.keys()
    message = {}
    for name, (node, detail) in definition.items():
        if node == Nodetype.NAME:
            message[name] = _filled(detail, given.get(name, {}))
        elif node == Nodetype.ARRAY:
            message[name] = given.get(name, [0.0] * detail[1])
        else:
            message[name] = given.get(name, "" if detail[0] == "string" else 0)
    return message
