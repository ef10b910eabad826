"""The node: a robot's odometry and sensors go to the agent, and its fixes come back as `map` → `odom`."""

import math
import signal
import sys
import time
from collections import deque
from typing import Any

import rclpy
from builtin_interfaces.msg import Time
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import PoseWithCovarianceStamped, Quaternion, TransformStamped
from nav_msgs.msg import Odometry
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import Imu, MagneticField
from std_msgs.msg import Header, String
from tf2_msgs.msg import TFMessage

from wayfix_ros import diagnostics
from wayfix_ros.broker import Broker, Settings
from wayfix_ros.correction import Correction, Fix
from wayfix_ros.geometry import Mounts, Vector, planar
from wayfix_ros.history import Sample

UNKNOWN_VARIANCE = 1e6  # which a ROS filter takes for no information
RADIUS95_PER_SIGMA = 2.448
MIN_HINT_RADIUS_M, MAX_HINT_RADIUS_M = 1e-3, 1e4
NOT_MEASURED = -1  # as the first entry of a covariance
UT_PER_UNIT = {"t": 1e6, "ut": 1.0, "gauss": 100.0}
REPORT_PERIOD_S = 1.0
MAX_WAITING = 100
# Best effort matches every publisher, reliable or not.
SENSOR = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
# A pose makes older ones needless, so after a stall the node goes on from the newest few.
ODOMETRY = QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
STATIC = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class Localization(Node):
    def __init__(self) -> None:
        super().__init__("wayfix")
        site, device = self._parameter("site", ""), self._parameter("device", "")
        if not (site and device):
            raise ValueError("Set the parameters site and device, as in the agent's wayfix.toml")
        if (unit := self._parameter("field_unit", "T").lower()) not in UT_PER_UNIT:
            raise ValueError("field_unit must be T, uT or gauss")
        self._hardware_id, self._ut_per_unit = f"{site}/{device}", UT_PER_UNIT[unit]
        self._map_frame = self._parameter("global_frame_id", "map")
        self._ahead_s = self._parameter("transform_tolerance", 0.0)
        self._is_simulated = self.get_parameter("use_sim_time").value
        self._correction, self._mounts = Correction(), Mounts()
        self._odom_frame = self._body_frame = ""  # as odometry names them
        self._floor = self._logged = ""
        self._agent_problems: list[str] = []
        self._problems: dict[str, None] = {}  # of the inputs, since the last report

        self._transforms = self.create_publisher(TFMessage, "/tf", 100)
        self._poses = self.create_publisher(PoseWithCovarianceStamped, "amcl_pose", LATCHED)
        self._floors = self.create_publisher(String, "~/floor", LATCHED)
        self._diagnostics = self.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self.create_subscription(Odometry, "odom", self._on_odometry, ODOMETRY)
        self.create_subscription(Imu, "imu/data", self._on_imu, SENSOR)
        self.create_subscription(MagneticField, "imu/mag", self._on_field, SENSOR)
        self.create_subscription(PoseWithCovarianceStamped, "initialpose", self._on_initial_pose, 10)
        self.create_subscription(TFMessage, "/tf_static", self._on_static, STATIC)
        # On the real clock, so that a simulation that has no /clock is reported too.
        self.create_timer(REPORT_PERIOD_S, self._report, clock=Clock())

        # paho's thread only queues and wakes the executor, so all else runs on one thread.
        self._waiting: deque[tuple[str, bytes, float]] = deque(maxlen=MAX_WAITING)
        self._wake = self.create_guard_condition(self._on_agent)
        settings = {key: self._parameter(f"mqtt.{key}", value) for key, value in Settings()._asdict().items()}
        self.broker = Broker(Settings(**settings), site, device, self._queue)

    def _parameter(self, name: str, default: Any) -> Any:
        """YAML makes a number of a name such as 7, and a whole number of 1 s."""
        loose = ParameterDescriptor(read_only=True, dynamic_typing=True)
        value = self.declare_parameter(name, default, loose).value
        try:
            return type(default)(value)
        except (TypeError, ValueError):
            raise ValueError(f"{name} must be a number, not {value!r}") from None

    def _on_odometry(self, message: Odometry) -> None:
        if (pose := planar(message.pose.pose)) is None or not message.header.frame_id:
            self._problems["Odometry lacks a frame_id or a finite pose, and is dropped."] = None
            return
        self._odom_frame, self._body_frame = message.header.frame_id.lstrip("/"), message.child_frame_id
        sample = Sample(self._unix_time(message.header), _seconds(message.header.stamp), pose)
        self._correction.hear_odometry(sample)
        self.broker.send("odometry", t=sample.t, x=pose.x, y=pose.y, heading=pose.yaw)
        self._publish_transform(sample.ros_t)

    def _on_imu(self, message: Imu) -> None:
        if NOT_MEASURED in (
            message.angular_velocity_covariance[0],
            message.linear_acceleration_covariance[0],
        ):
            self._problems["The IMU gives no angular velocity or no acceleration, and is dropped."] = None
            return
        # The agent integrates turns over real time, however fast a simulation runs.
        rotation = self._in_body(message.angular_velocity, message.header, self._correction.odometry.pace)
        acceleration = self._in_body(message.linear_acceleration, message.header)
        if rotation and acceleration:
            axes = zip(("ax", "ay", "az", "gx", "gy", "gz"), acceleration + rotation, strict=True)
            self.broker.send("imu", t=self._unix_time(message.header), **dict(axes))

    def _on_field(self, message: MagneticField) -> None:
        if field := self._in_body(message.magnetic_field, message.header, self._ut_per_unit):
            self.broker.send(
                "magnetic", t=self._unix_time(message.header), mx=field[0], my=field[1], mz=field[2]
            )

    def _in_body(self, xyz: Any, header: Header, scale: float = 1.0) -> Vector | None:
        if not self._body_frame:
            self._problems["Sensors wait for odometry, whose child_frame_id names the body's frame."] = None
            return None
        frame = header.frame_id or self._body_frame
        turned = self._mounts.turned((scale * xyz.x, scale * xyz.y, scale * xyz.z), frame, self._body_frame)
        if turned is None:
            self._problems[f"{frame} is dropped, since tf_static does not tie it to {self._body_frame}."] = (
                None
            )
        return turned

    def _on_static(self, message: TFMessage) -> None:
        for stamped in message.transforms:
            self._mounts.hear(stamped)

    def _on_initial_pose(self, message: PoseWithCovarianceStamped) -> None:
        pose = planar(message.pose.pose)
        if pose is None or message.header.frame_id.lstrip("/") != self._map_frame:
            self.get_logger().warning(f"An initial pose is ignored: it must be a pose in {self._map_frame}.")
            return
        spread = {}
        if (variance := max(message.pose.covariance[0], message.pose.covariance[7])) > 0:
            radius = RADIUS95_PER_SIGMA * math.sqrt(variance)
            spread["radius"] = min(max(radius, MIN_HINT_RADIUS_M), MAX_HINT_RADIUS_M)
        self.broker.send("hint", x=pose.x, y=pose.y, heading=pose.yaw, **spread)
        self._correction.hint(pose)

    def _unix_time(self, header: Header) -> float:
        """The agent keeps real time, so a simulated message is dated when it arrives."""
        return time.time() if self._is_simulated else _seconds(header.stamp)

    def _queue(self, leaf: str, payload: bytes) -> None:
        self._waiting.append((leaf, payload, time.time()))
        self._wake.trigger()

    def _on_agent(self) -> None:
        while self._waiting:
            leaf, payload, arrived = self._waiting.popleft()
            if leaf == "status":
                self._agent_problems = diagnostics.agent_problems(payload)
            elif fix := Fix.parse(payload):
                self._on_fix(fix, arrived)
            else:
                self._problems["A malformed position came from the broker, and is dropped."] = None

    def _on_fix(self, fix: Fix, arrived: float) -> None:
        was_held = self._correction.why_held(arrived) is not None
        if fix.state == "tracking" and fix.floor != self._floor:
            self._floor = fix.floor
            self._floors.publish(String(data=fix.floor))
        if body := self._correction.hear_fix(fix, arrived):
            self._publish_transform(body.ros_t)
            self._publish_pose(body, fix)
        if was_held != (body is None):
            self._report()

    def _publish_transform(self, ros_t: float) -> None:
        """At each fix's time, and again at each odometry's, so that `map` is as recent as `odom` is."""
        if pose := self._correction.odom_in_map:
            stamped = TransformStamped(
                header=self._header(ros_t + self._ahead_s), child_frame_id=self._odom_frame
            )
            stamped.transform.translation.x, stamped.transform.translation.y = pose.x, pose.y
            stamped.transform.rotation = _quaternion(pose.yaw)
            self._transforms.publish(TFMessage(transforms=[stamped]))

    def _publish_pose(self, body: Sample, fix: Fix) -> None:
        assert fix.covariance
        message = PoseWithCovarianceStamped(header=self._header(body.ros_t))
        message.pose.pose.position.x, message.pose.pose.position.y = body.pose.x, body.pose.y
        message.pose.pose.orientation = _quaternion(body.pose.yaw)
        covariance = [0.0] * 36  # rows of x, y, z, roll, pitch, yaw
        covariance[::7] = [UNKNOWN_VARIANCE] * 6
        covariance[0:2], covariance[6:8] = fix.covariance[:2], fix.covariance[2:]
        if fix.heading_variance is not None:
            covariance[-1] = fix.heading_variance
        message.pose.covariance = covariance
        self._poses.publish(message)

    def _header(self, ros_t: float) -> Header:
        sec, nanosec = divmod(round(ros_t * 1e9), 1_000_000_000)
        return Header(stamp=Time(sec=sec, nanosec=nanosec), frame_id=self._map_frame)

    def _report(self) -> None:
        own = diagnostics.of_localization(self._correction, self.broker.problem, time.time())
        statuses = [own, diagnostics.of_sensors([*self._problems, *self._agent_problems])]
        self._problems.clear()
        for status in statuses:
            status.name = f"{self.get_fully_qualified_name().lstrip('/')}: {status.name}"
            status.hardware_id = self._hardware_id
        header = Header(stamp=self.get_clock().now().to_msg())
        self._diagnostics.publish(DiagnosticArray(header=header, status=statuses))
        if own.message != self._logged:
            self._logged = own.message
            if own.level == DiagnosticStatus.OK:  # ROS's logger needs a line of its own for each severity
                self.get_logger().info(own.message)
            else:
                self.get_logger().warning(own.message)


def _seconds(stamp: Time) -> float:
    return stamp.sec + stamp.nanosec / 1e9


def _quaternion(yaw: float) -> Quaternion:
    return Quaternion(z=math.sin(yaw / 2), w=math.cos(yaw / 2))


def main() -> None:
    # ROS's own handler would end the context under a callback that is publishing.
    signals = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: signals.append(number))
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    try:
        node = Localization()
    except ValueError as error:
        sys.exit(f"wayfix: {str(error).rstrip('.')}.")
    except OSError as error:
        sys.exit(f"wayfix: {error}. Check the files that the mqtt parameters name.")
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    while not signals:
        executor.spin_once()
    node.broker.close()
    rclpy.shutdown()


if __name__ == "__main__":
    main()
