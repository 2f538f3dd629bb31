import re
import runpy
from pathlib import Path

from undue import plot

DOCS = Path(__file__).resolve().parents[2] / "docs"


def test_the_gallery_is_current_and_shows_every_plot():
    page = runpy.run_path(DOCS / "gallery" / "make.py")["page"]()
    assert page == (DOCS / "gallery.md").read_text(encoding="utf-8"), "run docs/gallery/make.py"
    assert set(re.findall(r"plot\.(\w+)\(", page)) == set(plot.__all__)
