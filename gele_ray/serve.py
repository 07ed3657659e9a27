"""The application that `serve deploy` runs on a cluster, as `gele_ray.serve:application`."""

from typing import Any

from gele_ray.common.errors import InputError, require_extra, unknown

ARGUMENTS = ("export", "trust_code")


def application(arguments: dict[str, Any]) -> Any:
    """`export` is a URI, or a folder that every node sees. `trust_code` is as for `load_model`."""
    require_extra("serve", "Serving")
    for name in arguments.keys() - ARGUMENTS:
        raise unknown("argument", name, ARGUMENTS, "gele_ray.serve:application")
    if not isinstance(export := arguments.get("export"), str):
        raise InputError("The application needs the argument `export`: a folder or a URI.")

    from gele_ray.cluster.serving.replica import DEPLOYMENT

    # `serve run` gives its arguments as text, where "false" must not count as true.
    return DEPLOYMENT.bind(export, str(arguments.get("trust_code")).lower() == "true")
