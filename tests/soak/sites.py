"""The simulation's two kinds of store, with what only real ones allow: a copy of the files, and a server's crash."""

import shutil
import subprocess

import psycopg

from tests.simulation.world import sites


class Folder(sites.Folder):
    def copy_to(self, place):
        shutil.copytree(self.location, place)

    def put_back(self, place):
        shutil.rmtree(self.location)
        shutil.copytree(place, self.location)


class Database(sites.Database):
    """A database on a server of the soak's own. Stopping that server is always a crash."""

    def __init__(self, server):
        super().__init__(server.url)
        self._server, self._data = server, server.folder / "data"

    def restart(self, meanwhile=lambda: None):
        self._server.stop()
        meanwhile()
        self._server.start()
        self._connection.close()
        self._connection = psycopg.connect(self.location, autocommit=True)

    def copy_to(self, place):
        self.restart(lambda: _copy_with_owners(self._data, place))

    def put_back(self, place):
        self.restart(lambda: shutil.rmtree(self._data) or _copy_with_owners(place, self._data))


def _copy_with_owners(source, target):
    subprocess.run(["cp", "-pR", source, target], check=True)
