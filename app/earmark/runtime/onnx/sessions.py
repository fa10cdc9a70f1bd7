"""Opening a graph in ONNX Runtime."""

import onnxruntime

from earmark.cores import usable_cores

FRAME_BYTES = 2 << 30  # the most memory that a graph may take for one frame
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"

# One pool of memory for all sessions. Each would otherwise keep the most that it ever used. It has
# room for the largest frame on every core, and for weights. A call that wants more fails.
onnxruntime.create_and_register_allocator(
    onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    ),
    onnxruntime.OrtArenaCfg({"max_mem": FRAME_BYTES * (usable_cores() + 4)}),
)


def open_session(
    model: bytes, device: str = "cpu", *, pooled: bool = True
) -> onnxruntime.InferenceSession:
    """Each call takes one core. Without the CUDA provider, a GPU's session is on the CPU."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.enable_mem_pattern = False  # it keeps a plan for every length it has seen
    options.enable_cpu_mem_arena = pooled
    options.log_severity_level = 4  # errors are raised, and need not be printed too
    options.add_session_config_entry("session.use_env_allocators", str(int(pooled)))
    options.add_session_config_entry("session.load_model_format", "ONNX")
    providers: list[object] = [CPU]
    if device != "cpu" and CUDA in onnxruntime.get_available_providers():
        providers.insert(0, (CUDA, {"device_id": device.partition(":")[2], "use_tf32": "0"}))
    session = onnxruntime.InferenceSession(model, options, providers=providers)
    session.disable_fallback()
    session._model_bytes = None  # a copy of the weights, kept only for a change of provider
    return session
