"""Hold all that chooses a view in its address, so that any view can be bookmarked."""

import re
import shlex
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlencode, urlsplit

from lewis_hydra.errors import UserError


@dataclass(frozen=True)
class Address:
    """A page and its parameters, as in `/runs?sweep=size&sort=topsim`."""

    page: str
    parameters: dict[str, str]

    @classmethod
    def parse(cls, url: str) -> "Address":
        parts = urlsplit(url)
        parameters = dict(parse_qsl(parts.query))
        parameters.pop("token", None)
        return cls(parts.path.strip("/"), parameters)

    def __getitem__(self, name: str) -> str:
        """Return a parameter, which is empty if it is not set."""
        return self.parameters.get(name, "")

    def __str__(self) -> str:
        return link_to(self.page, **self.parameters)

    def changed(self, **parameters: str) -> str:
        """Return the link to this view with other parameters."""
        return link_to(self.page, **self.parameters | parameters)

    def words(self, name: str) -> list[str]:
        """Split a parameter as a shell would. Spaces around `=`, `<`, `>` and `,` do not count."""
        quoted_or_sign = r"""('[^']*'|"[^"]*")|\s*([<>!=,]+)\s*"""
        try:
            return shlex.split(re.sub(quoted_or_sign, r"\1\2", self[name]))
        except ValueError:
            raise UserError(f"a quote is not closed in: {self[name]}") from None


def link_to(page: str, /, **parameters: str) -> str:
    """Return the link to a page, without the parameters that are empty."""
    query = urlencode({name: text for name, text in parameters.items() if text}, errors="replace")
    return f"/{page}?{query}".removesuffix("?")
