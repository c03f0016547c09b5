"""Has tsc check the server's answers against the types of the vendors' own SDKs."""

import json
import re
import subprocess

from .server import ROOT

OPENAI = "OpenAI.Responses.ResponseInputItem"
TYPES = {
    "anthropic": "Anthropic.Beta.BetaToolResultBlockParam & Anthropic.ToolResultBlockParam",
    "openai": f"{OPENAI}.ComputerCallOutput | {OPENAI}.ShellCallOutput"
              f" | {OPENAI}.ApplyPatchCallOutput"
              # The type lacks call_id, which OpenAI's own programs send.
              f" | {OPENAI}.LocalShellCallOutput & {{call_id: string}}",
    "gemini": "Part",
    "interactions": "Interactions.FunctionResultStep",
    "anthropic_calls": "Partial<Anthropic.ContentBlock>",
    "openai_calls": "OpenAI.Responses.ResponseOutputItem",
}


def check_types(folder, **blocks):
    """Takes a list for each of some TYPES. As literals, the blocks may have no extra field."""
    lines = ['import type Anthropic from "@anthropic-ai/sdk";', 'import type OpenAI from "openai";',
             'import type { Interactions, Part } from "@google/genai";',
             # One wrong block shows that the compiler is looking.
             'export const wrong: Part = {functionResponse: {colour: "red"}};']
    for kind, values in blocks.items():
        assert values
        text = re.sub(r"[A-Za-z0-9+/=]{200,}", "AAAA", json.dumps(values))
        lines.append(f"export const {kind}: ({TYPES[kind]})[] = {text};")
    (folder / "blocks.mts").write_text("\n".join(lines))
    (folder / "node_modules").symlink_to(ROOT / "tests/node_modules")
    complaints = subprocess.run(
        ["node", "node_modules/typescript/bin/tsc", "--noEmit", "--strict", "--skipLibCheck",
         "--module", "nodenext", "--target", "es2022", "--types", "node", "blocks.mts"],
        cwd=folder, text=True, capture_output=True, timeout=300).stdout
    assert len(complaints.splitlines()) == 1 and "colour" in complaints, complaints
