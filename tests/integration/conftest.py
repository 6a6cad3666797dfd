import time
from contextlib import ExitStack

import pytest

from lab import Lab


@pytest.fixture
def new_lab():
    with ExitStack() as labs:
        yield lambda hosts, **options: labs.enter_context(Lab(hosts, **options))


@pytest.fixture
def assert_nothing_left():
    def check(lab, *, but=()):
        deadline = time.monotonic() + 30  # what the docs promise
        while time.monotonic() < deadline:
            left = {name: lines for name, lines in lab.our_processes().items() if name not in but}
            if not left:
                return
            time.sleep(0.2)
        raise AssertionError(f"Still running: {left}")

    return check
