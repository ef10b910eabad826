<launch>
  <arg name="params_file" description="A copy of config/wayfix.yaml, with the robot's site and device"/>
  <arg name="namespace" default="/"/>
  <arg name="use_sim_time" default="false"/>
  <arg name="odom" default="odom" description="The odometry from which odom to base_link is made"/>
  <arg name="imu" default="imu/data"/>
  <arg name="mag" default="imu/mag"/>

  <node pkg="wayfix_ros" exec="localization" name="wayfix" namespace="$(var namespace)" output="screen">
    <param from="$(var params_file)"/>
    <param name="use_sim_time" value="$(var use_sim_time)"/>
    <remap from="odom" to="$(var odom)"/>
    <remap from="imu/data" to="$(var imu)"/>
    <remap from="imu/mag" to="$(var mag)"/>
    <!-- As under Nav2, a namespace has a tree of transforms of its own. -->
    <remap from="/tf" to="tf"/>
    <remap from="/tf_static" to="tf_static"/>
  </node>
</launch>
