"""A site that signs its users in through a popup, with oidc-client-ts and Gitea as the provider."""

import json
import pathlib
import shutil

from harness.agent import Click, Key, Type
from harness.packages import NODE_MODULES

from .application import Application
from .gitea import Gitea, enter_password, sign_out

PAGES = pathlib.Path(__file__).parent / "portal_pages"


class Portal(Application):
    """It starts a `gitea` of its own, so no other may run meanwhile."""

    NAME = "portal"

    def __init__(self, sites, seed=0):
        super().__init__(sites, seed)
        self.installed = NODE_MODULES / "oidc-client-ts"

    def start(self):
        self.gitea = self.enter_context(Gitea(self.sites, self.seed + 1))
        callback = self.url("/callback.html")
        client = self.gitea.api("POST", "/user/applications/oauth2", name="Portal",
                                redirect_uris=[callback], confidential_client=False)
        settings = {"authority": self.gitea.url(""), "client_id": client["client_id"],
                    "redirect_uri": callback, "scope": "openid profile write:user"}
        pages = shutil.copytree(PAGES, self.folder / "pages")
        shutil.copy(self.installed / "dist/browser/oidc-client-ts.min.js", pages)
        (pages / "settings.js").write_text(f"const settings = {json.dumps(settings)};")
        self.serve(self.port, "python3", "-m", "http.server", "--bind", "127.0.0.1",
                   "--directory", pages, self.port)


def sign_in_by_popup(agent, portal, name):
    portal.gitea.add_user(name)
    agent.open(portal.url())
    agent.do("open the popup", Click("button", "Sign in with Gitea"))
    enter_password(agent, name)
    agent.do("authorize the portal", Click("button", "Authorize Application"))
    agent.sees("heading", f"Signed in as {name}")
    agent.do("save with the token", Click("textbox", "Location"), Type(f"Desk of {name}"),
             Key("Enter"))
    assert portal.gitea.api("GET", f"/users/{name}")["location"] == f"Desk of {name}"
    agent.sees("heading", "Saved")
    agent.open(portal.gitea.url(f"/{name}"))
    agent.sees("text", f"Desk of {name}")
    sign_out(agent)


TASKS = [sign_in_by_popup]
