"""Opens a page, saves a screenshot and runs a command. Usage: first_session.py URL."""

import pathlib
import sys

import deskbox

with deskbox.Client() as client, client.create_session() as session:
    print("Watch at", session.view_url, file=sys.stderr)
    page = session.navigate(sys.argv[1])
    print(page["title"])
    for notice in page.get("notices", []):
        print(notice["message"], file=sys.stderr)
    pathlib.Path("desktop.png").write_bytes(session.screenshot_bytes())
    print(session.exec("whoami")["stdout"], end="")
