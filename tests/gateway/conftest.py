import pytest
from anyio.from_thread import start_blocking_portal

from routerapp.gateway.tenants.directory import Directory
from routerapp.store.thread import StoreThread


class Worker(StoreThread):
    """A directory, with the names of the jobs that it gave its thread."""

    def __init__(self, portal):
        super().__init__("reader")
        self.portal, self.reads, self.directory = portal, [], Directory(self, self, lambda *_: None)

    def run(self, job, *arguments):
        self.reads.append(job.__name__)
        return super().run(job, *arguments)

    def principal(self, token):
        return self.portal.call(self.directory.authenticate, "acme", token)[1]


@pytest.fixture
def worker(transactional_db):
    with start_blocking_portal() as portal:
        started = portal.call(Worker, portal)
        yield started
        portal.call(started.directory.close)
        portal.call(started.close)
