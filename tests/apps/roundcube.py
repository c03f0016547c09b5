"""Roundcube with Dovecot for IMAP and msmtpd for SMTP, and what an agent does in it."""

import contextlib
import email
import email.message
import email.policy
import email.utils
import imaplib
import shutil
import sqlite3

from harness.agent import Click, Key, Type, containing

from .application import PASSWORD, UID, PhpApplication, free_port

SETTINGS = """<?php
$config['db_dsnw'] = 'sqlite:////data/roundcube.db';
$config['imap_host'] = '127.0.0.1:{imap}';
$config['smtp_host'] = '127.0.0.1:{smtp}';
$config['smtp_user'] = '';
$config['mail_domain'] = '{host}';
$config['des_key'] = 'twenty-four-letters-here';
$config['use_https'] = true;
$config['log_dir'] = '/data';
$config['temp_dir'] = '/tmp';
$config['create_default_folders'] = true;
$config['enable_spellcheck'] = false;
$config['plugins'] = [];
"""
# Every name is a user, with the one password.
DOVECOT = """
protocols = imap
listen = 127.0.0.1
ssl = no
base_dir = /data/dovecot
state_dir = /data/dovecot
log_path = /data/dovecot.log
default_internal_user = application
default_internal_group = application
default_login_user = application
auth_username_format = %Ln
mail_location = maildir:~/mail
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid={uid} gid={uid} home=/data/users/%n allow_all_users=yes
}}
service anvil {{
  chroot =
}}
service imap-login {{
  chroot =
  inet_listener imap {{
    port = {imap}
  }}
}}
"""
# msmtpd gives the recipient last.
DELIVER = """for recipient; do :; done
exec /usr/lib/dovecot/dovecot-lda -c /data/dovecot.conf -d "$recipient"
"""


class Roundcube(PhpApplication):
    NAME = "roundcube"

    def start(self):
        self._imap_port, smtp_port = free_port(), free_port()
        values = {"imap": self._imap_port, "smtp": smtp_port, "host": self.host,
                  "password": PASSWORD, "uid": UID}
        settings = self.folder / "etc"
        shutil.copytree(self.installed / "etc", settings, symlinks=True)
        (settings / "passwd").write_text(f"application:x:{UID}:{UID}::/data:/bin/sh\n")
        (settings / "group").write_text(f"application:x:{UID}:\n")
        (settings / "roundcube/config.inc.php").write_text(SETTINGS.format(**values))
        (self.folder / "dovecot.conf").write_text(DOVECOT.format(**values))
        (self.folder / "deliver").write_text(DELIVER)
        with self.database() as database:
            database.executescript(
                (self.installed / "usr/share/roundcube/SQL/sqlite.initial.sql").read_text())

        self.serve(self._imap_port, "dovecot", "-F", "-c", "/data/dovecot.conf")
        self.serve(smtp_port, "msmtpd", f"--port={smtp_port}", "--command=sh /data/deliver")
        self.serve_php("/var/lib/roundcube", "intl", "pdo", "pdo_sqlite")

    def view(self):
        return [*super().view(), "--ro-bind", self.folder / "etc", "/etc"]

    def database(self):
        return contextlib.closing(sqlite3.connect(self.folder / "roundcube.db"))

    @contextlib.contextmanager
    def mailbox(self, user):
        with imaplib.IMAP4("127.0.0.1", self._imap_port) as imap:
            imap.login(user, PASSWORD)
            yield imap

    def deliver(self, user, subject, text):
        message = email.message.EmailMessage()
        message["From"], message["To"] = f"{user}-office@{self.host}", f"{user}@{self.host}"
        message["Subject"], message["Date"] = subject, email.utils.formatdate()
        message.set_content(text)
        with self.mailbox(user) as imap:
            assert imap.append("INBOX", None, None, bytes(message))[0] == "OK"

    def messages(self, user, folder="INBOX"):
        with self.mailbox(user) as imap:
            assert imap.select(folder, readonly=True)[0] == "OK", f"{user} has no {folder}"
            return [email.message_from_bytes(imap.fetch(number, "(RFC822)")[1][0][1],
                                             policy=email.policy.default)
                    for number in imap.search(None, "UNDELETED")[1][0].split()]


def sign_in(agent, mail, name):
    agent.open(mail.url())
    agent.do("sign in", Click("textbox", "Username"), Type(name), Key("Tab"), Type(PASSWORD),
             Key("Enter"))


def sign_out(agent):
    agent.do("sign out", Click("button", "Logout"))
    agent.sees("button", "LOGIN")


def answer_with_attachment(agent, mail, name):
    mail.deliver(name, "Figures wanted", "Please send the figures.")
    mail.deliver(name, "Lunch", "There is soup.")
    figures = f"owner,total\n{name},3\n".encode()
    agent.session.write(f"Uploads/{name}.csv", figures)
    sign_in(agent, mail, name)

    agent.sees("link", "Lunch")
    agent.do("search", Click("search", "Email search input"), Type("figures"), Key("Enter"))
    agent.sees("text", containing("1 messages found"))
    agent.do("read the message", Click("link", "Figures wanted"))
    agent.sees("text", "Please send the figures.")
    agent.do("reply", Click("button", "Reply"))
    agent.do("write", Click("textbox", "Message Body"), Key("ctrl+End"),
             Type("Here they are."))
    agent.do("open the file dialog", Click("button", "Attach a file"))
    agent.choose_file(f"/home/user/Uploads/{name}.csv")
    agent.sees("link", containing(f"{name}.csv"))
    agent.do("send", Click("button", "Send"))

    answer, = mail.messages(f"{name}-office")
    assert answer["Subject"] == "Re: Figures wanted"
    assert "Here they are." in answer.get_body().get_content()
    assert [each.get_payload(decode=True) for each in answer.iter_attachments()] == [figures]
    assert len(mail.messages(name, "Sent")) == 1
    sign_out(agent)


def file_in_new_folder(agent, mail, name):
    mail.deliver(name, "Invoice", "It is due in May.")
    mail.deliver(name, "Lunch", "There is soup.")
    sign_in(agent, mail, name)

    agent.do("open the settings", Click("button", "Settings"))
    agent.do("list the folders", Click("button", "Folders"))
    agent.do("start a folder", Click("button", "Create"))
    agent.do("name the folder", Click("textbox", "Folder name"), Type("Bills"), Key("Enter"))
    agent.sees("link", "Bills")
    agent.do("go back to the mail", Click("button", "Mail"))
    agent.do("read the message", Click("link", "Invoice"))
    agent.sees("text", "It is due in May.")
    agent.do("open the menu", Click("button", "More"))
    agent.do("open the menu of folders", Click("button", containing("Move to")))
    agent.do("move the message", Click("link", "Bills", -1))
    assert [each["Subject"] for each in mail.messages(name, "Bills")] == ["Invoice"]
    assert [each["Subject"] for each in mail.messages(name)] == ["Lunch"]
    sign_out(agent)


TASKS = [answer_with_attachment, file_in_new_folder]
