"""A browser that tests drive by references, on pages that report what happens in them."""

import itertools
import json

from harness.server import wait_until

# A page tells its site of each click and change, by the nearest id. `heard` is the site's list.
REPORTER = """<!doctype html><meta charset=utf-8><script>
  let told = 0;
  const tell = (...what) =>
    fetch(`/told?at=${performance.timeOrigin + performance.now()}&n=${told++}`
          + "&what=" + encodeURIComponent(JSON.stringify(what)));
  for (const type of ["click", "change"])
    addEventListener(type, (event) => {
      const node = event.composedPath().find((each) => each.id);
      const value = /checkbox|radio/.test(node?.type) ? node.checked : node?.value;
      if (node && (type === "change" || !node.matches("input, select, textarea")))
        tell(event.isTrusted ? type : "untrusted", node.id, ...(type === "change" ? [value] : []));
    });
</script>"""


class Browser:
    def __init__(self, session, sites):
        self.session, self.call = session, session.call
        self.site = sites.add("page.test", {"/told": ""})
        self.other = sites.add("frame.test", {"/told": ""})
        self.numbers = itertools.count()

    def publish(self, body, foreign=False):
        site, path = self.other if foreign else self.site, f"/{next(self.numbers)}"
        site.pages[path] = REPORTER + body
        return site.url(path)

    def frame(self, body, style="", foreign=False):
        return f"<iframe src={self.publish(body, foreign)} style='{style}'></iframe>"

    def open(self, body):
        """Gives the references of all that is in the page, by name."""
        self.call("navigate", url=self.publish(body))
        return self.refs()

    def refs(self):
        items = self.call("accessibility", scope="page")["items"]
        return {item["name"]: item["ref"] for item in reversed(items)}

    def outline(self, **params):
        return self.call("accessibility", format="outline", **params)["text"]

    def run(self, script):
        """In the page's own world."""
        return self.call("evaluate", script=script).get("value")

    def heard(self):
        queries = [request.query
                   for request in self.site.received("/told") + self.other.received("/told")]
        queries.sort(key=lambda query: (float(query["at"]), int(query["n"])))
        return [json.loads(query["what"]) for query in queries]

    def hears(self, *event):
        wait_until(lambda: list(event) in self.heard())
