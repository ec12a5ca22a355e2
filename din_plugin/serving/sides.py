"""The two sides of a request: the candidates, and everything that they share."""

from din_plugin.data.layout import Input


def is_candidate(each: Input) -> bool:
    """Whether an input describes the candidate, and not the user, a history or the context."""
    return each.transform.group == "candidate" and not each.behaviour
