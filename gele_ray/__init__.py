"""Which part of a text classifier matters, and is the difference real?"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from gele_ray.common.errors import InputError, SweepError

if TYPE_CHECKING:
    from gele_ray.api.estimator import TextClassifier
    from gele_ray.api.results import Results, read_results
    from gele_ray.api.studies import compare, run_study
    from gele_ray.api.training_run import training_run
    from gele_ray.export.predictor import load_model
    from gele_ray.results.significance import significance
    from gele_ray.study.designs import grid, leave_one_out
    from gele_ray.study.row import Row
    from gele_ray.study.study import Search, Study

# ONNX Runtime would send usage data to its maker. It reads this once, when it is imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "Results",
    "Row",
    "Search",
    "Study",
    "SweepError",
    "TextClassifier",
    "compare",
    "grid",
    "leave_one_out",
    "load_model",
    "read_results",
    "run_study",
    "significance",
    "training_run",
]
_NAMES_IN = {
    "export.predictor": ("load_model",),
    "results.significance": ("significance",),
    "study.designs": ("grid", "leave_one_out"),
    "study.row": ("Row",),
    "study.study": ("Search", "Study"),
    "api.studies": ("compare", "run_study"),
    "api.estimator": ("TextClassifier",),
    "api.training_run": ("training_run",),
    "api.results": ("Results", "read_results"),
}


def __getattr__(name: str) -> Any:
    """Imports a public name's module on first use, so that `gele-ray --help` is instant."""
    for module, names in _NAMES_IN.items():
        if name in names:
            return getattr(import_module(f"gele_ray.{module}"), name)
    raise AttributeError(f"module 'gele_ray' has no attribute {name!r}")
