"""The pages of a listing hold what the whole listing does, each item once."""

from adx_conformance.oracles.oracle import Oracle, Ruling, Turn
from adx_conformance.scenarios.scenario import Answer
from adx_conformance.values import pointers
from adx_conformance.values.difference import Difference, shown


class Pages(Oracle):
    """It judges a walk over the pages that lies between two equal listings of one page each."""

    checks = {"value": "wrong result"}

    _whole: list[str] | None = None
    _walk: tuple[str, ...] = ()
    # The token that leads on from the walk. It is empty once the walk has ended.
    _next: object = None

    def judge(self, turn: Turn) -> Ruling | None:
        if not (self.scenario.quiet and (page := _page(turn.answer))):
            return None
        at, names, following = page
        if token := turn.exchange.call.args.get("pageToken"):
            if token == self._next:
                self._walk, self._next = (*self._walk, *names), following
        elif following:
            self._walk, self._next = tuple(names), following
        else:
            whole, walk = sorted(names), sorted(self._walk)
            is_comparable = self._next == "" and whole == self._whole
            self._whole, self._next = whole, None
            if is_comparable:
                wanted = f"pages that add up to {shown(whole)}"
                wrong = Difference("value", f"{at}/items", walk, whole, wanted)
                return Ruling([] if walk == whole else [wrong])
        return None


def _page(answer: Answer) -> tuple[str, list[str], object] | None:
    """Where in the answer the page is, the ids on it, and its token."""
    for at, page in ("", answer.json), ("/data", answer.result):
        if isinstance(items := pointers.resolve(page, "/items"), list):
            names = (pointers.resolve(item, "/id") or pointers.resolve(item, "/snapshotId") for item in items)
            return at, list(map(str, names)), pointers.resolve(page, "/nextPageToken")
    return None
