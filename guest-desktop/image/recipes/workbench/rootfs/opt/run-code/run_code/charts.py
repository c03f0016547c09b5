"""Reads the data back out of a matplotlib figure that has been drawn. Error bars, rules and shading
are left out. Axes with data of two kinds are `unknown`, since a part of it would mislead."""

import re
from typing import Any

import numpy
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.category import StrCategoryConverter
from matplotlib.collections import PathCollection
from matplotlib.container import BarContainer, ErrorbarContainer
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import PathPatch, Shadow, Wedge

from .results import VALUES_MAX

Chart = dict[str, Any]
UNIT = re.compile(r"\s\(([^()]+)\)$|\[([^][]+)\]$")


def tidy(number: float) -> float:
    """Drops the last digits' noise from a number that was worked out from the drawing."""
    return float(f"{number:.12g}")


def name_of(artist: Any, otherwise: str) -> str:
    label = str(artist.get_label() or "_")
    return otherwise if label.startswith("_") else label


# Axes

def counts_periods(axis: Axis) -> bool:
    """pandas draws a regular series of dates as the numbers of its periods."""
    return axis.axis_name == "x" and getattr(axis.axes, "freq", None) is not None


def scale_of(axis: Axis) -> str:
    converter = axis.get_converter()
    if "Timedelta" in type(axis.get_major_formatter()).__name__:
        return axis.get_scale()
    if isinstance(converter, StrCategoryConverter):
        return "categorical"
    # The class that matplotlib registers for dates is a private one, which stands in for these.
    is_date = isinstance(converter, dates.DateConverter) or "Date" in type(converter).__name__
    return "datetime" if is_date or counts_periods(axis) else axis.get_scale()


def values_on(axis: Axis, positions: Any) -> list[Any]:
    """What the positions stand for: numbers, dates or categories."""
    numbers = numpy.ma.filled(numpy.ma.asarray(positions, dtype=float), numpy.nan).tolist()
    scale = scale_of(axis)
    if scale == "categorical":
        names = {position: name for name, position in axis.get_units()._mapping.items()}
        return [names.get(number, number) for number in numbers]
    if scale != "datetime":
        return numbers
    if counts_periods(axis):
        from pandas import Period
        return [Period(ordinal=int(number), freq=axis.axes.freq).start_time for number in numbers]
    return [dates.num2date(n).replace(tzinfo=None) if numpy.isfinite(n) else None for n in numbers]


def tick_labels(axis: Axis) -> list[str]:
    return axis.get_major_formatter().format_ticks(axis.get_majorticklocs())


def category_at(axis: Axis, position: float) -> str:
    """Bars or boxes that share a named tick stand beside it. On a plain scale they have no tick."""
    ticks = axis.get_majorticklocs()
    is_named = type(axis.get_major_locator()).__name__ in ("FixedLocator", "StrCategoryLocator")
    if is_named and len(ticks):
        nearest = int(numpy.abs(ticks - position).argmin())
        reach = numpy.diff(numpy.sort(ticks)).min() / 2 if len(ticks) > 1 else 0.5
        label = tick_labels(axis)[nearest]
        if label and abs(ticks[nearest] - position) <= reach + 1e-9:
            return label
    value = values_on(axis, [position])[0]
    return value.isoformat() if hasattr(value, "isoformat") else f"{value:.12g}"


def captions(x: Axis, y: Axis) -> Chart:
    chart: Chart = {}
    for name, axis in ("x", x), ("y", y):
        label = axis.get_label_text()
        unit = UNIT.search(label)
        chart |= {f"{name}_label": label or None, f"{name}_unit": unit and (unit[1] or unit[2])}
    return chart


def error_bars(axes: Axes) -> list[ErrorbarContainer]:
    return [each for each in axes.containers if isinstance(each, ErrorbarContainer)]


def data_lines(axes: Axes) -> list[Line2D]:
    """Leaves out error bars' caps, and rules across the whole chart such as axhline() draws."""
    caps = {cap for each in error_bars(axes) for cap in each.lines[1]}
    return [line for line in axes.lines if line.get_visible() and line not in caps
            and line.get_transform() == axes.transData]


# Kinds of chart. Each gives None for axes of another kind.

def pie(axes: Axes) -> Chart | None:
    if not axes.patches or not all(isinstance(patch, (Wedge, Shadow)) for patch in axes.patches):
        return None
    return {"type": "pie", "elements": [
        {"label": name_of(wedge, ""), "angle": tidy(abs(wedge.theta2 - wedge.theta1)),
         "radius": wedge.r} for wedge in axes.patches if isinstance(wedge, Wedge)]}


