"""Which part of a text classifier matters, and is the difference real?"""

from typing import TYPE_CHECKING

from gele_ray.lazy import exports

if TYPE_CHECKING:
    from gele_ray.errors import InputError
    from gele_ray.report.significance import significance
    from gele_ray.study import Row, Search, Study

__version__ = "0.1.0"
__all__ = ["InputError", "Row", "Search", "Study", "significance"]
__getattr__ = exports(
    __name__,
    {
        "InputError": "errors",
        "Row": "study",
        "Search": "study",
        "Study": "study",
        "significance": "report.significance",
    },
)
