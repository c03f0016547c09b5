"""A whole errand, by the API alone: fetch a report from a portal, clean it, and hand it back."""

import email

from harness.server import wait_until
from harness.sites import Response

REPORT = "\ufeffname,amount\r\n Zoë ,10\r\nBob,\r\n李雷,32\r\n".encode()
CLEANED = "name,amount\nZoë,10\n李雷,32\n".encode()
CLEAN = """
import csv
with open("Downloads/report.csv", encoding="utf-8-sig", newline="") as source, \\
        open("Uploads/clean.csv", "w", newline="") as target:
    rows = ([cell.strip() for cell in row] for row in csv.reader(source))
    csv.writer(target, lineterminator="\\n").writerows(row for row in rows if all(row))
"""

LOGIN = """<form method=post action=/login><input name=name autofocus>
<input name=password type=password><button>Sign in</button></form>"""
HOME = """<title>Reports</title><style>body { margin: 0 } a, input, button { display: block;
width: 600px; height: 150px }</style><a href=/report>Report</a>
<form method=post action=/upload enctype=multipart/form-data>
<input type=file name=file onchange="document.title = 'Chosen'"><button>Send</button></form>"""


def focused_title(session):
    return next((each["title"] for each in session.call("windows")["items"] if each["focused"]), "")


def test_download_clean_and_upload(server, new_session, sites):
    def login(request):
        if request.form != {"name": "ada", "password": "pässword!"}:
            return Response("No", 403)
        return Response(status=303, headers={"Location": "/home", "Set-Cookie": "who=ada"})

    def private(page):
        return lambda request: page if request.headers["Cookie"] == "who=ada" else LOGIN

    portal = sites.add("portal.test", {
        "/": LOGIN,
        "/login": login,
        "/home": private(HOME),
        "/report": private(Response(REPORT, type="text/csv", attachment="report.csv")),
        "/upload": private("Thanks"),
    })
    session = new_session()
    session.call("navigate", url=portal.url())
    session.call("wait", until="settled")
    session.call("type", text="ada\tpässword!\n", observe=True)
    wait_until(lambda: focused_title(session).startswith("Reports"))

    session.call("click", x=300, y=160)
    download, = wait_until(lambda: [d for d in session.downloads() if d["state"] == "held"])
    assert session.run("ls Downloads") == ""
    server.operator.post(f"{session.path}/downloads/{download['id']}/release")
    session.call("exec", argv=["python3", "-"], stdin=CLEAN)

    session.call("click", x=300, y=310)
    wait_until(lambda: focused_title(session) == "Open File")
    session.call("type", text="/home/user/Uploads/clean.csv\n")
    wait_until(lambda: focused_title(session).startswith("Chosen"))
    session.call("click", x=300, y=460)

    upload = portal.wait_for("/upload", "POST")
    form = email.message_from_bytes(
        f"Content-Type: {upload.headers['Content-Type']}\r\n\r\n".encode() + upload.body)
    file, = form.get_payload()
    assert upload.headers["Cookie"] == "who=ada"
    assert (file.get_filename(), file.get_payload(decode=True)) == ("clean.csv", CLEANED)
