"""Who may call a served export. Only a token's hash goes to Ray, which shows and logs arguments."""

import hashlib
import hmac
import ipaddress
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from gele_ray.common.errors import InputError

TOKEN_VARIABLE = "GELE_RAY_SERVE_TOKEN"
LEAST_CHARACTERS = 16


@dataclass(frozen=True)
class Access:
    token_hash: bytes | None = None
    is_waived: bool = False  # the user has said that any host will do without a token

    @classmethod
    def of(cls, token_file: str | None, is_waived: bool) -> Self:
        """Takes the token from the file, or else from the environment. No error quotes it."""
        token, source = os.environ.get(TOKEN_VARIABLE), TOKEN_VARIABLE
        if token_file is not None:
            source = "the token file"  # whose name may be the token itself, given by mistake
            try:
                token = Path(token_file).expanduser().read_text("utf-8-sig", errors="replace")
            except OSError as error:
                raise InputError(f"Cannot read {source}: {error.strerror}.") from None
        if token is None:
            return cls(None, is_waived)
        if is_waived:
            raise InputError(f"A token is both waived and given, by {source}. Leave out one.")
        if not re.fullmatch(f"[!-~]{{{LEAST_CHARACTERS},}}", token := token.strip()):
            raise InputError(
                f"The token in {source} must be {LEAST_CHARACTERS} or more ASCII characters with "
                "no spaces. `openssl rand -hex 32` makes one."
            )
        return cls(_hash(token))

    def check_host(self, host: str | None, ways_out: str) -> None:
        """Refuses to answer other machines without a token, unless that is waived."""
        if not (self.token_hash or self.is_waived or _is_loopback(host)):
            raise InputError(
                f"Other machines can reach the host {host!r}, so the server needs a token. "
                f"{ways_out}"
            )

    def admits(self, token: str | None) -> bool:
        return not self.token_hash or hmac.compare_digest(_hash(token or ""), self.token_hash)


def _hash(token: str) -> bytes:
    return hashlib.sha256(token.encode()).digest()


def _is_loopback(host: str | None) -> bool:
    """Any other name counts as beyond loopback, as what it resolves to may change."""
    with suppress(ValueError):
        return ipaddress.ip_address(host or "").is_loopback
    return (host or "").lower() == "localhost"
