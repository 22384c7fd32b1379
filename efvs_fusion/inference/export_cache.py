"""Each network's ONNX export, made once and kept in the user's cache directory."""

import gzip
import hashlib
import logging
import os
import subprocess
import sys
import zlib
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from platformdirs import user_cache_path

from efvs_fusion.errors import INPUT_ERROR_EXIT_CODE, InputError
from efvs_fusion.models.network_id import NetworkId, find_weight_file
from efvs_fusion.utils.files import write_atomically

log = logging.getLogger(__name__)

PACKAGE_DIRECTORY = Path(__file__).parents[1]
EXPORTER_MODULE = "efvs_fusion.inference.exporter"
SOURCE_PATTERNS = ("models/*.py", "inference/exporter.py", "inference/onnx_conversion.py")
MAX_ENTRY_COUNT = 32


def load_exported_network(network: NetworkId, in_subprocess: bool) -> bytes:
    """Return the network as an ONNX model for any image size, and export it if the cache lacks it."""
    path = user_cache_path("efvs_fusion") / f"{network.name}-{_compute_key(network)}.onnx.gz"
    with suppress(OSError, EOFError, zlib.error):  # A missing or corrupt entry is replaced.
        if onnx_model := gzip.decompress(path.read_bytes()):
            return onnx_model

    log.info("exporting %s to %s, which takes a few seconds once", network.name, path.parent)
    if in_subprocess:
        onnx_model = _run_exporter(network)
    else:
        from efvs_fusion.inference.exporter import export_network

        onnx_model = export_network(network)
    try:
        _store_entry(path, onnx_model)
    except (OSError, InputError) as error:
        log.warning("cannot cache %s, so each start is slow; set XDG_CACHE_HOME: %s", network.name, error)
    return onnx_model


def _compute_key(network: NetworkId) -> str:
    """Return a digest of everything that determines the export."""
    digest = hashlib.sha256(find_weight_file(network.name, network.weights).read_bytes())
    for pattern in SOURCE_PATTERNS:
        for path in sorted(PACKAGE_DIRECTORY.glob(pattern)):
            digest.update(path.read_bytes())
    digest.update(version("torch").encode())
    if network.name == "transformer_ae":
        local_files = sorted(Path(network.vit).expanduser().glob("*"))
        digest.update(repr([network.vit, *(path.stat().st_ctime_ns for path in local_files)]).encode())
    return digest.hexdigest()[:32]


def _run_exporter(network: NetworkId) -> bytes:
    # The module search path is passed on, because the package need not be installed in site-packages.
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-m", EXPORTER_MODULE, *network]
    result = subprocess.run(command, capture_output=True, env=environment, check=False)
    if result.returncode == 0:
        return result.stdout
    message = result.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    raise InputError(message) if result.returncode == INPUT_ERROR_EXIT_CODE else RuntimeError(message)


def _store_entry(path: Path, onnx_model: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, gzip.compress(onnx_model, compresslevel=0))  # For its checksum.
    entries = sorted(path.parent.glob("*.onnx.gz"), key=lambda entry: entry.stat().st_mtime)
    for entry in entries[:-MAX_ENTRY_COUNT]:
        entry.unlink(missing_ok=True)
