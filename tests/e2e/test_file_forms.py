"""Files as people save them. Each form reads as the clean file does, or its cause is named."""

import json
import unicodedata

import pytest
from harness.server import ROOT, refused

POLICY = json.dumps({
    "egress": {"rules": [{"action": "allow", "host": "bücher.test", "port": 8443}]},
    "approval_timeout_s": 300, "shell": False}, indent=2, ensure_ascii=False) + "\n"
CONFIG = json.dumps({"scanner": "prüfen", "max_sessions": 3}, indent=2, ensure_ascii=False) + "\n"
SAME = None

# How a text is saved, and what is said if it is refused.
TEXT_FORMS = {
    "clean": (str.encode, SAME),
    "byte order mark": (lambda text: text.encode("utf-8-sig"), SAME),
    "CRLF": (lambda text: text.replace("\n", "\r\n").encode(), SAME),
    "no last line end": (lambda text: text.rstrip().encode(), SAME),
    "blank lines at the end": (lambda text: (text + "\n\r\n\n").encode(), SAME),
    "UTF-16": (lambda text: text.encode("utf-16"), "UTF-16"),
    "UTF-16 with no mark": (lambda text: text.encode("utf-16-le"), "UTF-16"),
}


def edit(old, new):
    return lambda text: text.replace(old, new).encode()


def wrap(before, after=""):
    return lambda text: (before + text + after).encode()


JSON_FORMS = TEXT_FORMS | {
    "CR": (edit("\n", "\r"), SAME),
    "tabs": (edit("  ", "\t"), SAME),
    "decomposed accents": (lambda text: unicodedata.normalize("NFD", text).encode(), SAME),
    "Windows-1252": (lambda text: text.encode("cp1252"), "not UTF-8"),
    "a comma too many": (edit("\n}", ",\n}"), "remove the comma"),
    "a // comment": (wrap("// Ours\n"), "no comments"),
    "a # comment": (wrap("", "# Ours\n"), "no comments"),
    "a code fence": (wrap("```json\n", "```\n"), "```"),
    "a key twice": (edit("\n}", ', "x": 1, "x": 1}'), "duplicate"),
    "an unknown key": (edit("\n}", ', "note": 1}'), "note"),
    "empty": (lambda text: b"", "is empty"),
    "blank": (lambda text: b"\n", "end of file"),
}
POLICY_FORMS = JSON_FORMS | {
    "a host in capitals": (edit(".test", ".TEST."), SAME),
}
SECRET_FORMS = TEXT_FORMS | {
    "CR": (edit("\n", "\r"), SAME),
    "Windows-1252": (lambda text: text.encode("cp1252"), "not UTF-8"),
    "a space at the end": (edit("\n", " \n"), "white space"),
    "a line of spaces": (wrap("", "  \n"), "white space"),
    "a blank line first": (wrap("\n"), "white space"),
    "empty": (lambda text: b"", "is empty"),
}
CERTIFICATE_FORMS = TEXT_FORMS | {
    "spaces at line ends": (edit("\n", " \n"), SAME),
    "a code fence": (wrap("```\n", "```\n"), SAME),
    "a title in Windows-1252": (lambda text: f"# Büro\n{text}".encode("cp1252"), SAME),
    "CR": (edit("\n", "\r"), "bare CR"),
    "indented": (lambda text: "".join(f"  {line}" for line in text.splitlines(True)).encode(),
                 "indented"),
    "on one line": (edit("\n", " "), "joined"),
    "a second one cut short": (lambda text: (text + text[:200]).encode(), "of which 1"),
    "two run together": (lambda text: (text.rstrip() + text).encode(), "joined"),
    "empty": (lambda text: b"", "no PEM certificate"),
}


