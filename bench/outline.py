#!/usr/bin/python3
"""A page's whole outline beside Playwright MCP's snapshot of it, in bytes and in time.

    scripts/in-test-network bench/outline.py [--rounds N] [PAGE.html ...]

Both read the same tab of one session, turn by turn, after a turn that is not counted. The pages are
two of DokuWiki's, and files of documentation with what lies beside them: by default Node's page on
`fs`, from Debian's nodejs-doc. It needs the image, `scripts/setup --apps` and
`scripts/setup --agents`. DESKBOX_BUILD should name a build without sanitizers.
"""

import argparse
import contextlib
import itertools
import json
import mimetypes
import os
import pathlib
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator

from report import Report, Sample, Table, Target, markdown, median, ms, number
from rig import Response, Rig

# isort: split
from agents.conftest import NO_TELEMETRY, NODE_BIN, TOOLS_BIN
from apps.dokuwiki import DokuWiki
from harness.server import Session
from harness.sites import Request, Sites

LARGE_PAGE = pathlib.Path("/usr/share/doc/nodejs/api/fs.html")
WHOLE = 2_000_000


@contextlib.contextmanager
def playwright_mcp(session: Session, folder: pathlib.Path) -> Iterator[Callable[[], str]]:
    """A function that gives the YAML of a snapshot, without the rest of the tool's answer."""
    command = [NODE_BIN / "node", TOOLS_BIN / "playwright-mcp", "--cdp-endpoint",
               session.info["cdp_url"]]
    ids = itertools.count()
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                          cwd=folder, env={"HOME": str(folder), **NO_TELEMETRY}) as tool:
        def call(method: str, **params: object) -> dict:
            assert tool.stdin and tool.stdout
            request = {"jsonrpc": "2.0", "id": next(ids), "method": method, "params": params}
            print(json.dumps(request), file=tool.stdin, flush=True)
            return next(answer["result"] for answer in map(json.loads, tool.stdout)
                        if answer.get("id") == request["id"])

        def snapshot() -> str:
            text = call("tools/call", name="browser_snapshot", arguments={})["content"][0]["text"]
            if "```yaml\n" not in text:
                raise RuntimeError(f"Playwright MCP gave no snapshot: {text[:300]}")
            return text.partition("```yaml\n")[2].rpartition("```")[0]

        call("initialize", protocolVersion="2025-06-18", capabilities={},
             clientInfo={"name": "bench", "version": "1"})
        try:
            yield snapshot
        finally:
            tool.terminate()


def outline(session: Session) -> str:
    answer = session.call("accessibility", scope="page", format="outline", max_chars=WHOLE)
    if answer["truncated"]:
        raise RuntimeError("the outline is not whole")
    return answer["text"]


def timed(read: Callable[[], str]) -> Sample:
    start = time.perf_counter()
    text = read()
    return Sample(time.perf_counter() - start, 0, len(text.encode()))


def publish(sites: Sites, index: int, page: pathlib.Path) -> str:
    def serve(request: Request) -> Response:
        file = page.parent / request.path.lstrip("/")
        if not file.is_file():
            return Response(b"", status=404)
        return Response(file.read_bytes(), type=mimetypes.guess_type(file)[0] or "text/plain")
    return sites.add(f"docs{index}.test", {"*": serve}).url(f"/{page.name}")


def measure(rig: Rig, pages: list[pathlib.Path], rounds: int) -> Report:
    rows, sizes, durations = [], [], []
    with Sites(rig.authority) as sites, DokuWiki(sites) as wiki:
        wiki.add_user("reader", "reader")
        urls = {"DokuWiki, start": wiki.url("/doku.php?id=wiki:welcome&u=reader&p=reader"),
                "DokuWiki, syntax": wiki.url("/doku.php?id=wiki:syntax"),
                **{page.name: publish(sites, index, page) for index, page in enumerate(pages)}}
        session = rig.server.admin.create(
            idle_timeout_s=3600,
            policy={"egress": {"rules": [{"action": "allow", "host": "*.test"}]}})
        with playwright_mcp(session, rig.folder) as snapshot:
            for name, url in urls.items():
                session.call("navigate", url=url, observe=True)
                turns = [(timed(lambda: outline(session)), timed(snapshot))
                         for _ in range(rounds + 1)]
                ours, theirs = zip(*turns[1:])
                sizes.append(ours[0].size / theirs[0].size)
                durations.append(median(ours) / median(theirs))
                rows.append([name, f"{ours[0].size:,} / {theirs[0].size:,}", number(sizes[-1]),
                             f"{ms(median(ours))} / {ms(median(theirs))}", number(durations[-1])])
    return Report("A page's outline", [
        Target("Outline against Playwright MCP's snapshot: bytes", sizes, "at most", 1, "x"),
        Target("Outline against Playwright MCP's snapshot: time", durations, "at most", 1, "x"),
    ], [Table("Deskbox / Playwright MCP.", ["Page", "Bytes", "Ratio", "Median ms", "Ratio"], rows)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pages", nargs="*", type=pathlib.Path, default=[LARGE_PAGE])
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    for page in options.pages:
        if not page.is_file():
            parser.error(f"there is no {page}; name a large HTML file")
    load = os.getloadavg()[0]
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        with Rig(pathlib.Path(folder), "container", 1) as rig:
            report = measure(rig, options.pages, max(1, options.rounds))
    print(markdown(f"The load average was {load:.1f} at the start.", [report]), end="")


if __name__ == "__main__":
    main()
