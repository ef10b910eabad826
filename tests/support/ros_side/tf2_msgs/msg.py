"""Stands in for `tf2_msgs`, which has no wheel. A `TFMessage` travels as its one `TransformStamped`."""

from geometry_msgs.msg import TransformStamped

TransformStamped.__import_type_support__()
TransformStamped.transforms = property(lambda self: [self])


class Alias(type(TransformStamped)):
    def __call__(cls, transforms=None):
        (only,) = transforms or [TransformStamped()]
        return only

    def __instancecheck__(cls, message):
        return isinstance(message, TransformStamped)


class TFMessage(metaclass=Alias):
    pass
