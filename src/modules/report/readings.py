"""Says in words how an encoding reads each column."""

from ..data.rows import MONEY_PLACES, Field, show_shape
from ..features.encoders.images import ImageEncoder
from ..features.encoders.text import NgramEncoder, WordEncoder
from ..features.encoding import ArrayEncoder, CategoryEncoder, CyclicEncoder, Encoding, NumberEncoder, Part

_KINDS = {"boolean": "true or false", "datetime": "point in time", "time": "time of day", "interval": "length of time"}
_PERIODS = {1: "day", 7: "week", 365: "year"}


def readings(encoding: Encoding) -> dict[str, str]:
    """Lists the columns in the source's order, and then those that were left out."""
    phrases: dict[str, list[str]] = {field.name: [] for field in encoding.fields}
    for part in (part for input in encoding.inputs for part in input.parts):
        for place, field in enumerate(part.fields):
            phrases[field.name].append(_phrase(part, field, place))
    left_out = {name: "left out" for name in encoding.offered if name not in phrases}
    return {name: "; ".join(own) for name, own in phrases.items()} | left_out


def _phrase(part: Part, field: Field, place: int) -> str:
    match part:
        case NumberEncoder():
            phrase = _KINDS.get(field.reading, "number") + ", by its logarithm" * (place in part.logs)
            if field.reading in ("number", *MONEY_PLACES) and place not in part.logs and not part.raw:
                phrase += f", centred on {part.center[place]:.4g} and scaled by {part.scale[place]:.4g}"
            return phrase + ", with a flag for NULL" * (place in part.flagged)
        case CyclicEncoder():
            return "its place in the " + ", ".join(_PERIODS[round(period / 86400)] for period in part.periods)
        case CategoryEncoder():
            return f"category of {len(part.values):,} values, {'one-hot' if part.offset is None else 'embedded'}"
        case ArrayEncoder():
            return f"array of {show_shape(part.shape)} numbers" + ", standardised" * (not part.raw)
        case NgramEncoder():
            return f"text, by {part.size:,} n-grams of words and characters"
        case WordEncoder():
            return f"text, by its first {part.width:,} words"
        case ImageEncoder():
            return f"image of {show_shape(part.shape)}"