@pytest.fixture
def try_forms(tmp_path, record_property):
    def try_forms(text, forms, read):
        """`read` gives whether it took the file, and what it read or why not."""
        file = tmp_path / "saved (copy 2) 副本"
        file.write_text(text)
        clean, faults = read(file), {}
        assert clean[0], clean
        for name, (save, cause) in forms.items():
            file.write_bytes(save(text))
            taken, said = read(file)
            if (taken, said) != clean if cause is SAME else taken or cause not in said:
                faults[name] = said
        record_property("forms", len(forms))
        assert faults == {}
    return try_forms


def result(process):
    assert process.returncode in (0, 1, 2) and "Sanitizer" not in process.stderr, process
    return process.returncode == 0, process.stdout + process.stderr


def test_policy_check(server, try_forms):
    try_forms(POLICY, POLICY_FORMS, lambda file: result(
        server.command("policy", "check", file, "https://bücher.test:8443/")))


def test_policy_put(server, try_forms):
    try_forms(POLICY, POLICY_FORMS,
              lambda file: result(server.command("policy", "put", "forms", file, "--json")))
    server.admin.delete("/v1/policies/forms")


def test_a_policy_over_http(server, try_forms):
    def put(file):
        response = server.admin.request("PUT", "/v1/policies/forms", data=file.read_bytes())
        return response.ok, response.text

    try_forms(POLICY, POLICY_FORMS, put)
    server.admin.delete("/v1/policies/forms")


@pytest.mark.parametrize("route", ["/v1/sessions/ID/policy", "/v1/projects/default/quota",
                                   "/v1/replay-retention"])
def test_an_empty_file_replaces_nothing(route, server, session):
    route = route.replace("ID", session.id)
    before = server.admin.get(route)
    with refused("bad_request", "is empty"):
        server.admin.checked("PUT", route, data=b"")
    assert server.admin.get(route) == before


def test_a_token(server, try_forms):
    forms = {name: form for name, form in TEXT_FORMS.items() if form[1] is SAME}
    forms["spaces around it"] = (lambda text: f" {text.rstrip()} \n".encode(), SAME)
    try_forms(server.admin.token + "\n", forms, lambda file: result(
        server.command("policy", "show", "web", token=file.read_bytes().decode())))


def test_the_configuration(server, try_forms):
    try_forms(CONFIG, JSON_FORMS,
              lambda file: result(server.command("serve", "--config", file, "--check")))


def test_a_secret(server, sites, new_session, try_forms):
    site, names = sites.add("forms.test", {"/in": "Welcome"}), []

    def put(file):
        name = f"form{len(names)}"
        with file.open("rb") as value:
            taken, said = result(server.command("secret", "put", name, "--host", "forms.test",
                                                "--path", "/in", "--field", name, stdin=value))
        names.extend([name] * taken)
        return taken, "" if taken else said

    try_forms("s3crét value\n", SECRET_FORMS, put)
    session = new_session(policy={"secrets": names, "egress": {"rules": [
        {"action": "allow", "host": "forms.test"}]}})
    fields = "&".join(f"{name}=DESKBOX_SECRET_{name.upper()}" for name in names)
    session.run(f"curl -sf -d '{fields}' {site.https('/in')}")
    assert site.wait_for("/in").form == dict.fromkeys(names, "s3crét value")
    for name in names:
        server.admin.delete(f"/v1/secrets/{name}")


def test_the_webhooks_key(server, try_forms):
    try_forms("s3crét value\n", SECRET_FORMS, lambda file: result(server.command(
        "serve", "--webhook", "http://hook.test/", "--webhook-key", file, "--check")))


def test_certificate_authorities(server, site_authority, try_forms):
    try_forms(site_authority.file.read_text(), CERTIFICATE_FORMS,
              lambda file: result(server.command("serve", "--upstream-ca", file, "--check")))


def test_a_replays_public_key(server, try_forms):
    folder = ROOT / "tests/fixtures/replays-1"
    try_forms((folder / "public.pem").read_text(), TEXT_FORMS, lambda file: result(
        server.command("replay", "verify", folder / "sample.replay", "--key", file)))
