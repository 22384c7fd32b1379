"""The life cycle that the nodes share."""

import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from enum import Enum
from functools import partial
from typing import Generic

from rclpy.clock import Clock, ClockType
from rclpy.context import Context
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn

from efvs_fusion.config import ModelT
from efvs_fusion.errors import InputError, format_error
from efvs_fusion.faults import Fault, FaultCode, Level
from efvs_fusion.ros.diagnostics import DIAGNOSTICS_PERIOD_S, DiagnosticsReporter, DiagnosticValues
from efvs_fusion.ros.exception_guard import ExceptionGuard
from efvs_fusion.ros.overload import BACKGROUND_INPUT_LIMIT, DropLimit, DropMonitor
from efvs_fusion.ros.parameters import ConfigParameters
from efvs_fusion.ros.publishers import PublisherSet
from efvs_fusion.ros.subscriptions import SubscriptionSet
from efvs_fusion.topics import DEFAULT_NAMESPACE
from efvs_fusion.utils.worker import Worker


class Phase(Enum):
    """The primary life-cycle states. A finalized node is UNCONFIGURED."""

    UNCONFIGURED = "unconfigured"
    INACTIVE = "inactive"
    ACTIVE = "active"


class StageNode(LifecycleNode, Generic[ModelT]):
    """A managed node for one stage. Subclasses implement `configure_stage`, and the other hooks as needed.

    Configuring loads the stage, opens its topics and starts its worker; cleanup undoes that. Only an active
    node processes frames. Reports on /diagnostics continue in every state.
    """

    # Beyond these fractions of dropped images or jobs, the node reports that it is overloaded.
    input_drop_limit = BACKGROUND_INPUT_LIMIT
    job_drop_limit: DropLimit | None = None
    always_autostarts = False  # True for a node that no lifecycle manager is expected to know.

    def __init__(
        self, name: str, config_type: type[ModelT], context: Context | None, low_priority: bool = True
    ) -> None:
        """`low_priority` applies to the thread that runs `submit_job`'s jobs."""
        super().__init__(
            name,
            context=context,
            namespace=DEFAULT_NAMESPACE,
            automatically_declare_parameters_from_overrides=True,
        )
        self._phase = Phase.UNCONFIGURED
        self._configure_fault: Fault | None = None
        self._low_priority = low_priority
        self._worker: Worker | None = None
        self._cleanup_stack = ExitStack()
        self._reset_drop_monitors()

        self._config_parameters = ConfigParameters(self, config_type, self._on_config_change)
        self._exception_guard = ExceptionGuard(self._is_closed)
        self.inputs = SubscriptionSet(self, self._exception_guard, self._is_active)
        self.outputs = PublisherSet(self)
        self._reporter = DiagnosticsReporter(self, self.inputs)
        # A steady clock, so that a stalled /clock does not stop the reports.
        self.create_timer(DIAGNOSTICS_PERIOD_S, self._on_timer, clock=Clock(clock_type=ClockType.STEADY_TIME))

    # Hooks for the subclasses.

    def configure_stage(self) -> None:
        """Create the stage from `config`, and open its topics."""
        raise NotImplementedError

    def apply_config(self, config: ModelT) -> None:
        """Apply a parameter change to the configured stage, or reject it by raising InputError."""

    def handle_timeouts(self) -> None:
        """React to inputs that have stopped. Called before each report of an active node."""

    def list_stage_faults(self) -> list[Fault]:
        return []

    def get_diagnostic_values(self) -> DiagnosticValues:
        return {}

    # Services to the subclasses.

    @property
    def config(self) -> ModelT:
        return self._config_parameters.config

    @property
    def is_dropping_frames(self) -> bool:
        """Whether the node has recently been too busy to take images, or to run most of its jobs."""
        return self._input_drops.dropped_fraction > 0 or bool(self._job_drops.list_faults())

    def get_time_ns(self) -> int:
        """Return the ROS time, which follows /clock if `use_sim_time` is set."""
        return self.get_clock().now().nanoseconds

    def submit_job(self, job: Callable[..., None], *args: object) -> None:
        """Run `job(*args)` on the stage's worker, whose latency and dropped jobs /diagnostics reports."""
        if self._worker:
            self._worker.submit(job, *args)

    def create_worker(self, name: str, low_priority: bool = True) -> Worker:
        """Return a worker whose exceptions become this node's faults, and which stops on cleanup."""
        worker = Worker(name, partial(self._exception_guard.record_exception, self.get_name()), low_priority)
        self._cleanup_stack.callback(worker.stop)
        return worker

    def call_on_cleanup(self, callback: Callable[[], object]) -> None:
        self._cleanup_stack.callback(callback)

    def create_stage_service(self, service_type: type, name: str, callback: Callable) -> None:
        """Create a service that exists until cleanup."""
        self._cleanup_stack.callback(self.destroy_service, self.create_service(service_type, name, callback))

    # The life cycle.

    def start(self) -> None:
        """Configure and activate, unless `autostart` is false. Raise InputError if configuring fails."""
        is_managed = self.has_parameter("autostart") and self.get_parameter("autostart").value is False
        if is_managed and not self.always_autostarts:
            return
        self.trigger_configure()
        if self._configure_fault:
            raise InputError(self._configure_fault.message)
        self.trigger_activate()

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        try:
            self._worker = self.create_worker(self.get_name(), self._low_priority)
            self.configure_stage()
        except Exception as error:  # rclpy would discard it without logging it.
            message = (
                format_error(error) if isinstance(error, InputError | OSError) else traceback.format_exc()
            )
            self.on_cleanup(state)
            self._configure_fault = Fault(Level.ERROR, FaultCode.CONFIGURE_FAILED, message)
            return TransitionCallbackReturn.FAILURE
        return self._enter_phase(Phase.INACTIVE)

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._enter_phase(Phase.ACTIVE)

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self._enter_phase(Phase.INACTIVE)

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        result = self._enter_phase(Phase.UNCONFIGURED)  # First, as a running job may fail from here on.
        self._cleanup_stack.close()
        self._worker = None
        self._reset_drop_monitors()
        self.inputs.close()
        self.outputs.close()
        # Fast DDS can hang if an image reader is replaced at once, so wait as ImageSubscription does.
        time.sleep(DIAGNOSTICS_PERIOD_S)
        return result

    def on_shutdown(self, state: LifecycleState) -> TransitionCallbackReturn:
        return self.on_cleanup(state)

    def destroy_node(self) -> None:
        self._cleanup_stack.close()
        # rclpy does not destroy the state machine, which keeps DDS alive and so leaks its shared memory.
        self._state_machine.destroy_when_not_in_use()
        super().destroy_node()

    def _enter_phase(self, phase: Phase) -> TransitionCallbackReturn:
        self._phase = phase
        self._configure_fault = None
        return TransitionCallbackReturn.SUCCESS

    def _is_active(self) -> bool:
        return self._phase is Phase.ACTIVE

    def _is_closed(self) -> bool:
        return self._phase is Phase.UNCONFIGURED or not self.context.ok()

    def _on_config_change(self, config: ModelT) -> None:
        if self._phase is not Phase.UNCONFIGURED:
            self.apply_config(config)

    def _reset_drop_monitors(self) -> None:
        self._input_drops = DropMonitor(self.input_drop_limit)
        self._job_drops = DropMonitor(self.job_drop_limit)

    def _update_drop_monitors(self) -> None:
        self._input_drops.add_totals(self.inputs.received_image_count, self.inputs.dropped_image_count)
        if self._worker:
            self._job_drops.add_totals(self._worker.completed_count, self._worker.dropped_count)

    def _on_timer(self) -> None:
        self.inputs.adapt_to_publishers()
        self._update_drop_monitors()
        exception_faults = self._exception_guard.list_faults()
        if self._is_active():
            self.handle_timeouts()
            faults = self.inputs.list_faults() + exception_faults + self.list_stage_faults()
            faults += self._input_drops.list_faults() or self._job_drops.list_faults()
            values = self.get_diagnostic_values()
        else:
            faults = [self._configure_fault] if self._configure_fault else []
            faults += [*exception_faults, Fault(Level.WARN, FaultCode.NOT_ACTIVE, self._phase.value)]
            values = {}
        self._reporter.publish_report(faults, values, self._worker)
