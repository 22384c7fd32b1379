"""The message types that each sensor may have, and the definitions of those outside ROS's core packages."""

IMAGE_TYPE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE_TYPE = "sensor_msgs/msg/CompressedImage"
FFMPEG_PACKET_TYPE = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
COMPRESSED_VIDEO_TYPE = "foxglove_msgs/msg/CompressedVideo"
IMU_TYPE = "sensor_msgs/msg/Imu"
PX4_IMU_TYPE = "px4_msgs/msg/SensorCombined"
PX4_ATTITUDE_TYPE = "px4_msgs/msg/VehicleAttitude"
GNSS_FIX_TYPE = "sensor_msgs/msg/NavSatFix"
RANGE_TYPE = "sensor_msgs/msg/Range"
CAMERA_INFO_TYPE = "sensor_msgs/msg/CameraInfo"

# Each image type's subtopic in image_transport. This and IMU_TYPES are in order of preference.
SUBTOPICS_BY_IMAGE_TYPE = {
    IMAGE_TYPE: "",
    COMPRESSED_IMAGE_TYPE: "/compressed",
    FFMPEG_PACKET_TYPE: "/ffmpeg",
    COMPRESSED_VIDEO_TYPE: "/foxglove",
}
IMAGE_TYPES = tuple(SUBTOPICS_BY_IMAGE_TYPE)
IMU_TYPES = (IMU_TYPE, PX4_IMU_TYPE, PX4_ATTITUDE_TYPE)

# Humble's bags contain no definitions. SensorCombined's last three bytes vary by version, and are omitted.
ROS2_DEFINITIONS = {
    FFMPEG_PACKET_TYPE: (
        "std_msgs/Header header, int32 width, int32 height, string encoding, uint64 pts, uint8 flags, "
        "bool is_bigendian, uint8[] data"
    ),
    COMPRESSED_VIDEO_TYPE: "builtin_interfaces/Time timestamp, string frame_id, uint8[] data, string format",
    PX4_IMU_TYPE: (
        "uint64 timestamp, float32[3] gyro_rad, uint32 gyro_integral_dt, "
        "int32 accelerometer_timestamp_relative, float32[3] accelerometer_m_s2, "
        "uint32 accelerometer_integral_dt, uint8 accelerometer_clipping"
    ),
    PX4_ATTITUDE_TYPE: (
        "uint64 timestamp, uint64 timestamp_sample, float32[4] q, float32[4] delta_q_reset, "
        "uint8 quat_reset_counter"
    ),
}
ROS1_DEFINITIONS = {COMPRESSED_VIDEO_TYPE: ROS2_DEFINITIONS[COMPRESSED_VIDEO_TYPE]}
