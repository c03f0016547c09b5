"""DokuWiki, whose pages load anew at each click, and what an agent does in it."""

import hashlib
import posixpath
import shutil

from harness.agent import Click, Key, Scroll, Type, containing

from .application import PASSWORD, PhpApplication

SETTINGS = """<?php
$conf['title'] = 'Wiki';
$conf['baseurl'] = '%s';
$conf['savedir'] = '/data/data';
$conf['useacl'] = 1;
$conf['updatecheck'] = 0;
$conf['dnslookups'] = 0;
"""


class DokuWiki(PhpApplication):
    NAME = "dokuwiki"

    def start(self):
        self.data, self._settings = self.folder / "data", self.folder / "settings"
        shutil.copytree(self.installed / "var/lib/dokuwiki/data", self.data)
        shutil.copytree(self.installed / "etc/dokuwiki", self._settings,
                        ignore=shutil.ignore_patterns("*.auth.php"))
        (self._settings / "local.php").write_text(SETTINGS % self.url(""))
        (self._settings / "acl.auth.php").write_text("* @ALL 0\n* @user 16\n")
        (self._settings / "mime.local.conf").write_text("csv !text/csv\n")
        (self._settings / "users.auth.php").touch()
        self.serve_php("/usr/share/dokuwiki")

    def view(self):
        return [*super().view(), "--bind", self._settings, "/etc/dokuwiki"]

    def add_user(self, name, password=PASSWORD):
        digest = hashlib.sha1(password.encode()).hexdigest()
        with (self._settings / "users.auth.php").open("a") as users:
            users.write(f"{name}:{digest}:{name}:{name}@{self.host}:user\n")

    def page(self, namespace, name):
        """The file that holds a page's text."""
        return self._file("pages", namespace, f"{name}.txt")

    def media(self, namespace, name):
        return self._file("media", namespace, name)

    def _file(self, kind, namespace, name):
        (self.data / kind / namespace).mkdir(exist_ok=True)
        return self.data / kind / namespace / name


def sign_in(agent, wiki, name, password=PASSWORD):
    """Makes the user's start page show."""
    agent.open(wiki.url(f"/doku.php?id={name}:start"))
    agent.do("sign in", Click("textbox", "Username"), Type(name), Key("Tab"), Type(password),
             Key("Enter"))
    agent.sees("link", "Log Out")


def sign_out(agent):
    agent.do("sign out", Click("link", "Log Out"))
    agent.sees("textbox", "Username")


def upload(agent, path):
    """Puts a file of the guest in the namespace of the page that shows."""
    agent.do("open the media manager", Click("link", "Media Manager"))
    agent.do("open the upload tab", Click("link", "Upload"))
    agent.do("open the file dialog", Click("text", "Select files…"))
    agent.choose_file(path)
    agent.do("upload", Click("button", "Upload"))
    agent.sees("link", posixpath.basename(path))


def write_page(agent, wiki, name):
    wiki.add_user(name)
    sign_in(agent, wiki, name)
    text = f"====== Notes of {name} ======\nThe kettle is in the kitchen."
    agent.do("create the page", Click("link", "Create this page [e]"))
    agent.do("write and save", Click("textbox", ""), Type(text), Click("button", "Save"))
    assert wiki.page(name, "start").read_text() == text
    agent.sees("heading", f"Notes of {name}")
    sign_out(agent)


def revise_and_attach(agent, wiki, name):
    wiki.add_user(name)
    lines = "".join(f"Paragraph {number} of {name}.\n\n" for number in range(40))
    text = f"====== Handbook ======\n{lines}===== Contacts =====\nNobody yet."
    wiki.page(name, "start").write_text(text)
    agent.session.write(f"Uploads/{name}.csv", f"owner\n{name}\n".encode())
    sign_in(agent, wiki, name)

    agent.do("scroll to the last section", Scroll(30))
    agent.sees("heading", "Contacts")
    agent.do("edit the section", Click("button", "Edit", -1))
    agent.do("add a line", Click("textbox", ""), Key("ctrl+End"), Type(f"\nAsk for {name}desk. "))
    agent.do("open the menu of characters", Click("button", "Special Chars"))
    agent.do("pick a character", Click("button", "€"))
    agent.do("preview", Click("textbox", "Edit summary"), Type("Add a contact"),
             Click("button", "Preview"))
    agent.sees("heading", "Preview")
    agent.do("scroll to the form", Scroll(-30, x=40))
    agent.do("save", Click("button", "Save"))
    assert wiki.page(name, "start").read_text() == f"{text}\nAsk for {name}desk. €"
    assert "Add a contact" in (wiki.data / "meta" / name / "start.changes").read_text()

    agent.do("scroll to the top", Scroll(-30))
    agent.do("search", Click("textbox", containing("[F]")), Type(f"{name}desk"), Key("Enter"))
    agent.do("open the result", Click("link", name))
    agent.sees("heading", "Handbook")

    upload(agent, f"/home/user/Uploads/{name}.csv")
    assert wiki.media(name, f"{name}.csv").read_text() == f"owner\n{name}\n"
    sign_out(agent)


TASKS = [write_page, revise_and_attach]
