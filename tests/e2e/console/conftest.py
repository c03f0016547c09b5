from harness.console import desk, flow, proxy, server, site  # noqa: F401
