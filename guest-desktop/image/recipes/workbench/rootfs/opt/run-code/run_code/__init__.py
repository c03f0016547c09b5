"""`run-code`, which runs cells of code in kernels that keep their state. See docs/workbench.md.

    command.py ---Unix socket--- supervisor.py ---pipes--- python_kernel.py, node_kernel.mjs or bash
    one for each call            one for each kernel

Each call pays for what command.py, context.py and messages.py import, so they import little.
"""
