"""Prints the TensorRT names that the back end uses and that the real bindings on the path lack."""

import ast
import functools
import sys
from pathlib import Path

import tensorrt_bindings as trt

# The class behind each variable or call that holds a TensorRT object.
CLASS_BY_VARIABLE = {
    "builder": "Builder",
    "graph": "INetworkDefinition",
    "parser": "OnnxParser",
    "config": "IBuilderConfig",
    "profile": "IOptimizationProfile",
    "tensor": "ITensor",
    "get_timing_cache()": "ITimingCache",
    "_runtime": "Runtime",
    "native": "ICudaEngine",
    "create_engine_inspector()": "EngineInspector",
    "_context": "IExecutionContext",
}


def find_used_names(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute):
            receiver = ast.unparse(node.value)
            if receiver.split(".")[0] == "trt":
                yield ast.unparse(node).removeprefix("trt.")
            elif receiver.split(".")[-1] in CLASS_BY_VARIABLE:
                yield f"{CLASS_BY_VARIABLE[receiver.split('.')[-1]]}.{node.attr}"
        elif isinstance(node, ast.ClassDef) and node.bases and (base := ast.unparse(node.bases[0])).startswith("trt."):
            required = {
                "trt.ILogger": ["log"],
                "trt.IProgressMonitor": ["phase_start", "step_complete", "phase_finish"],
            }
            assert set(required[base]) <= {getattr(item, "name", None) for item in node.body}
            yield from (f"{base.removeprefix('trt.')}.{method}" for method in required[base])


def is_defined(name):
    return functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), trt) is not None


sources = [text for file in Path(sys.argv[1]).glob("*.py") if "import tensorrt" in (text := file.read_text())]
names = {name for source in sources for name in find_used_names(source)}
assert len(names) > 40
print(trt.__version__, *sorted(name for name in names if not is_defined(name)))
