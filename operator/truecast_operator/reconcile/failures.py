"""What the status says of a write that failed."""

from http import HTTPStatus

from truecast_operator.kube.api import ApiError
from truecast_operator.kube.kinds import Kind
from truecast_operator.status.finding import Finding, sentences, shortened


def failure(kind: Kind, error: ApiError) -> Finding:
    if kind.add_on and error.code == HTTPStatus.NOT_FOUND:
        return Finding("CrdMissing", f"The cluster has no {kind.name} CRD. Install {kind.add_on}, and it is created.")
    if error.is_refusal:
        return Finding("ChildRejected", f"The API server refused the {kind.name}: {error}")
    if error.code in (HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS):
        return Finding("Retrying", f"The {kind.name} is about to be written again.", warning=False)
    # The rest may hold a port or a time. Each new message is a write, whose event would cut the back-off short.
    cause = shortened(": ".join(str(error).split(": ")[:2]))
    return Finding("ChildFailed", sentences(f"Cannot write the {kind.name}: {cause}", "The operator's log says more"))
