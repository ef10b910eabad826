from setuptools import setup

setup(
    name="wayfix_ros",
    version="0.1.0",
    packages=["wayfix_ros"],
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/wayfix_ros"]),
        ("share/wayfix_ros", ["package.xml"]),
        ("share/wayfix_ros/config", ["config/wayfix.yaml"]),
        ("share/wayfix_ros/launch", ["launch/wayfix.launch.xml"]),
    ],
    entry_points={"console_scripts": ["localization = wayfix_ros.node:main"]},
)
