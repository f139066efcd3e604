"""The places that weights can come from."""

import re
from typing import Annotated, NamedTuple

from pydantic import Field

from truecast.spec.base import Pattern

HUB, CLAIM, IMAGE = "hf", "pvc", "oci"
BUCKETS = ("s3", "gs")
FOLDER_STARTS = ("/", ".", "~")


class Form(NamedTuple):
    outline: str
    pattern: str
    """What may follow the scheme. The API server evaluates it too, so it has only what RE2 and a CEL string allow."""

    advice: str


_HUB_ID = "[-A-Za-z0-9_.]+(/[-A-Za-z0-9_.]+)?"
_BUCKET = "[a-z0-9][-a-z0-9._]*(/.*)?"
_REPOSITORY = "[-A-Za-z0-9.]+(:[0-9]+)?(/[a-z0-9]+([-._]+[a-z0-9]+)*)+"
FORMS = {
    HUB: Form("ORG/NAME", f"{_HUB_ID}(/|/.+[.]gguf)?", "and put a branch, tag or commit in revision"),
    CLAIM: Form("CLAIM/PATH", "[a-z0-9]([-a-z0-9.]*[a-z0-9])?(/.*)?", "with the claim in lower case and without '_'"),
    "s3": Form("BUCKET/PATH", _BUCKET, "with the bucket in lower case; a server's address goes in AWS_ENDPOINT_URL"),
    "gs": Form("BUCKET/PATH", _BUCKET, "with the bucket in lower case"),
    IMAGE: Form(
        "REGISTRY/IMAGE:TAG",
        f"{_REPOSITORY}(:[A-Za-z0-9_][-A-Za-z0-9_.]*)?(@[a-z0-9]+:[0-9a-f]+)?/?",
        "with the image in lower case",
    ),
}
KNOWN_FORM = f"({'|'.join(FORMS)})://.*|[{''.join(FOLDER_STARTS)}].*|{_HUB_ID}(/.+[.]gguf)?"
"""A URL, a folder or a Hugging Face id."""

GGUF_FILE = "([/.~]|(hf://)?[-A-Za-z0-9_.]+/[^/]+/|(pvc|s3|gs)://[^/]+/).*[.]gguf"
"""A location that is a file, and not a repository whose name ends like one."""

ModelFile = Annotated[
    str,
    Field(max_length=1024),
    Pattern(r"^([^/.][^/]*/)*[^/]+[.](gguf|GGUF)$", "write the name of a .gguf file, after its folder if it has one"),
]
HubRevision = Annotated[
    str,
    Field(max_length=255),
    Pattern(r"^[-\w+@]+([./][-\w+@]+)*$", "write a branch, tag or commit, such as main or v1.2"),
]


class Location(NamedTuple):
    scheme: str
    """It is empty for a folder, and for a Hugging Face id that is not written as a URL."""

    name: str
    """All that follows the scheme."""

    @classmethod
    def of(cls, text: str) -> "Location":
        scheme, _, name = text.partition("://")
        return cls(scheme, name.rstrip("/")) if scheme in FORMS and name else cls("", text)

    @property
    def host(self) -> str:
        """The claim or the bucket."""
        return self.name.partition("/")[0]

    @property
    def path(self) -> str:
        return self.name.partition("/")[2].strip("/")

    @property
    def is_mounted(self) -> bool:
        """Whether only a cluster can provide it."""
        return self.scheme in (CLAIM, IMAGE)


class LocationRule(NamedTuple):
    """Refuses a text that starts with one pattern, unless all of it matches another."""

    start: str
    whole: str
    message: str

    @property
    def cel(self) -> str:
        return f"!self.model.matches('^({self.start})') || self.model.matches('^({self.whole})$')"

    def allows(self, text: str) -> bool:
        return not re.match(self.start, text) or bool(re.fullmatch(self.whole, text))


def location_rules(*schemes: str) -> tuple[LocationRule, ...]:
    """Returns the rules that allow a text with no scheme, and a URL of one of these."""
    forms = {f"{scheme}://": FORMS[scheme] for scheme in schemes}
    outlines = ", ".join(start + form.outline for start, form in forms.items())
    known = f"({'|'.join(forms)})"
    return (
        LocationRule(
            "pvc:|[A-Za-z][-A-Za-z0-9+.]*:/",
            f"{known}.*",
            f"write a model's location as a Hugging Face id, a folder, or one of {outlines}",
        ),
        *(
            LocationRule(start, start + form.pattern, f"write {start}{form.outline}, {form.advice}")
            for start, form in forms.items()
        ),
        LocationRule(f"{known}(.*/)?[.][.](/|$)", "", "write a model's location with no '..' in the path"),
    )
