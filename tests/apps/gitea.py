"""Gitea, whose pages fetch and redraw their parts, and what an agent does in it."""

from harness.agent import Click, Key, Scroll, Type, containing

from .application import PASSWORD, Application

SETTINGS = """
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {url}
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
[oauth2]
JWT_SIGNING_ALGORITHM = ES256
[cors]
ENABLED = true
HEADERS = Authorization,Content-Type
[cron.update_checker]
ENABLED = false
"""


class Gitea(Application):
    NAME = "gitea"

    def start(self):
        settings = self.folder / "app.ini"
        settings.write_text(SETTINGS.format(folder=self.folder, port=self.port, url=self.url()))
        gitea = ["gitea", "--work-path", self.folder, "--config", settings]
        self.run(*gitea, "migrate")
        self.run(*gitea, "admin", "user", "create", "--admin", "--username", "operator",
                 "--password", PASSWORD, "--email", f"operator@{self.host}")
        self.serve(self.port, *gitea, "web")

    def api(self, verb, path, user="operator", **body):
        return self.request(verb, f"/api/v1{path}", auth=(user, PASSWORD), json=body or None).json()

    def add_user(self, name):
        self.api("POST", "/admin/users", username=name, password=PASSWORD,
                 email=f"{name}@{self.host}", must_change_password=False)


def enter_password(agent, name):
    agent.do("sign in", Click("textbox", containing("Username")), Type(name),
             Click("textbox", containing("Password")), Type(PASSWORD), Key("Enter"))


def sign_in(agent, gitea, name, path="/"):
    agent.open(gitea.url(f"/user/login?redirect_to={path}"))
    enter_password(agent, name)


def sign_out(agent):
    agent.do("open the user's menu", Click("menu", containing("Profile and Settings")))
    agent.do("sign out", Click("menuitem", "Sign Out"))
    agent.sees("link", "Sign In")


def start_repository(agent, gitea, name):
    gitea.add_user(name)
    agent.session.write(f"Uploads/{name}.txt", f"Written by {name}.\n".encode())
    sign_in(agent, gitea, name)

    agent.do("open the menu of new things", Click("menu", containing("Create")))
    agent.do("start a repository", Click("menuitem", "New Repository"))
    agent.do("name it and scroll", Click("textbox", containing("Repository Name")), Type("notes"),
             Scroll(30, x=40))
    agent.do("create it", Click("checkbox", containing("Initialize Repository")),
             Click("button", "Create Repository"))
    assert not gitea.api("GET", f"/repos/{name}/notes")["empty"]

    agent.do("open the menu of files", Click("text", "Add File"))
    agent.do("start an upload", Click("menuitem", "Upload File"))
    agent.do("open the file dialog", Click("button", containing("Drop files")))
    agent.choose_file(f"/home/user/Uploads/{name}.txt")
    agent.sees("link", "Remove file")
    agent.do("scroll to the button", Scroll(30, x=20))
    agent.do("commit", Click("button", "Commit Changes"))
    assert gitea.request("GET", f"/{name}/notes/raw/{name}.txt").text == f"Written by {name}.\n"
    agent.do("read the file", Click("link", f"{name}.txt"))
    agent.sees("cell", f"Written by {name}.")
    sign_out(agent)


def report_and_close_issue(agent, gitea, name):
    repository = f"/repos/{name}/plans"
    gitea.add_user(name)
    gitea.api("POST", "/user/repos", name, name="plans", auto_init=True, issue_labels="Default")
    sign_in(agent, gitea, name, f"/{name}/plans/issues")

    agent.do("start an issue", Click("link", "New Issue"))
    agent.do("write", Click("textbox", "Title"), Type("The kettle leaks"),
             Click("textbox", "Leave a comment"), Type("It drips **all day**."))
    agent.do("preview", Click("text", "Preview"))
    agent.sees("text", "all day")
    agent.do("open the menu of labels", Click("combobox", "", 1))
    agent.do("pick a label", Click("text", "bug"), Click("textbox", "Title"))
    agent.do("create the issue", Click("button", "Create Issue"))
    issue = gitea.api("GET", f"{repository}/issues/1")
    assert (issue["title"], issue["body"]) == ("The kettle leaks", "It drips **all day**.")
    assert [label["name"] for label in issue["labels"]] == ["bug"]

    agent.do("list the issues", Click("link", containing("Issues"), -1))
    agent.do("search", Click("searchbox", containing("Search")), Type("kettle"), Key("Enter"))
    agent.do("open the result", Click("link", "The kettle leaks"))
    agent.do("write a comment", Click("textbox", "Leave a comment"), Type("It is mended."),
             Scroll(30, x=20))
    agent.do("close the issue", Click("button", "Close with Comment"))
    assert gitea.api("GET", f"{repository}/issues/1")["state"] == "closed"
    comments = gitea.api("GET", f"{repository}/issues/1/comments")
    assert [each["body"] for each in comments] == ["It is mended."]
    agent.do("scroll to the top", Scroll(-30, x=20))
    sign_out(agent)


TASKS = [start_repository, report_and_close_issue]
