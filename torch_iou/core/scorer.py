"""What the three metrics' cores have in common."""

from __future__ import annotations

from typing import Any, ClassVar


class Scorer:
    """Checked options and the rules that follow from them. It holds no counts."""

    name: ClassVar[str]
    options: dict[str, Any]  # as JSON would hold them; two scorers with equal options may share state
    size: int  # of the int64 state

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebuild, (type(self), self.options)  # tables and device copies are made anew

    def require_options(self, name: str, options: dict[str, Any], source: str) -> None:
        if name != self.name:
            raise ValueError(f"{source} is a {name}, not a {self.name}.")
        for key, own in self.options.items():
            if options.get(key) != own:
                raise ValueError(
                    f"{source} has {key}={options.get(key)!r:.200}, but this metric has {key}={own!r:.200}."
                )


def _rebuild(scorer: type[Scorer], options: dict[str, Any]) -> Scorer:
    return scorer(**options)
