"""The one CDP client of both contenders. In the guest, `cdp_client.py FUNCTION ARGUMENTS` prints a
function's result. The arguments are a list, and both are JSON."""

import json
import sys
import time
import urllib.request

import websocket


def time_commands(url: str, method: str, params: dict[str, object], count: int,
                  pause_s: float) -> list[tuple[float, int]]:
    """The seconds and the size of each reply, after one that is not counted."""
    socket = websocket.create_connection(url, timeout=60, suppress_origin=True,
                                         skip_utf8_validation=True, http_no_proxy=["*"])
    steps = []
    for number in range(count + 1):
        command = json.dumps({"id": number, "method": method, "params": params})
        time.sleep(pause_s)
        start = time.perf_counter()
        socket.send(command)
        reply = socket.recv()
        steps.append((time.perf_counter() - start, len(reply)))
        if "result" not in json.loads(reply):
            raise RuntimeError(f"{method} failed: {reply!r}")
    socket.close()
    return steps[1:]


def direct_url(port: int) -> str:
    """Of the first page of a Chromium that has a debugging port, once it has one."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(600):
        for target in json.load(opener.open(f"http://127.0.0.1:{port}/json/list")):
            if target["type"] == "page":
                return target["webSocketDebuggerUrl"]
        time.sleep(0.2)
    raise RuntimeError("Chromium opened no page")


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
