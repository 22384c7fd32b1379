"""A stage's typed config as its node's ROS parameters."""

import logging
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from typing import Generic

from pydantic.fields import FieldInfo
from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.node import Node
from rclpy.parameter import Parameter

from efvs_fusion.config import PARAMETER_FIELDS, RECONFIGURABLE, ModelT, describe_constraints, validate_model
from efvs_fusion.errors import InputError, validate_names
from efvs_fusion.launch_support import is_ros_parameter

log = logging.getLogger(__name__)

TYPO_SIMILARITY_CUTOFF = 0.75


class ConfigParameters(Generic[ModelT]):
    """Declares a parameter for each field of `config_type`, and keeps `config` equal to their values.

    `apply_config` receives each valid change before it takes effect, and rejects it by raising InputError.
    """

    def __init__(self, node: Node, config_type: type[ModelT], apply_config: Callable[[ModelT], None]) -> None:
        self._node = node
        self._config_type = config_type
        self._apply_config = apply_config

        overrides = {name: parameter.value for name, parameter in node.get_parameters_by_prefix("").items()}
        _validate_override_names(overrides)
        fields = config_type.model_fields
        self.config = validate_model(
            config_type, {name: overrides[name] for name in fields if name in overrides}
        )

        for name, field in fields.items():
            if name in overrides:  # rclpy has declared it already, without a descriptor.
                node.undeclare_parameter(name)
            value = getattr(self.config, name)
            node.declare_parameter(name, value, _make_descriptor(field), ignore_override=True)
        node.add_on_set_parameters_callback(self._on_set_parameters)

    def _on_set_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        fields = self._config_type.model_fields
        changes = {parameter.name: parameter.value for parameter in parameters if parameter.name in fields}
        if not changes:
            return SetParametersResult(successful=True)
        current_values = {name: self._node.get_parameter(name).value for name in fields}
        try:
            config = validate_model(self._config_type, current_values | changes)
            self._apply_config(config)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        self.config = config
        return SetParametersResult(successful=True)


def _validate_override_names(names: Iterable[str]) -> None:
    """Reject a likely typo, but only log other unknown names: a launch file may set them for every node."""
    for name in names:
        if name in PARAMETER_FIELDS or is_ros_parameter(name):
            continue
        if get_close_matches(name, PARAMETER_FIELDS, cutoff=TYPO_SIMILARITY_CUTOFF):
            validate_names([name], list(PARAMETER_FIELDS))
        log.warning("ignoring the unknown parameter '%s'", name)


def _make_descriptor(field: FieldInfo) -> ParameterDescriptor:
    return ParameterDescriptor(
        description=field.description,
        additional_constraints=describe_constraints(field),
        read_only=field.json_schema_extra != RECONFIGURABLE,
        dynamic_typing=True,  # Accepts the integer 4 for a float parameter.
    )
