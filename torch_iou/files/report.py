"""What a report on files adds to a metric's own."""

from __future__ import annotations

import inspect
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, ClassVar, Concatenate, NamedTuple, ParamSpec, Protocol, TypeVar

from ..core.reports.base import Origin, Report, Table
from .folders import Paths
from .options import among_models, option
from .packing import Packer

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


@dataclass(frozen=True, eq=False, repr=False)
class FilesReport(Report):
    _inner_types: ClassVar[tuple[type, ...]]  # of the objects in its private fields

    images: Table  # a name, then that image's own mean IoU, then more figures
    remarks: tuple[str, ...]  # on how the files were read
    _inputs: Sequence[str] | None

    def inputs(self) -> Sequence[str]:
        """The paths of the label files that were read."""
        if self._inputs is None:
            raise ValueError("This report was made by torch_iou 0.1.0, which kept no paths. Score the files again.")
        return self._inputs

    def origin(self) -> Origin:
        return Origin(self.images)

    def image_details(self) -> Table:
        """`images`, with any figures by class."""
        return self.images

    def worst(self, count: int) -> list[int]:
        """The rows of `images` with the lowest mean IoU, the lowest first."""
        scores = [(float(row[1]), index) for index, row in enumerate(self.images.rows)]
        return [index for _, index in sorted(pair for pair in scores if not math.isnan(pair[0]))[:count]]

    def worst_images(self, count: int) -> Table:
        return self.images.take(self.worst(count))

    def __getstate__(self) -> dict[str, Any]:
        state: dict[str, Any] = Packer(self._inner_types).packed(vars(self))
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(Packer(self._inner_types).unpacked(state) if "_inputs" in state else self._upgraded(state))
        self.__post_init__()

    @staticmethod
    @abstractmethod
    def _upgraded(state: dict[str, Any]) -> dict[str, Any]:
        """The attributes in a pickle of 0.1.0, in today's form."""


Extended = TypeVar("Extended", bound=FilesReport)
Scored = TypeVar("Scored", covariant=True)
Arguments = ParamSpec("Arguments")


def fields_of(report: DataclassInstance) -> dict[str, object]:
    return {field.name: getattr(report, field.name) for field in fields(report)}


def extended(kind: type[Extended], report: Report, **more: object) -> Extended:
    """A metric's report as its subclass `kind`."""
    return kind(**fields_of(report), **more)  # type: ignore[arg-type]


class Model(NamedTuple):
    preds: Paths
    options: Mapping[str, Any] = {}  # its own values of those named "pred_..."


class _ScoresOne(Protocol[Arguments, Scored]):
    def __call__(self, preds: Paths, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Scored: ...


def for_one_model(
    name: str, score: Callable[Concatenate[Sequence[Model], Arguments], list[Extended]], summary: str
) -> _ScoresOne[Arguments, Extended]:
    """The public function `name`, which has the options of `score` but takes one model's predictions."""

    def score_one(preds: Paths, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Extended:
        return score([Model(preds)], *arguments, **keywords)[0]

    signature = inspect.signature(score)
    first, *others = signature.parameters.values()
    returned = signature.return_annotation.removeprefix("list[").removesuffix("]")
    parameters = [first.replace(name="preds", annotation="Paths"), *others]
    vars(score_one)["__signature__"] = inspect.Signature(parameters, return_annotation=returned)
    score_one.__name__ = score_one.__qualname__ = score.__qualname__ = name  # the last, for a misspelt option's error
    score_one.__module__, score_one.__doc__ = "torch_iou", summary
    return score_one


@contextmanager
def naming(position: int, models: Sequence[Model]) -> Iterator[None]:
    """Among several models, an error says which it is about, and its advice changes only that one's options."""
    token = among_models.set((position, [model.options for model in models]))
    try:
        yield
    except ValueError as error:
        if len(models) == 1:
            raise
        raise ValueError(f"With {option('pred', str(models[position].preds))}: {error}") from None
    finally:
        among_models.reset(token)
