"""An ONNX detector file, which OpenVINO runs on the CPU."""

from pathlib import Path

import numpy as np

from efvs_fusion.errors import InputError
from efvs_fusion.geometry.homography import Size
from efvs_fusion.inference.openvino_engine import FLOAT32_PROPERTIES, get_openvino_core, make_cpu_properties


class OnnxModel:
    def __init__(self, path: Path, thread_count: int) -> None:
        if not path.is_file():
            raise InputError("no such file")
        self._core = get_openvino_core()
        try:
            self._model = self._core.read_model(path)
        except RuntimeError:
            raise InputError(
                "not an ONNX model, or it has operators that OpenVINO does not support"
            ) from None
        self._thread_count = thread_count
        self.input_names = [port.get_any_name() for port in self._model.inputs]
        self.metadata: dict[str, str] = {}  # The `metadata_props` that the exporter wrote.
        if self._model.has_rt_info(["framework"]):
            properties = self._model.get_rt_info(["framework"]).astype(dict)
            self.metadata = {key: value.astype(str) for key, value in properties.items()}

    def compile_for_image(self, default_shape: list[int]) -> np.ndarray:
        """Compile for one image, and return the output for a gray one. `default_shape` fills dynamic axes."""
        # A model that decodes its own boxes would displace them by several pixels in bfloat16.
        properties = FLOAT32_PROPERTIES | make_cpu_properties(self._thread_count)
        try:
            shape = [
                dimension.get_length() if dimension.is_static else default
                for dimension, default in zip(self._model.input(0).partial_shape, default_shape, strict=True)
            ]
            if shape[:2] not in ([1, 3], [1, 1]):
                raise ValueError
            self._model.reshape(dict.fromkeys(self.input_names, shape))
            self._request = self._core.compile_model(self._model, "CPU", properties).create_infer_request()
        except (RuntimeError, ValueError, TypeError):
            raise InputError(
                "the model's input must be one image of shape (1, 3, height, width); export it with batch 1"
            ) from None
        self.input_channel_count, self.input_size = shape[1], (shape[3], shape[2])
        return self.run_inference(*[np.full(shape, 0.5, np.float32) for _ in self.input_names])

    def compute_fitted_size(self, image_size: Size) -> np.ndarray:
        """Return the largest width and height that fit the input and have the image's aspect ratio."""
        scale = min(np.divide(self.input_size, image_size))
        return np.multiply(image_size, scale).round().clip(min=1).astype(int)

    def run_inference(self, *inputs: np.ndarray) -> np.ndarray:
        """Return the first output, as float32."""
        return self._request.infer(list(inputs))[0].astype(np.float32)
