"""Every task of every application, through both vendors' methods."""

import pytest
from harness.agent import VENDORS, Agent

from . import dokuwiki, gitea, jupyterlab, portal, roundcube

APPLICATIONS = {
    dokuwiki.DokuWiki: dokuwiki.TASKS,
    roundcube.Roundcube: roundcube.TASKS,
    gitea.Gitea: gitea.TASKS,
    jupyterlab.JupyterLab: jupyterlab.TASKS,
    portal.Portal: portal.TASKS,
}


@pytest.mark.parametrize("vendor", VENDORS)
@pytest.mark.parametrize("kind, task", [
    pytest.param(kind, task, id=f"{kind.NAME}-{task.__name__}")
    for kind, tasks in APPLICATIONS.items() for task in tasks])
def test_task(kind, task, vendor, new_session, sites):
    with kind(sites, seed=VENDORS.index(vendor)) as application:
        task(Agent(new_session(), vendor), application, "agent")
