"""A figure as a file; or inside a page, with vector text and lines, dense marks as an image, and a phone layout."""

import re
import threading
from base64 import b64decode, b64encode
from contextlib import AbstractContextManager, nullcontext
from html import escape
from io import BytesIO, StringIO
from typing import Literal, NamedTuple
from urllib.parse import quote

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure
from PIL.Image import open as open_image

from understanding.display import Plot
from understanding.display.rounding import visible
from understanding.errors import OptionError
from understanding.settings import quiet_libraries, shared

_MOST_VECTOR_MARKS = 250
PRINT_DPI, _SCREEN_DPI, _MOST_PIXELS = 300, 192, 6000
_PHONE_INCHES = 4.2
_PHONE_PANEL_INCHES = 2.5
# Text stays text, so the reader's fonts supply every script. The salt makes a page the same on every run.
_SVG = {"svg.fonttype": "none", "svg.hashsalt": "twocultures", "svg.image_inline": True}
_drawing = threading.Lock()  # matplotlib's fonts and parsers serve one thread at a time
_FONTS = "font-family:-apple-system,'Segoe UI',Inter,Roboto,system-ui,sans-serif"
_REPEATED_STROKES = re.compile(r'<path d="[^"]*"([^>]*fill:none[^>]*/>)(?:<path d="[^"]*"\1)+')


class Image(NamedTuple):
    """A file's bytes, and its size in inches."""

    content: bytes
    width: float
    height: float


def image_of(plot: Plot, kind: Literal["png", "pdf"], owner: str = "", dpi: int = _SCREEN_DPI) -> Image:
    """`owner` names the report that the file belongs to."""
    with nullcontext() if plot.is_given else _own_style(), quiet_libraries():
        figure = plot.draw()
        with _drawing:
            if not plot.is_given:
                _rasterize_dense_marks(figure)
            width, height = map(float, figure.get_size_inches())
            metadata = {"Title": visible(owner), **({"CreationDate": None} if kind == "pdf" else {})}
            dots = min(dpi, _MOST_PIXELS / max(width, height))
            frame = "tight" if plot.is_given else None
            try:
                figure.savefig(file := BytesIO(), format=kind, dpi=dots, bbox_inches=frame, metadata=metadata)
            except ValueError as error:
                raise OptionError(
                    f"matplotlib cannot draw this figure: {' '.join(str(error).split())}"
                ) from error
    return Image(file.getvalue(), width, height)


def _own_style() -> AbstractContextManager[None]:
    """A report looks the same whatever style its author's own figures have."""
    return shared("matplotlib", lambda: matplotlib.style.context(["default", _SVG, {"pdf.fonttype": 42}]))


def picture(plot: Plot) -> str:
    caption = escape(visible(plot.caption))
    if plot.is_given:
        image = image_of(plot, "png")
        source = f'src="data:image/png;base64,{b64encode(image.content).decode()}"'
        size = f'style="width:min(100%,{image.width:g}in)"'
        return f'<figure><img alt="{caption}" {size} {source}><figcaption>{caption}</figcaption></figure>'
    with _own_style(), quiet_libraries():
        figure = plot.draw()
        with _drawing:
            _rasterize_dense_marks(figure)
            wide = _address(figure)
            _fit_to_phone(figure)
            narrow = _address(figure)
    # Styles choose between the two: a <picture> would keep the narrow one when a phone prints the page.
    return (
        f'<figure><img class="wide" alt="{caption}" src="{wide}">'
        f'<img class="narrow" alt="{caption}" src="{narrow}"><figcaption>{caption}</figcaption></figure>'
    )


def _rasterize_dense_marks(figure: Figure) -> None:
    """A marker costs about as many bytes as ten corners of a line."""
    for ax in figure.axes:
        for marks in ax.collections:
            corners = sum(len(path) for path in marks.get_paths())
            marks.set_rasterized(max(np.shape(marks.get_offsets())[0], corners / 10) > _MOST_VECTOR_MARKS)
        for line in ax.lines:
            cost = len(line.get_path()) / (10 if line.get_marker() == "None" else 1)
            line.set_rasterized(cost > _MOST_VECTOR_MARKS)


def _fit_to_phone(figure: Figure) -> None:
    """Narrow the figure, so that its text keeps its size, and stack panels that stood side by side."""
    width, height = figure.get_size_inches()
    panels = [ax for ax in figure.axes if ax.get_visible() and ax.axison]
    places = [place for ax in panels if (place := ax.get_subplotspec())]
    is_grid = len({place.num1 for place in places if place.num1 == place.num2}) == len(panels)
    if (
        is_grid
        and places
        and len({place.get_gridspec() for place in places}) == 1
        and places[0].get_gridspec().ncols > 1
    ):
        for unused in set(figure.axes) - set(panels):
            unused.remove()
        column = figure.add_gridspec(len(panels), 1)
        for at, ax in enumerate(panels):
            ax.set_subplotspec(column[at])
            ax.tick_params(labelleft=True, labelbottom=True)
        figure.set_layout_engine("constrained", h_pad=0.09)
        height = len(panels) * max(_PHONE_PANEL_INCHES, 0.85 * height / places[0].get_gridspec().nrows)
    # Long names beside the axes would leave no room for the data.
    margin = min((ax.get_position().x0 for ax in panels[:1]), default=0) * width if len(panels) == 1 else 0
    figure.set_size_inches(min(width, max(_PHONE_INCHES, margin + 2.4)), height)


def _address(figure: Figure) -> str:
    """The figure as a data address. As an image it can run nothing and fetch nothing, whatever its labels."""
    drawing, layout = StringIO(), figure.get_layout_engine()
    # Laid out here, because savefig would draw the whole figure once more to do it.
    if layout:
        layout.execute(figure)
    figure.set_layout_engine(None)
    frame = figure.get_tightbbox().padded(0.05)
    figure.savefig(drawing, format="svg", dpi=150, bbox_inches=frame, metadata={"Date": None})
    figure.set_layout_engine(layout)
    svg = drawing.getvalue()
    svg = re.sub(r"<metadata>.*?</metadata>", "", svg[svg.index("<svg") :], count=1, flags=re.DOTALL)
    svg = re.sub(r'(?<=href="data:image/png;base64,)[^"]+', _smaller_image, svg)
    svg = re.sub(r"<[^>]+>", _shorter_tag, re.sub(r">\s*\n\s*<", "><", svg))
    svg = _REPEATED_STROKES.sub(_one_stroke, svg)
    return "data:image/svg+xml," + quote(svg, safe="/:;=,'()+ ")


def _one_stroke(strokes: re.Match[str]) -> str:
    lines = "".join(re.findall(r' d="([^"]*)"', strokes[0]))
    return f'<path d="{lines}"{strokes[1]}'


def _shorter_tag(tag: re.Match[str]) -> str:
    text = re.sub(r"font-family: '[^;\"]*", _FONTS, tag[0])
    if text.startswith(("<path", "<use", "<text")):
        text = re.sub(r"(?<=\d\.\d\d)\d+(?=[\s\")])", "", text)
    text = re.sub(r'(?<=<g) id="\w+_\d+"| transform="rotate\(-0 [^"]*"', "", text)
    return re.sub(r"(?<=[:;]) ", "", re.sub(r"\s+", " ", text))


def _smaller_image(encoded: re.Match[str]) -> str:
    image = BytesIO()
    open_image(BytesIO(b64decode(encoded[0]))).quantize(128).save(image, "png")
    return b64encode(image.getvalue()).decode()
