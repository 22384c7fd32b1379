"""Running the networks: device selection, compiled backends and ONNX export."""
