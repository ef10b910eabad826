"""A ROS 2 node for the wayfix agent. It shares no code with it, and runs on Python 3.10 and later."""
