"""What the screenshot benchmark puts on the screen. The content is the same on every run."""

import html
import io
import pathlib
import random

from PIL import Image, ImageChops
from rig import Response, Rig

PHOTOS = 12

_PAGE = """<!doctype html><meta charset=utf-8><title>Benchmark</title>
<style>
  body {{ margin: 0 6%; font: 16px/1.5 sans-serif; color: #202122 }}
  img {{ float: left; width: 44%; margin: 4px 20px 12px 0 }}
  section {{ clear: both }}
  /* Outside what is moved, or it would not stay on the screen. */
  #typed {{ z-index: 1; position: fixed; top: 8px; right: 8px; width: 80px; padding: 4px;
            background: white; border: 1px solid #888 }}
</style>
<div id=typed>&nbsp;</div>
<main id=moved>{body}</main>
<script>
  let step = 0;
  const sections = document.querySelectorAll("section");
  const scroll = (by) => {{
    const end = document.documentElement.scrollHeight - innerHeight;
    scrollTo(0, scrollY + by > end ? step % 97 : scrollY + by);
  }};
  const actions = {{
    s: () => scroll(120),
    // More than a screen, and sideways too, so that nothing of the last screen can be reused.
    f: () => {{ scroll(innerHeight + 37); moved.style.translate = `${{step % 7}}px`; }},
    t: () => {{ typed.textContent = "abcdefghijk"[step % 11]; }},
  }};
  onkeydown = (event) => {{ step++; actions[event.key](); }};
</script>
"""


def _paragraphs() -> list[str]:
    text = pathlib.Path("/usr/share/common-licenses/GPL-3").read_text()
    return [f"<p>{html.escape(part)}</p>" for part in text.split("\n\n")]


def text_page() -> str:
    return _PAGE.format(body="".join(_paragraphs() * 2))


def photo_page() -> str:
    paragraphs = _paragraphs()
    sections = (
        f"<section><img src=/photo/{n % PHOTOS}>{''.join(paragraphs[3 * n:3 * n + 3])}</section>"
        for n in range(len(paragraphs) // 3)
    )
    return _PAGE.format(body="".join(sections))


def serve_photos(rig: Rig) -> None:
    for number in range(PHOTOS):
        if (path := f"/photo/{number}") not in rig.site.pages:
            rig.site.pages[path] = Response(_photo(number), type="image/jpeg")


def _photo(number: int) -> bytes:
    """A JPEG of fractal noise, which has detail at every scale as a photograph does."""
    chance = random.Random(number)
    size = (900, 600)

    def noise(mode: str, cell: int) -> Image.Image:
        grid = (size[0] // cell + 2, size[1] // cell + 2)
        small = Image.frombytes(mode, grid, chance.randbytes(grid[0] * grid[1] * len(mode)))
        return small.resize(size, Image.BICUBIC).convert("RGB")

    image = Image.blend(noise("RGB", 300), noise("RGB", 80), 0.3)
    for cell, strength in ((40, 0.35), (16, 0.25), (6, 0.15), (2, 0.1)):
        image = Image.blend(image, ImageChops.overlay(image, noise("L", cell)), strength)
    out = io.BytesIO()
    image.save(out, "JPEG", quality=85)
    return out.getvalue()
