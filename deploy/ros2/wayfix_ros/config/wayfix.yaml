# Copy this file, and pass it as params_file. docs/ros2.md has every parameter.
/**:
  ros__parameters:
    # As in the agent's wayfix.toml.
    site: "lab"
    device: "robot1"
    mqtt:
      host: "127.0.0.1"
      port: 1883
