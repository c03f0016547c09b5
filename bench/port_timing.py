"""The timed loop of ports.py, which runs on the host and, as a script, in the guest."""

import json
import sys
import time

from lean_client import Client


def time_requests(port: int, path: str, count: int) -> list[float]:
    """In milliseconds. A request that needs a new connection pays for it."""
    client, times = None, []
    for _ in range(count + 1):
        start = time.perf_counter()
        client = client or Client("127.0.0.1", port)
        client.get(path)
        times.append((time.perf_counter() - start) * 1000)
        if b"Connection: close" in client.head:
            client.socket.close()
            client = None
    return times[1:]


if __name__ == "__main__":
    print(json.dumps(time_requests(int(sys.argv[1]), sys.argv[2], int(sys.argv[3]))))
