# Every parameter at its default, from `efvs parameters`. Pass a copy as params_file.

/**/calibration:
  ros__parameters:
    # The left-right mirror, then clockwise rotation, that makes the thermal image upright (auto, upright, rotate_90, rotate_180, rotate_270, mirror, mirror_rotate_90, mirror_rotate_180, mirror_rotate_270)
    thermal_orientation: "auto"
    # Rig file; empty to assume that both cameras face forward
    rig: ""
    # Estimate from motion the extrinsics, time offsets and gyro bias that the rig file omits
    self_calibrate: true
    # Rig file that the save_rig service writes; empty for a new one in ~/.ros
    save_to: ""
    # Publish the camera as the IMU's child on /tf_static; needs translation_camera_imu
    publish_tf: false

/**/registration:
  ros__parameters:
    # auto, cpu, cuda or cuda:N
    device: "auto"
    # CPU threads; 0 is all cores in a command, half in fusion, a quarter in other nodes (at least 0, at most 1024)
    threads: 0
    # Use OpenVINO or CUDA graphs, instead of eager PyTorch
    accelerate: true
    # Directory written by `efvs train`; empty for the shipped weights
    weights: ""
    # The left-right mirror, then clockwise rotation, that makes the thermal image upright (auto, upright, rotate_90, rotate_180, rotate_270, mirror, mirror_rotate_90, mirror_rotate_180, mirror_rotate_270)
    thermal_orientation: "auto"
    # Method; window is the flight paper's and needs a rig; aligned is for registered input (matcher, window, aligned)
    registration: "matcher"
    # For window: the weight of the estimates relative to the rig's alignment (above 0, at most 100)
    window_lambda: 1.0
    # Maximum rate of alignment updates (above 0, at most 1000)
    registration_hz: 5.0

/**/fusion:
  ros__parameters:
    # auto, cpu, cuda or cuda:N
    device: "auto"
    # CPU threads; 0 is all cores in a command, half in fusion, a quarter in other nodes (at least 0, at most 1024)
    threads: 0
    # Use OpenVINO or CUDA graphs, instead of eager PyTorch
    accelerate: true
    # Directory written by `efvs train`; empty for the shipped weights
    weights: ""
    # Fusion network; auto selects lite, which scores best in fog (auto, lite, meeafusion, transformer_ae)
    method: "auto"
    # For transformer_ae: higher values give thermal more weight (at least 0, at most 1)
    theta: 0.5
    # For transformer_ae: its ViT, by hub name or directory
    vit: "google/vit-base-patch16-384"
    # The image to show while both cameras are live (fused, highlight, detail, visible, thermal)
    view: "fused"
    # Color map for thermal shown alone, and for the detail view (white_hot, black_hot, iron, rainbow)
    palette: "white_hot"
    # The thermal camera outputs black-hot polarity
    black_hot: false
    # Roll the image so that the horizon stays level; needs a calibrated camera and IMU
    level: false
    # Apply only the network, as papers do; raw thermal counts still get the AGC
    plain: false
    # Maximum difference between the stamps of two fused frames (above 0, at most 10)
    max_age_s: 0.17
    # Degrees Celsius per unit of a radiometric thermal image; 0 if it is uncalibrated
    temperature_scale: 0.0
    # Degrees Celsius at a thermal value of 0, such as -273.15; needs temperature_scale
    temperature_offset: 0.0

/**/detection:
  ros__parameters:
    # auto, cpu, cuda or cuda:N
    device: "auto"
    # CPU threads; 0 is all cores in a command, half in fusion, a quarter in other nodes (at least 0, at most 1024)
    threads: 0
    # Use OpenVINO or CUDA graphs, instead of eager PyTorch
    accelerate: true
    # builtin, a trained detector's directory, a Hugging Face model, an .onnx file, or empty for none
    model: "builtin"
    # Minimum score of a reported detection (at least 0, at most 1)
    min_score: 0.5
    # Labels to report, separated by commas; empty for all
    classes: ""
    # Maximum rate of detector runs (above 0, at most 1000)
    detection_hz: 6.0
    # Ground altitude in the datum of gps/fix, used without `altitude`; empty if unknown
    ground_altitude_m: ""

/**/viewer:
  ros__parameters:
    # Address that the viewer listens on; 0.0.0.0 admits anyone on the network
    viewer_host: "127.0.0.1"
    # The viewer's port; 0 for any free one (at least 0, at most 65535)
    viewer_port: 8470

/**/streamer:
  ros__parameters:
    # udp://HOST:PORT for RTP, or rtsp://HOST:PORT/PATH for a server; empty for no stream
    stream_url: ""
    # Maximum bit rate of the stream (at least 100, at most 100000)
    stream_bitrate_kbps: 4000
