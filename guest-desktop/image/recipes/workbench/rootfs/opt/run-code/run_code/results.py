"""Turns what a Python cell shows into a `result` message."""

import base64
import datetime
import math
import sys
from typing import Any

from IPython.core.formatters import DisplayFormatter

from . import messages

VALUES_MAX = 1_000_000
CHART, DATA = "application/vnd.deskbox.chart+json", "application/vnd.deskbox.data+json"
FIELDS = {
    "text/plain": "text", "text/html": "html", "text/markdown": "markdown", "text/latex": "latex",
    "image/svg+xml": "svg", "image/png": "png", "image/jpeg": "jpeg", "application/pdf": "pdf",
    "application/json": "json", "application/javascript": "javascript",
    CHART: "chart", DATA: "data",
}


def is_a(value: object, module: str, name: str) -> bool:
    """Does not import the module: if no cell has, the value is not of its class."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def plain(value: Any, strict: bool = False) -> Any:
    """The value as JSON can hold it. Something else becomes its text, or if `strict` an error."""
    if value is None or isinstance(value, (str, int)):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict):
        return {str(key if isinstance(key, tuple) else plain(key)): plain(item, strict)
                for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(item, strict) for item in value]
    if is_a(value, "numpy", "datetime64"):
        return plain(value.astype("datetime64[us]").item())
    if is_a(value, "numpy", "floating"):
        return plain(float(value))
    if is_a(value, "numpy", "generic") or is_a(value, "numpy", "ndarray"):
        return plain(value.tolist(), strict)
    if any(value is getattr(sys.modules.get("pandas"), name, None) for name in ("NA", "NaT")):
        return None
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if strict:
        raise TypeError(f"JSON cannot hold a {type(value).__name__}")
    return str(value)


def columns_of(frame: Any) -> dict[str, list[Any]]:
    if frame.size > VALUES_MAX:
        raise ValueError(f"it has more than {VALUES_MAX:,} values")
    if not frame.columns.is_unique:
        raise ValueError("two columns have the same name")
    return frame.to_dict(orient="list")


class Formatter(DisplayFormatter):
    """Adds what a program can use to what IPython makes for people to look at."""

    def format(self, obj: Any, include: Any = None, exclude: Any = None) -> tuple[Any, Any]:
        formats, metadata = super().format(obj, include, exclude)
        if not formats or include:
            return formats, metadata
        if type(obj) is str:
            formats["text/plain"] = obj
        elif isinstance(obj, (dict, list)):
            try:
                formats.setdefault("application/json", plain(obj, strict=True))
            except (TypeError, RecursionError):
                pass
        elif is_a(obj, "pandas", "DataFrame"):
            add(formats, DATA, columns_of, obj)
        elif is_a(obj, "matplotlib.figure", "Figure"):
            from .charts import chart_of
            add(formats, CHART, chart_of, obj)
        return formats, metadata


def add(formats: dict[str, Any], kind: str, extract: Any, source: object) -> None:
    try:
        formats[kind] = extract(source)
    except Exception as error:
        print(f"[This result has no `{FIELDS[kind]}`: {error}]", file=sys.stderr)


def message(formats: dict[str, Any], is_main: bool) -> bytes:
    result: dict[str, Any] = {"type": "result", "is_main_result": is_main}
    for kind, value in formats.items():
        value = base64.b64encode(value).decode() if isinstance(value, bytes) else plain(value)
        if kind in FIELDS:
            result[FIELDS[kind]] = value
        else:
            result.setdefault("extra", {})[kind] = value
    return messages.line(result)
