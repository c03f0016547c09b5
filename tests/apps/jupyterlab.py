"""JupyterLab, a single page that talks over WebSockets, and what an agent does in it."""

import json

from harness.agent import Click, Key, Type, containing

from .application import PASSWORD, Application


class JupyterLab(Application):
    NAME = "jupyterlab"

    def start(self):
        self.files = self.folder / "files"
        self.files.mkdir()
        settings = self.folder / ".jupyter/lab/user-settings/@jupyterlab/apputils-extension"
        settings.mkdir(parents=True)
        (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
        self.serve(
            self.port, "jupyter-lab", "--no-browser", "--ip=127.0.0.1", f"--port={self.port}",
            f"--IdentityProvider.token={PASSWORD}", f"--ServerApp.root_dir={self.files}",
            f"--ServerApp.local_hostnames={self.host}", "--ServerApp.trust_xheaders=True",
            "--LabApp.extension_manager=readonly",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate")

    def notebooks_running(self):
        sessions = self.request("GET", "/api/sessions", params={"token": PASSWORD}).json()
        return [each["path"] for each in sessions]


def choose(agent, menu, entry):
    agent.do(f"open the menu {menu}", Click("menuitem", menu))
    agent.do(f"choose {entry}", Click("menuitem", containing(entry)))


def sum_uploaded_file(agent, lab, name):
    folder = lab.files / name
    folder.mkdir()
    agent.session.write(f"Uploads/{name}.txt", b"1200\n34\n")
    agent.open(lab.url(f"/lab/workspaces/{name}/tree/{name}"))
    agent.do("sign in", Click("textbox", containing("Password")), Type(PASSWORD), Key("Enter"))

    agent.do("open the file dialog", Click("button", "Upload Files"))
    agent.choose_file(f"/home/user/Uploads/{name}.txt")
    assert (folder / f"{name}.txt").read_text() == "1200\n34\n"

    agent.sees("tab", f"{name}.txt")
    agent.do("go back to the launcher", Click("tab", "Launcher"))
    agent.do("start a notebook", Click("button", containing("Python 3")))
    agent.do("write a cell", Click("textbox", ""),
             Type(f"sum(map(int, open('{name}.txt')))"))
    agent.do("run the cell", Key("shift+Enter"))
    agent.sees("text", "1234")
    agent.do("write and run another", Type("_ * 2"), Key("shift+Enter"))
    agent.sees("text", "2468")
    agent.do("save", Key("ctrl+s"))
    agent.sees("button", containing("Rename"))
    agent.do("name the notebook", Key("ctrl+a"), Type("total.ipynb"), Key("Enter"))
    cells = json.loads((folder / "total.ipynb").read_text())["cells"]
    assert [output["data"]["text/plain"] for cell in cells for output in cell["outputs"]] == [
        ["1234"], ["2468"]]

    agent.do("open the file's menu", Click("button", f"{name}.txt", button="right"))
    agent.do("duplicate the file", Click("menuitem", containing("Duplicate")))
    assert (folder / f"{name}-Copy1.txt").read_text() == "1200\n34\n"

    assert f"{name}/total.ipynb" in lab.notebooks_running()
    choose(agent, "File", "Close and Shut Down Notebook")
    agent.do("confirm", Click("button", containing("Ok")))
    assert f"{name}/total.ipynb" not in lab.notebooks_running()
    choose(agent, "File", "Log Out")
    agent.sees("text", containing("Successfully logged out"))


TASKS = [sum_uploaded_file]
