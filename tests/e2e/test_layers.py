"""Dependencies point the way that docs/architecture.md says."""

import re

from harness.server import ROOT

# What each folder may include besides itself and common/. The first match holds.
MAY_USE = {
    "common": [],
    "policy": [],
    "recorder": [],
    "guest-desktop": [],
    "server/machine": [],
    "server/screen": [],
    "server/cdp": [],
    "server/downloads": [],
    "server/dialect": [],
    "server/egress": ["policy"],
    "server/archive": ["recorder"],
    "server": ["policy", "recorder"],
}


def test_no_folder_reaches_above_itself():
    includes = [(str(file.relative_to(ROOT)), header)
                for top in MAY_USE if "/" not in top for file in (ROOT / top).rglob("*.[ch]")
                for header in re.findall(r'^#include "(.*)"', file.read_text(), re.MULTILINE)]
    assert includes

    def allowed(file, header):
        layer = next(layer for layer in MAY_USE if file.startswith(layer + "/"))
        return header.startswith(tuple(f"{name}/" for name in (layer, "common", *MAY_USE[layer])))

    assert [pair for pair in includes if not allowed(*pair)] == []
    assert [(file, header) for file, header in includes
            if header.startswith("server/cli/") and not file.startswith("server/cli/")] == []
