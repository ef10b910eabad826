"""The rest of a robot's ROS graph, driven by lines of JSON. It runs in the ROS environment.

Its argument is {"sends": {topic: type}, "hears": {topic: type}}. A line in is [topic, fields], and a line out
is [topic, fields, Unix time]. The first line out comes once every topic has been matched.
"""

import json
import sys
import threading
import time
from functools import partial
from importlib import import_module

import rclpy
from rclpy.qos import DurabilityPolicy, QoSProfile

LATCHED = ("tf_static", "amcl_pose", "floor")


def message_type(name):
    package, kind = name.split("/")
    return getattr(import_module(f"{package}.msg"), kind)


def quality(topic):
    durability = DurabilityPolicy.TRANSIENT_LOCAL if topic.endswith(LATCHED) else DurabilityPolicy.VOLATILE
    return QoSProfile(depth=1000, durability=durability)


def filled(message, fields):
    for name, value in fields.items():
        setattr(message, name, filled(getattr(message, name), value) if isinstance(value, dict) else value)
    return message


def say(topic, message):
    arrived = time.time()
    print(json.dumps([topic, message, arrived], default=plain), flush=True)


def plain(value):
    if hasattr(value, "get_fields_and_field_types"):
        return {name: getattr(value, name) for name in value.get_fields_and_field_types()}
    return value[0] if isinstance(value, bytes) else value.tolist()


def main(sends, hears):
    rclpy.init()
    node = rclpy.create_node("peer")
    publishers = {
        topic: node.create_publisher(message_type(kind), topic, quality(topic))
        for topic, kind in sends.items()
    }
    for topic, kind in hears.items():
        node.create_subscription(message_type(kind), topic, partial(say, topic), quality(topic))
    while not all(
        [*(p.get_subscription_count() for p in publishers.values()), *map(node.count_publishers, hears)]
    ):
        time.sleep(0.02)
    say("matched", None)
    threading.Thread(target=rclpy.spin, args=(node,), daemon=True).start()
    for line in sys.stdin:
        topic, fields = json.loads(line)
        publishers[topic].publish(filled(publishers[topic].msg_type(), fields))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
