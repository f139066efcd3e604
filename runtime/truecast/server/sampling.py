"""The sampling settings of a request that gives none: the model's own, with serving.sampling over them."""

import logging
from collections.abc import Mapping, Set
from typing import Any

from pydantic import ValidationError
from pydantic.alias_generators import to_camel

from truecast.engines.interface import Sampling
from truecast.server.failures import Reason, StartError
from truecast.spec.serving import DefaultSampling

logger = logging.getLogger(__name__)


def default_sampling(config: Mapping[str, Any], given: DefaultSampling, ignored: Set[str]) -> dict[str, float]:
    """By the names of a request's fields. `ignored` are those that the engine cannot honour. Raises StartError."""
    chosen = given.model_dump(exclude_none=True)
    for name in sorted(ignored & chosen.keys()):
        if chosen[name] != Sampling._field_defaults[name]:
            cause = f"serving.sampling.{to_camel(name)}: the engine cannot honour it with this model's tuning"
            raise StartError(Reason.CONFIG_INVALID, cause)
    for name in DefaultSampling.model_fields:
        if name in chosen or (value := config.get(name)) is None:
            continue
        try:
            chosen[name] = _usable(name, value, ignored)
        except ValueError as error:
            logger.warning("one of the model's own settings is left out", extra={name: value, "cause": str(error)})
    return chosen


def _usable(name: str, value: Any, ignored: Set[str]) -> Any:
    if name in ignored and value != Sampling._field_defaults[name]:
        raise ValueError("the engine cannot honour it with this model's tuning")
    try:
        return getattr(DefaultSampling.model_validate({to_camel(name): value}), name)
    except ValidationError as error:
        raise ValueError(error.errors()[0]["msg"]) from None
