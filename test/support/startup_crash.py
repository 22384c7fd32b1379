"""Makes the composed pipeline's process die as its interpreter starts."""

import os

SITECUSTOMIZE = """
import os, resource, signal, sys
if any(argument.endswith("pipeline") for argument in sys.orig_argv[1:4]):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    {statement}
"""


def make_crash_environment(directory, statement):
    """Return the environment variables with which that process executes `statement`."""
    (directory / "sitecustomize.py").write_text(SITECUSTOMIZE.format(statement=statement))
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(directory), os.environ.get("PYTHONPATH")]))}
