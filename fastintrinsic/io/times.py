"""When a picture was taken, from EXIF or from its name. Nothing ambiguous is guessed."""

import contextlib
import functools
import re
from datetime import UTC, datetime
from pathlib import Path

from fastintrinsic.runtime.errors import InputError

# Only year-first dates have one reading.
_YEAR_FIRST = re.compile(
    r"(?<!\d)(?P<Y>(?:19|20)\d\d)(?P<between>[-_.:]?)(?P<m>0[1-9]|1[0-2])(?P=between)(?P<d>[0-3]\d)"
    r"(?:(?:[-_.Tt ]{0,3}|.at.)(?P<H>[01]\d|2[0-3])(?P<within>[-_.:h]?)(?P<M>[0-5]\d)"
    r"(?:(?:(?P=within)|m)(?P<S>[0-5]\d)(?:\d{3})?)?(?:[ _]?(?P<p>[AaPp][Mm])(?![A-Za-z]))?)?(?!\d)"
)
_YEAR_LAST = re.compile(r"(?<![\dA-Za-z])\d\d?([-_.])\d\d?\1(?:19|20)\d\d(?!\d)")
_FIELDS = {
    "Y": r"\d{4}",
    "y": r"\d\d",
    "p": "[AaPp][Mm]",
    "s": r"\d{9,10}",
    **dict.fromkeys("mdHIMS", r"\d\d?"),
}


@functools.cache
def name_pattern(name_format: str) -> re.Pattern:
    """The expression that finds a ``strptime``-style format anywhere in a path."""
    pieces = re.split("%(.)", name_format)
    codes = pieces[1::2]
    dated = "s" in codes or ({"m", "d"} <= set(codes) and {"Y", "y"} & set(codes))
    if not dated or not set(codes) <= set(_FIELDS) or len(set(codes)) < len(codes):
        known = " ".join(f"%{code}" for code in _FIELDS)
        raise InputError(f"name_format={name_format!r}: give a date such as '%d-%m-%Y_%H%M', from {known}")
    pieces[::2] = map(re.escape, pieces[::2])
    pieces[1::2] = [f"(?P<{code}>{_FIELDS[code]})" for code in codes]
    return re.compile(r"(?<!\d)" + "".join(pieces))


def _moment(fields: dict[str, str | None]) -> tuple[datetime, bool]:
    """The time that matched fields spell, and whether they include the hour."""
    number = {code: int(text) for code, text in fields.items() if text and text.isdigit()}
    if "s" in number:
        return datetime.fromtimestamp(number["s"], UTC).replace(tzinfo=None), True
    hour = number.get("H", number.get("I", 0))
    if half := fields.get("p"):
        hour = hour % 12 + 12 * (half.lower() == "pm")
    year = number.get("Y") or 2000 + number["y"]
    moment = datetime(year, number["m"], number["d"], hour, number.get("M", 0), number.get("S", 0))
    return moment, "H" in number or "I" in number


def _find(pattern: re.Pattern, text: str, needs_hour: bool) -> datetime | None:
    """The last real date in ``text``, so that a file's name counts before its folder's."""
    for match in reversed(list(pattern.finditer(text))):
        fields = match.groupdict()
        # In 20230614_0012 the last digits are as likely a counter as a time.
        if fields.get("within") == "" and not fields["S"] and text[match.end("d")] not in "Tt0123456789":
            fields["H"] = fields["M"] = None
        with contextlib.suppress(ValueError):
            moment, has_hour = _moment(fields)
            return moment if has_hour or not needs_hour else None
    return None


def capture_time(path: str, name_format: str | None, *, needs_hour: bool) -> datetime:
    """The camera's own clock time: by ``name_format`` if given, else from EXIF or a year-first name."""
    from fastintrinsic.io.formats.pillow import exif_times

    if name_format:
        moment = _find(name_pattern(name_format), Path(path).as_posix(), needs_hour)
    else:
        name = "" if _YEAR_LAST.search(Path(path).name) else Path(path).name
        taken, changed = exif_times(Path(path))
        # Editing a file changes EXIF's plain DateTime, so that comes last.
        found = (_find(_YEAR_FIRST, str(text), needs_hour) for text in (taken, name, changed))
        moment = next(filter(None, found), None)
    if moment is None:
        wanted = "date and time" if needs_hour else "date"
        if name_format:
            raise InputError(f"{path} has no {wanted} in the form {name_format!r}: correct name_format")
        raise InputError(
            f"{path} has no {wanted} in EXIF, and its name has none or an ambiguous one: "
            "say how to read it with name_format (--name-format), such as '%d-%m-%Y_%H%M'"
        )
    return moment