def bar(axes: Axes) -> Chart | None:
    groups = [each for each in axes.containers if isinstance(each, BarContainer)]
    if not groups:
        return None
    # Whichever way the bars lie, x is the axis of their labels.
    upright = groups[0].orientation != "horizontal"
    # Some libraries draw each error bar as a line, which stays at its bar.
    if any(len(set(line.get_xydata()[:, 0 if upright else 1])) > 1 for line in data_lines(axes)):
        return None
    across, along = (axes.xaxis, axes.yaxis) if upright else (axes.yaxis, axes.xaxis)
    return {"type": "bar", **captions(across, along), "elements": [
        {"label": category_at(across, patch.get_center()[0 if upright else 1]),
         "group": name_of(group, name_of(group[0], f"Group {number}")), "value": value}
        for number, group in enumerate(groups) for patch, value in zip(group, group.datavalues)]}


def boxes_along(axes: Axes, along: int) -> list[Chart]:
    """boxplot() draws a closed outline and two whiskers from its ends, then caps, a median, and
    perhaps a mean and outliers. `along` is the coordinate that has the values."""
    drawn = [each for each in axes.get_children()
             if each in axes.lines or isinstance(each, PathPatch) and each in axes.patches]
    shapes = [each.get_xydata() if isinstance(each, Line2D) else each.get_path().vertices
              for each in drawn]
    starts = [i for i, shape in enumerate(shapes[:-3])
              if len(shape) in (5, 6, 11, 12) and (shape[0] == shape[-1]).all()
              and all(len(whisker) == 2 and whisker[0, 1 - along] == whisker[1, 1 - along]
                      and whisker[0, along] in shape[:, along] for whisker in shapes[i + 1:i + 3])]
    boxes = {}
    for start, end in zip(starts, [*starts[1:], len(shapes)]):
        low, high = shapes[start + 1:start + 3]
        position = low[0, 1 - along]
        rest = [(drawn[i], shapes[i]) for i in range(start + 3, end)]
        strokes = [shape for line, shape in rest if line.get_linestyle() != "None"]
        marks = [shape for line, shape in rest if line.get_linestyle() == "None"]
        has_caps = len(strokes) >= 3
        if not strokes or any(len(stroke) != 2 for stroke in strokes):
            return []
        boxes[position, low.tobytes(), high.tobytes()] = {
            "label": category_at(axes.xaxis if along else axes.yaxis, position),
            "min": low[1, along], "first_quartile": low[0, along],
            "median": strokes[2 if has_caps else 0][0, along],
            "third_quartile": high[0, along], "max": high[1, along],
            "outliers": [value for value in (marks[-1][:, along] if marks else [])
                         if not low[1, along] <= value <= high[1, along]]}
    return list(boxes.values())


def box_and_whisker(axes: Axes) -> Chart | None:
    for along, across_axis, along_axis in (1, axes.xaxis, axes.yaxis), (0, axes.yaxis, axes.xaxis):
        if boxes := boxes_along(axes, along):
            return {"type": "box_and_whisker", **captions(across_axis, along_axis),
                    "elements": boxes}
    return None


def points(axes: Axes) -> Chart | None:
    """Lines, scattered points, or both. With any line it is a line chart."""
    lines = [line for line in data_lines(axes) if len(line.get_xydata())]
    series = [(line, line.get_xydata()) for line in lines] + [
        (each, each.get_offsets()) for each in axes.collections if isinstance(each, PathCollection)]
    if not series or axes.images or any(isinstance(each, BarContainer) for each in axes.containers):
        return None
    if sum(positions.size for _, positions in series) > VALUES_MAX:
        raise ValueError(f"it has more than {VALUES_MAX:,} values")
    kind = "line" if any(line.get_linestyle() != "None" for line in lines) else "scatter"
    owners = {each.lines[0]: each for each in error_bars(axes)}
    chart = {"type": kind, **captions(axes.xaxis, axes.yaxis), "elements": [
        {"label": name_of(owners.get(artist, artist),
                          f"{'Line' if kind == 'line' else 'Group'} {number}"),
         "points": list(zip(values_on(axes.xaxis, positions[:, 0]),
                            values_on(axes.yaxis, positions[:, 1])))}
        for number, (artist, positions) in enumerate(series)]}
    for name, axis in ("x", axes.xaxis), ("y", axes.yaxis):
        chart |= {f"{name}_scale": scale_of(axis), f"{name}_tick_labels": tick_labels(axis),
                  f"{name}_ticks": values_on(axis, axis.get_majorticklocs())}
    return chart


def chart_of_axes(axes: Axes) -> Chart:
    kinds = (pie, bar, box_and_whisker, points) if axes.name == "rectilinear" else ()
    chart = next(filter(None, (kind(axes) for kind in kinds)), {"type": "unknown", "elements": []})
    titles = (axes.get_title(place) for place in ("center", "left", "right"))
    return {"title": next(filter(None, titles), None), **chart}


def chart_of(figure: Figure) -> Chart:
    charts = [chart_of_axes(axes) for axes in figure.axes
              if axes.get_visible() and axes.get_label() != "<colorbar>"]
    title = figure.get_suptitle() or None
    if len(charts) == 1:
        return charts[0] | {"title": charts[0]["title"] or title}
    return {"type": "superchart" if charts else "unknown", "title": title, "elements": charts}
