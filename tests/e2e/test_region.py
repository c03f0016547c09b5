"""A session's time zone and locale."""

import re

import pytest
from harness.server import refused, wait_until

PAGE = """<script>fetch("/report", {method: "POST", body: JSON.stringify({
  ...Intl.DateTimeFormat().resolvedOptions(), language: navigator.language,
  offset: new Date(0).getTimezoneOffset(), number: (1234.5).toLocaleString()})})</script>"""


@pytest.mark.parametrize("level", ["container", pytest.param("emulated", marks=pytest.mark.slow)])
def test_browser_commands_and_desktop(level, new_session, sites):
    site = sites.add("where.test", {"/": PAGE, "/report": ""})
    session = new_session(isolation=level, url=site.url(), timezone="asia/TOKYO", locale="DE_at")
    assert (session.info["timezone"], session.info["locale"]) == ("Asia/Tokyo", "de-AT")
    report = site.wait_for("/report", timeout=180)
    assert report.headers["Accept-Language"] == "de-AT,de;q=0.9"
    assert report.json.items() >= {"timeZone": "Asia/Tokyo", "offset": -540, "language": "de-AT",
                                   "locale": "de-AT", "number": "1\u00a0234,5"}.items()
    assert session.run("date -d @0 '+%B %H'") == "Jänner 09\n"

    # The bus starts the file manager, as it does for a click on the desktop's Home.
    session.run("gdbus call --session -d org.xfce.FileManager -o /org/xfce/FileManager"
                " -m org.freedesktop.DBus.Peer.Ping", timeout_ms=120000)
    for program in "xfce4-panel", "xfsettingsd", "xfdesktop", "[Tt]hunar":
        variables = f"cat /proc/$(pgrep -ox '{program}')/environ"
        wait_until(lambda: "LANG=de_AT.UTF-8" in session.call("exec", command=variables)["stdout"])


def test_zones_that_keep_the_time_of_utc(start_server):
    server = start_server("--pool", 1)
    for zone in "Etc/GMT", "Africa/Abidjan":
        wait_until(lambda: server.admin.get("/v1/info")["pool"]["ready"])
        assert server.admin.create(timezone=zone).run("date -d @0 +%H%Z") == "00GMT\n"


def test_a_language_that_runs_from_right_to_left(new_session):
    session = new_session(locale="ar")
    assert (session.info["timezone"], session.info["locale"]) == (None, "ar-EG")
    assert session.run("date -d @0 '+%B %Z'") == "يناير UTC\n"


def test_bad_names_are_refused_and_the_image_has_every_good_one(server, session):
    for zone in "Mars/Olympus", "../../etc/passwd", "Europe", "tzdata.zi", "+02:00":
        with refused("bad_request", "Europe/Berlin"):
            server.admin.create(timezone=zone)

    def offered(locale):
        with refused("bad_request", "locale") as caught:
            server.admin.create(locale=locale)
        return re.split(r"\bof ", caught[0].message)[-1].split()

    languages = offered("de.UTF-8")
    names = [f"{language}_{country}" for language in languages
             for country in offered(language + "-")]
    assert "de_CH" in names and "zh_TW" in names
    charmaps = session.run(f"for name in {' '.join(names)}; do LANG=$name.UTF-8 locale charmap;"
                           "done")
    assert charmaps.split() == ["UTF-8"] * len(names)
    translations = session.run("ls /usr/lib/chromium/locales").split()
    assert {name.replace("_", "-") + ".pak" for name in names} <= set(translations)
