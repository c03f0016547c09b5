"""A data folder of each stored version still opens, whole."""

import shutil
import sqlite3

from harness.server import ROOT

FIXTURE = ROOT / "tests/fixtures/data-1"


def test_version_1(start_server, sites):
    server = start_server()
    server.stop()
    shutil.rmtree(server.data)
    shutil.copytree(FIXTURE, server.data)
    server.start()

    admin = server.admin
    assert admin.token == (FIXTURE / "admin.token").read_text().strip()
    assert "operator" in [token["subject"] for token in admin.items("/v1/tokens")]
    [past] = admin.items("/v1/sessions")
    assert (past["state"], past["policy"], past["labels"]) == ("ended", "crm", {"job": "7"})
    [approval] = admin.items("/v1/approvals", session=past["id"])
    assert (approval["state"], approval["params"]) == ("allowed", {"command": "true"})

    crm = sites.add("crm.test", {"/login": "Welcome"})
    session = admin.create(policy={**admin.get("/v1/policies/crm"), "confirm": []})
    session.run(f"curl -sf -d password=DESKBOX_SECRET_CRM_LOGIN {crm.https('/login')}")
    assert crm.wait_for("/login").form == {"password": "fixture-password"}


def test_a_newer_database_is_refused_and_left_alone(server, tmp_path):
    data = shutil.copytree(FIXTURE, tmp_path / "data")
    database = sqlite3.connect(data / "deskbox.db")
    database.execute("PRAGMA user_version = 1000")
    database.close()
    refusal = server.command("serve", "--data-dir", data, "--listen", "127.0.0.1:0", "--isolation",
                             "container")
    assert refusal.returncode == 1 and "newer Deskbox" in refusal.stderr
    assert "Sanitizer" not in refusal.stderr
    assert sqlite3.connect(data / "deskbox.db").execute("PRAGMA user_version").fetchone() == (1000,)
