"""One short task in a real application. scripts/test-apps has the rest."""

from apps.dokuwiki import DokuWiki, write_page
from harness.agent import Agent


def test_an_agent_writes_a_wiki_page(new_session, sites):
    with DokuWiki(sites) as wiki:
        write_page(Agent(new_session(), "anthropic"), wiki, "agent")
