import pytest
from hdfs_native import Client, WriteOptions
from minihdfs import MiniHdfs
from support import program


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    program("java")
    cluster = MiniHdfs(tmp_path_factory.mktemp("hdfs"))
    cluster.client = Client(cluster.url)

    def put(path, content):
        with cluster.client.create(path, WriteOptions(block_size=1 << 20)) as file:
            file.write(content if isinstance(content, bytes) else content.encode())
        return cluster.url + path

    cluster.put = put
    yield cluster
    cluster.stop()
