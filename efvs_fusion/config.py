"""The one definition of each parameter. Field names are public: ROS parameters, flags and API keywords."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic.fields import FieldInfo

from efvs_fusion.errors import InputError, validate_names
from efvs_fusion.launch_support import WILDCARD_NODE, ParameterSection, is_ros_parameter, read_parameter_file
from efvs_fusion.topics import NODE_NAMES

ModelT = TypeVar("ModelT", bound=BaseModel)
FUSION_NETWORK_NAMES = ("lite", "meeafusion", "transformer_ae")
NETWORK_NAMES = (*FUSION_NETWORK_NAMES, "matcher", "window", "detector")
RECONFIGURABLE: Any = {"live": True}  # Marks a parameter that may change while its node runs.
STREAM_SCHEMES = ("udp", "rtp", "rtsp")
BOUND_DESCRIPTIONS = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}


class StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class NetworkConfig(StrictModel):
    device: str = Field(
        default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$", description="auto, cpu, cuda or cuda:N"
    )
    threads: int = Field(
        default=0,
        ge=0,
        le=1024,
        description="CPU threads; 0 is all cores in a command, half in fusion, a quarter in other nodes",
    )
    accelerate: bool = Field(
        default=True, description="Use OpenVINO or CUDA graphs, instead of eager PyTorch"
    )


class TrainedNetworkConfig(NetworkConfig):
    weights: str = Field(
        default="", description="Directory written by `efvs train`; empty for the shipped weights"
    )


class MountConfig(StrictModel):
    thermal_orientation: Literal[
        "auto",
        "upright",
        "rotate_90",
        "rotate_180",
        "rotate_270",
        "mirror",
        "mirror_rotate_90",
        "mirror_rotate_180",
        "mirror_rotate_270",
    ] = Field(
        default="auto",
        description="The left-right mirror, then clockwise rotation, that makes the thermal image upright",
    )


class CalibrationConfig(MountConfig):
    rig: str = Field(default="", description="Rig file; empty to assume that both cameras face forward")
    self_calibrate: bool = Field(
        default=True,
        description="Estimate from motion the extrinsics, time offsets and gyro bias that the rig file omits",
    )
    save_to: str = Field(
        default="",
        description="Rig file that the save_rig service writes; empty for a new one in ~/.ros",
        json_schema_extra=RECONFIGURABLE,
    )
    publish_tf: bool = Field(
        default=False,
        description="Publish the camera as the IMU's child on /tf_static; needs translation_camera_imu",
    )


class RegistrationConfig(MountConfig, TrainedNetworkConfig):
    registration: Literal["matcher", "window", "aligned"] = Field(
        default="matcher",
        description="Method; window is the flight paper's and needs a rig; aligned is for registered input",
    )
    window_lambda: float = Field(
        default=1.0,
        gt=0,
        le=100,
        description="For window: the weight of the estimates relative to the rig's alignment",
        json_schema_extra=RECONFIGURABLE,
    )
    registration_hz: float = Field(
        default=5.0, gt=0, le=1000, description="Maximum rate of alignment updates"
    )


class FusionConfig(TrainedNetworkConfig):
    method: Literal["auto", "lite", "meeafusion", "transformer_ae"] = Field(
        default="auto",
        description="Fusion network; auto selects lite, which scores best in fog",
        json_schema_extra=RECONFIGURABLE,
    )
    theta: float = Field(
        default=0.5,
        ge=0,
        le=1,
        description="For transformer_ae: higher values give thermal more weight",
        json_schema_extra=RECONFIGURABLE,
    )
    vit: str = Field(
        default="google/vit-base-patch16-384",
        description="For transformer_ae: its ViT, by hub name or directory",
    )
    view: Literal["fused", "highlight", "detail", "visible", "thermal"] = Field(
        default="fused",
        description="The image to show while both cameras are live",
        json_schema_extra=RECONFIGURABLE,
    )
    palette: Literal["white_hot", "black_hot", "iron", "rainbow"] = Field(
        default="white_hot",
        description="Color map for thermal shown alone, and for the detail view",
        json_schema_extra=RECONFIGURABLE,
    )
    black_hot: bool = Field(
        default=False,
        description="The thermal camera outputs black-hot polarity",
        json_schema_extra=RECONFIGURABLE,
    )
    level: bool = Field(
        default=False,
        description="Roll the image so that the horizon stays level; needs a calibrated camera and IMU",
        json_schema_extra=RECONFIGURABLE,
    )
    plain: bool = Field(
        default=False,
        description="Apply only the network, as papers do; raw thermal counts still get the AGC",
        json_schema_extra=RECONFIGURABLE,
    )
    max_age_s: float = Field(
        default=0.17, gt=0, le=10, description="Maximum difference between the stamps of two fused frames"
    )
    temperature_scale: float = Field(
        default=0.0,
        description="Degrees Celsius per unit of a radiometric thermal image; 0 if it is uncalibrated",
        json_schema_extra=RECONFIGURABLE,
    )
    temperature_offset: float = Field(
        default=0.0,
        description="Degrees Celsius at a thermal value of 0, such as -273.15; needs temperature_scale",
        json_schema_extra=RECONFIGURABLE,
    )

    @model_validator(mode="after")
    def validate_temperature_scale(self) -> "FusionConfig":
        if self.temperature_offset and not self.temperature_scale:
            raise ValueError("temperature_offset needs a temperature_scale other than 0")
        return self


class DetectionConfig(NetworkConfig):
    model: str = Field(
        default="builtin",
        description=(
            "builtin, a trained detector's directory, a Hugging Face model, an .onnx file, or empty for none"
        ),
    )
    min_score: float = Field(
        default=0.5,
        ge=0,
        le=1,
        description="Minimum score of a reported detection",
        json_schema_extra=RECONFIGURABLE,
    )
    classes: str = Field(
        default="",
        description="Labels to report, separated by commas; empty for all",
        json_schema_extra=RECONFIGURABLE,
    )
    detection_hz: float = Field(default=6.0, gt=0, le=1000, description="Maximum rate of detector runs")
    ground_altitude_m: float | Literal[""] = Field(
        default="",
        description="Ground altitude in the datum of gps/fix, used without `altitude`; empty if unknown",
        json_schema_extra=RECONFIGURABLE,
    )

    def get_ground_altitude_m(self) -> float | None:
        """A ROS parameter cannot be None, so the unset value is the empty string."""
        return None if self.ground_altitude_m == "" else self.ground_altitude_m


class ViewerConfig(StrictModel):
    viewer_host: str = Field(
        default="127.0.0.1",
        min_length=1,
        description="Address that the viewer listens on; 0.0.0.0 admits anyone on the network",
    )
    viewer_port: int = Field(
        default=8470, ge=0, le=65535, description="The viewer's port; 0 for any free one"
    )


class StreamerConfig(StrictModel):
    stream_url: str = Field(
        default="",
        description="udp://HOST:PORT for RTP, or rtsp://HOST:PORT/PATH for a server; empty for no stream",
    )
    stream_bitrate_kbps: int = Field(
        default=4000, ge=100, le=100_000, description="Maximum bit rate of the stream"
    )

    @model_validator(mode="after")
    def validate_stream_url(self) -> "StreamerConfig":
        """The message omits the value, which may contain a password."""
        with suppress(ValueError):  # From an invalid port.
            url = urlsplit(self.stream_url)
            if not self.stream_url or (url.scheme in STREAM_SCHEMES and url.hostname and url.port != 0):
                return self
        raise ValueError("stream_url must be udp://HOST:PORT or rtsp://HOST:PORT/PATH")


class Config(StrictModel):
    """One section for each node."""

    calibration: CalibrationConfig = CalibrationConfig()
    registration: RegistrationConfig = RegistrationConfig()
    fusion: FusionConfig = FusionConfig()
    detection: DetectionConfig = DetectionConfig()
    viewer: ViewerConfig = ViewerConfig()
    streamer: StreamerConfig = StreamerConfig()

    @classmethod
    def load(cls, params_file: Path | None = None, **overrides: Any) -> "Config":
        """Apply a ROS parameter file, then each override to every stage that declares it."""
        return cls.from_sections(read_parameter_file(params_file), overrides)

    @classmethod
    def from_sections(cls, sections: list[ParameterSection], overrides: dict[str, Any]) -> "Config":
        values: dict[str, dict[str, Any]] = {stage: {} for stage in STAGE_CONFIGS}
        for node, parameters in [*sections, (WILDCARD_NODE, overrides)]:
            stages = list(STAGE_CONFIGS) if node == WILDCARD_NODE else [node]
            valid_names = [name for stage in stages for name in STAGE_CONFIGS[stage].model_fields]
            validate_names((name for name in parameters if not is_ros_parameter(str(name))), valid_names)
            for stage in stages:
                fields = STAGE_CONFIGS[stage].model_fields
                values[stage] |= {name: value for name, value in parameters.items() if name in fields}
        return cls(**{stage: validate_model(model, values[stage]) for stage, model in STAGE_CONFIGS.items()})


STAGE_CONFIGS: dict[str, Any] = {stage: field.annotation for stage, field in Config.model_fields.items()}
PARAMETER_FIELDS = {
    name: field for model in STAGE_CONFIGS.values() for name, field in model.model_fields.items()
}
# Without those of the viewer and the streamer, which exist only live.
STAGE_PARAMETER_NAMES = tuple(
    dict.fromkeys(name for node in NODE_NAMES for name in STAGE_CONFIGS[node].model_fields)
)


def list_choices(field: FieldInfo) -> tuple[str, ...]:
    """Return the values of a parameter that is an enumeration, and none for any other."""
    return get_args(field.annotation) if get_origin(field.annotation) is Literal else ()


def describe_constraints(field: FieldInfo) -> str:
    """Return a parameter's range or choices as text."""
    bounds = [
        f"{description} {getattr(constraint, operator)}"
        for constraint in field.metadata
        for operator, description in BOUND_DESCRIPTIONS.items()
        if hasattr(constraint, operator)
    ]
    return ", ".join([*bounds, *list_choices(field)])


def validate_model(model: type[ModelT], values: Any) -> ModelT:
    """Build a pydantic model, or raise an InputError that names the first invalid value."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        details = error.errors()[0]
        location = ".".join(map(str, details["loc"])).removesuffix(".float")  # The member of a union.
        reason = "unknown key" if details["type"] == "extra_forbidden" else details["msg"]
        actual = "" if isinstance(details["input"], dict) else f" (got {details['input']!r})"
        raise InputError(f"{location}: {reason.removeprefix('Value error, ')}{actual}".lstrip(": ")) from None
