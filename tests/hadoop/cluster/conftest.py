import time

import pytest
from hdfs_native import Client, WriteOptions
from minihdfs import MiniHdfs
from support import program


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    program("java")
    cluster = MiniHdfs(tmp_path_factory.mktemp("hdfs"))
    cluster.client = Client(cluster.url)

    def put(path, content, tries=6):
        try:
            with cluster.client.create(path, WriteOptions(block_size=1 << 20, replication=1, overwrite=True)) as file:
                file.write(content if isinstance(content, bytes) else content.encode())
        except RuntimeError:
            # With blocks this small the writer can outrun a cold DataNode's reports, and it does not wait for them.
            if tries == 1:
                raise
            time.sleep(1)
            return put(path, content, tries - 1)
        return cluster.url + path

    cluster.put = put
    yield cluster
    cluster.stop()
