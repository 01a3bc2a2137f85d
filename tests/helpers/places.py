"""Small .mmdb databases, made for a test."""

from mmdb_writer import MMDBWriter
from netaddr import IPSet


def database(path, kind, records):
    writer = MMDBWriter(ip_version=6, ipv4_compatible=True, database_type=kind)
    for network, record in records.items():
        writer.insert_network(IPSet([network]), record)
    path.parent.mkdir(parents=True, exist_ok=True)
    writer.to_db_file(str(path))
    return path


def place(country, province):
    return {
        "country": {"iso_code": country},
        "subdivisions": [{"names": {"en": province}}],
        "city": {"names": {"en": "Town"}},
    }
