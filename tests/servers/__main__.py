"""Installs the programs that the tests would otherwise install as they go."""

from concurrent.futures import ThreadPoolExecutor

from syncline.stack.programs import MONGOD, REDIS_SERVER
from tests.deploy.chart import HELM
from tests.servers import kafka, packages
from tests.servers.files import WEED
from tests.servers.install import find, find_for_nobody
from tests.servers.mysql import MYSQLD
from tests.servers.native import INITDB

# `find_for_nobody` changes the environment, so nothing runs beside it.
find_for_nobody(INITDB)
with ThreadPoolExecutor() as pool:
    others = [pool.submit(packages.environment, pinned.stem) for pinned in packages.PINNED.iterdir()]
    others += [
        pool.submit(kafka.jars),
        *(pool.submit(find, each) for each in (MONGOD, REDIS_SERVER, MYSQLD, WEED, HELM)),
    ]
    find(kafka.JAVA)
    for other in others:
        other.result()
