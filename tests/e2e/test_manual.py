"""The manual says what the server does."""

import os
import re
import subprocess

from harness.server import ROOT


def test_the_reference_is_current(server):
    made = subprocess.run(
        [ROOT / "scripts/reference.py"], check=True, capture_output=True, text=True,
        env={**os.environ, "DESKBOX_URL": server.url, "DESKBOX_TOKEN": server.admin.token,
             "no_proxy": "*"}).stdout
    (server.folder / "reference.md").write_text(made)
    assert made == (ROOT / "docs/reference.md").read_text(), (
        f"copy {server.folder}/reference.md to docs/")


def test_links_lead_somewhere_and_the_readme_lists_every_page():
    pages = list(ROOT.glob("docs/*.md"))
    for page in [ROOT / "README.md", *pages]:
        for target in re.findall(r"\]\(([^):#]+)(?:#[^)]*)?\)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
    readme = (ROOT / "README.md").read_text()
    assert [page.name for page in pages if f"docs/{page.name}" not in readme] == []
