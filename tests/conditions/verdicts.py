from hypothesis import settings

from routerapp.conditions.errors import UnreadableError

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def verdict_of(helper, *arguments):
    try:
        return helper(*arguments)
    except UnreadableError:
        return None
