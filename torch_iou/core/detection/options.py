"""The options of `BoxIoU`, `BoxMAP` and `MaskMAP`."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Literal, TypeAlias

from ..checks import ClassNames, as_list, checked_names, one_of, real_number, whole_number
from ..limits import MAX_BOX_CLASSES, MAX_IOU_THRESHOLDS
from ..options import Options
from .protocols import PROTOCOLS, ProtocolName

BoxFormat: TypeAlias = Literal["xyxy", "xywh", "cxcywh", "xywhr", "cxcywhr", "obb", "xyxyxyxy"]
ALL_FORMATS = ("xyxy", "xywh", "cxcywh", "xywhr", "cxcywhr", "obb", "xyxyxyxy")  # in the order of the kernels' codes


def format_code(box_format: object) -> int:
    """For a name or a torchvision `BoundingBoxFormat`."""
    name = box_format.name.lower() if hasattr(box_format, "name") else box_format
    return ALL_FORMATS.index(one_of("box_format", name, ALL_FORMATS))


def checked_formats(box_format: object) -> list[str | None]:
    """The formats of predictions and targets."""
    formats = as_list(box_format) or [None]
    if len(formats) > 2:
        raise ValueError(f"box_format must be one format or a (preds, target) pair, not {box_format!r}.")
    return [None if name is None else ALL_FORMATS[format_code(name)] for name in (formats[0], formats[-1])]


def _checked_thresholds(values: object) -> list[float]:
    thresholds = [real_number("iou_thresholds", value) for value in as_list(values)]
    if not 1 <= len(thresholds) <= MAX_IOU_THRESHOLDS or not all(0 < value <= 1 for value in thresholds):
        raise ValueError(
            f"iou_thresholds must be 1 to {MAX_IOU_THRESHOLDS} numbers above 0 and at most 1, not {values!r}."
        )
    if len(set(thresholds)) < len(thresholds):
        raise ValueError(f"iou_thresholds repeats a value: {values!r}.")
    return thresholds


def _without_gaps(names: object, num_classes: int | None) -> object:
    """A dict may skip labels, as COCO's ids do. Those are named by their numbers."""
    if not isinstance(names, Mapping) or not names:
        return names
    count = MAX_BOX_CLASSES if num_classes is None else whole_number("num_classes", num_classes, 1, MAX_BOX_CLASSES)
    named = {whole_number("A key of class_names", key, 0, count - 1): name for key, name in names.items()}
    return [named.get(label, label) for label in range(num_classes or max(named) + 1)]


def _checked_classes(count: int | None, given: object) -> dict[str, object]:
    names = checked_names(_without_gaps(given, count), None)
    if count is not None or names is not None:
        count = whole_number("num_classes", len(names or ()) if count is None else count, 1, MAX_BOX_CLASSES)
    return {"num_classes": count, "class_names": checked_names(names, count)}


@dataclass(frozen=True)
class BoxOptions(Options):
    num_classes: int | None = None
    _: KW_ONLY
    box_format: BoxFormat | tuple[BoxFormat, BoxFormat] | None = None
    class_names: ClassNames | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self._keep(**_checked_classes(self.num_classes, self.class_names), box_format=checked_formats(self.box_format))


@dataclass(frozen=True, kw_only=True)
class BoxIoUOptions(BoxOptions):
    metric = "BoxIoU"

    iou_thresholds: float | Iterable[float] = (0.5, 0.75)
    score_threshold: float = 0.25
    class_agnostic: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self._keep(
            iou_thresholds=_checked_thresholds(self.iou_thresholds),
            score_threshold=real_number("score_threshold", self.score_threshold),
            class_agnostic=bool(self.class_agnostic),
        )


@dataclass(frozen=True, kw_only=True)
class BoxMAPOptions(BoxOptions):
    metric = "BoxMAP"

    iou_thresholds: float | Iterable[float] | None = None
    max_detections: int | Iterable[int] | None = None
    protocol: ProtocolName = "coco"
    headline: str = "mean_ap"

    def __post_init__(self) -> None:
        super().__post_init__()
        protocol = one_of("protocol", self.protocol, tuple(PROTOCOLS))
        self._keep(**_checked_ranking(protocol, self.iou_thresholds, self.max_detections))


@dataclass(frozen=True)
class MaskMAPOptions(Options):
    metric = "MaskMAP"
    protocol: ClassVar[ProtocolName] = "coco"

    num_classes: int | None = None
    _: KW_ONLY
    class_names: ClassNames | None = None
    iou_thresholds: float | Iterable[float] | None = None
    max_detections: int | Iterable[int] | None = (1, 10, 100)
    threshold: float | None = None
    headline: str = "mean_ap"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._keep(
            **_checked_classes(self.num_classes, self.class_names),
            **_checked_ranking(self.protocol, self.iou_thresholds, self.max_detections),
            threshold=None if self.threshold is None else real_number("threshold", self.threshold),
        )


def _checked_ranking(protocol: str, thresholds: object, caps: object) -> dict[str, object]:
    rules = PROTOCOLS[protocol]
    if caps is not None and not rules.caps:
        raise ValueError(f"protocol={protocol!r} has no cap on detections, so leave out max_detections.")
    return {
        "iou_thresholds": sorted(_checked_thresholds(rules.thresholds if thresholds is None else thresholds)),
        "max_detections": _checked_caps(rules.caps if caps is None else caps) if rules.caps else None,
    }


def _checked_caps(values: object) -> list[int]:
    caps = [whole_number("max_detections", cap, 1, 2**31 - 1) for cap in as_list(values)]
    caps = [1, 10, *caps] if len(caps) == 1 else caps
    if len(caps) != 3 or not caps[0] < caps[1] < caps[2]:
        raise ValueError(
            f"max_detections must be one cap above 10, or three rising caps such as (1, 10, 100), not {values!r}."
        )
    return caps
