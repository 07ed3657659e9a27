"""Which part of a text classifier matters, and is the difference real?"""

from typing import TYPE_CHECKING

from gele_ray.lazy import exports

if TYPE_CHECKING:
    from gele_ray.designs import grid, leave_one_out
    from gele_ray.errors import InputError, SweepError
    from gele_ray.export.predictor import load_model
    from gele_ray.report.significance import significance
    from gele_ray.results import Results, read_results
    from gele_ray.study import Row, Search, Study
    from gele_ray.sweep.from_python import run_study

__version__ = "0.1.0"
__all__ = [
    "InputError",
    "Results",
    "Row",
    "Search",
    "Study",
    "SweepError",
    "grid",
    "leave_one_out",
    "load_model",
    "read_results",
    "run_study",
    "significance",
]
__getattr__ = exports(
    __name__,
    {
        "InputError": "errors",
        "Results": "results",
        "Row": "study",
        "Search": "study",
        "Study": "study",
        "SweepError": "errors",
        "grid": "designs",
        "leave_one_out": "designs",
        "load_model": "export.predictor",
        "read_results": "results",
        "run_study": "sweep.from_python",
        "significance": "report.significance",
    },
)
