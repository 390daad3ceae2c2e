"""Which kinds of effect each predictor curve gets."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from .._core.parameters import is_word, listed
from .._data.blocks import Block
from .._data.design import Designs
from .._data.quadrature import describe, same_domain

KINDS = ("surface", "concurrent", "historical")
# The time for concurrent terms grows as the cube of their number.
_MOST_CONCURRENT = 64


def read_effects(effects: Any, designs: Designs) -> list[tuple[str, ...]]:
    """Return the kinds for each predictor curve."""
    x, response = designs.x, designs.y.domains[0]
    curves = [single for block in x.domains for single in block.by_variable()]
    wanted = ["auto" if isinstance(effects, Mapping) else effects] * len(curves)
    if not isinstance(effects, Mapping):
        _check_words(effects)
    for key, value in effects.items() if isinstance(effects, Mapping) else ():
        _check_words(value)
        for place in x.places(key, "predictor"):
            if place < len(curves):
                wanted[place] = value
            elif not is_word(value, "auto"):
                raise ValueError(
                    f"effects gives {key!r} the effect {value!r}, but it is a scalar, "
                    "whose effect is a curve. Leave it out of effects."
                )
    if len(curves) > _MOST_CONCURRENT:
        wanted = ["surface" if is_word(kinds, "auto") else kinds for kinds in wanted]
    return [_kinds(w, curve, response) for w, curve in zip(wanted, curves, strict=True)]


def check_max_lag(max_lag: Any, kinds: list[tuple[str, ...]]) -> None:
    if max_lag is None:
        return
    if not isinstance(max_lag, Real) or not float(max_lag) > 0:
        raise ValueError(f"max_lag must be a positive number or None, not {max_lag!r}.")
    if not any("historical" in of_curve for of_curve in kinds):
        raise ValueError("max_lag is for historical effects. Add effects='historical'.")


def _check_words(value: Any) -> None:
    words = listed(value)
    is_known = all(isinstance(word, str) and word in KINDS for word in words)
    if not (is_word(value, "auto") or (words and is_known)):
        raise ValueError(
            f"effects must be 'auto', one of {list(KINDS)}, a list of those, or a dict "
            f"of them by predictor, not {value!r}."
        )


def _kinds(wanted: Any, curve: Block, response: Block) -> tuple[str, ...]:
    predictor, other = curve.projection, response.projection
    is_shared = same_domain(predictor.space.domain, other.space.domain) or (
        same_domain(predictor.domain, other.domain)
    )
    if is_word(wanted, "auto"):
        return KINDS[: 1 + is_shared]
    kinds = tuple(kind for kind in KINDS if kind in listed(wanted))
    if kinds != ("surface",) and not is_shared:
        raise ValueError(
            f"A {kinds[-1]} effect needs the response's domain, "
            f"{describe(other.domain)}, but {curve.names[0]!r} is on "
            f"{describe(predictor.domain)}. Give it a 'surface', or put both on one "
            "domain."
        )
    return kinds
