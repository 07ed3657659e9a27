"""The two libraries that run a converted encoder on a CPU: ONNX Runtime, and OpenVINO for bf16.

Each function returns another, from a batch's inputs by name to all of the graph's outputs.
"""

import logging
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

Runtime = Callable[[Mapping[str, Any]], Sequence[Any]]


def in_float32(graph: bytes, threads: int) -> Runtime:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    names = [given.name for given in session.get_inputs()]
    return lambda inputs: list(session.run(None, {name: inputs[name] for name in names}))


def in_int8(graph: bytes, threads: int) -> Runtime:
    """Rounds the weights to 7 bits, with which no CPU's instructions overflow. The activations are
    rounded by each batch's range, so a text's result depends on the others in its batch."""
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory(prefix="gele-ray-") as scratch:
        file, before = Path(scratch, "int8.onnx"), logging.root.manager.disable
        logging.disable(logging.WARNING)  # it advises steps that this graph does not need
        try:
            model = onnx.load_from_string(graph)
            quantize_dynamic(model, file, ["MatMul"], per_channel=True, reduce_range=True)
        finally:
            logging.disable(before)
        return in_float32(file.read_bytes(), threads)


def in_bf16(graph: bytes, threads: int) -> Runtime:
    core = _openvino().Core()
    options = {
        "INFERENCE_PRECISION_HINT": "bf16",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,  # or every worker would take the first core
    }
    compiled = core.compile_model(core.read_model(graph), "CPU", options)
    names = [given.any_name for given in compiled.inputs]

    def run(inputs: Mapping[str, Any]) -> Sequence[Any]:
        request = compiled.create_infer_request()  # which threads cannot share
        return list(request.infer({name: inputs[name] for name in names}).values())

    return run


def _openvino() -> Any:
    """Imports it without its telemetry client, which would report the import to its maker."""
    client, modules = "openvino_telemetry", sys.modules
    before = modules.get(client)
    modules[client] = None  # type: ignore[assignment]
    try:
        import openvino
    finally:
        del modules[client]
        modules.update({client: before} if before else {})
    return openvino
