"""The application that `serve deploy` runs on a cluster, as `gele_ray.serve:application`."""

from typing import Any

from gele_ray.cluster.serving.access import Access
from gele_ray.common.errors import InputError, require_extra, unknown

ARGUMENTS = ("export", "trust_code", "token_file", "no_token")


def application(arguments: dict[str, Any]) -> Any:
    """`export` is a URI, or a folder that every node sees. The others are as the flags of
    `gele-ray serve`, and every node must have the token."""
    require_extra("serve", "Serving")
    for name in arguments.keys() - ARGUMENTS:
        raise unknown("argument", name, ARGUMENTS, "gele_ray.serve:application")
    if not isinstance(export := arguments.get("export"), str):
        raise InputError("The application needs the argument `export`: a folder or a URI.")
    if not isinstance(token_file := arguments.get("token_file"), str | None):
        raise InputError("The argument `token_file` must be a file's path.")

    def is_true(name: str) -> bool:
        """`serve run` gives its arguments as text, where "false" must not count as true."""
        return str(arguments.get(name)).lower() == "true"

    access = Access.of(token_file, is_true("no_token"))

    from gele_ray.cluster.serving.replica import DEPLOYMENT

    return DEPLOYMENT.bind(export, is_true("trust_code"), access)
