"""Country, province, city and network of an address, from .mmdb databases."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import polars as pl

from aggregators.dictionary import Derivation
from logtop.errors import InputError
from logtop.folders import data_folder

GEO_DIMENSIONS = ("country", "province", "city", "asn")
GEO_HELP = "Run `logtop geoip download`, or give an .mmdb file with --geoip."
_SYSTEM_FOLDERS = ("/var/lib/GeoIP", "/usr/share/GeoIP", "/usr/local/share/GeoIP", "/opt/homebrew/var/GeoIP")
_PART_SEPARATOR = "\x1f"


def installed_databases() -> tuple[str, ...]:
    """The readable ones in the usual folders, the user's own first."""
    folders = filter(os.path.isdir, (data_folder(), *_SYSTEM_FOLDERS))
    paths = (
        os.path.join(folder, name)
        for folder in folders
        if os.access(folder, os.R_OK)
        for name in sorted(os.listdir(folder))
    )
    return tuple(path for path in paths if path.endswith(".mmdb") and os.access(path, os.R_OK))


def geo_derivations(paths: Sequence[str]) -> dict[str, Derivation]:
    if not paths:
        return {}
    from logtop.enrich.mmdb import Database

    databases = [Database(path) for path in paths]
    networks = [database for database in databases if database.is_of_kind("asn", "isp")]
    countries = [
        database for database in databases if database.is_of_kind("country") and not database.is_of_kind("city")
    ]
    cities = [database for database in databases if database not in networks + countries]
    derivations = {}
    if cities or countries:
        # One look-up per address serves all three.
        derivations["_place"] = Derivation("ip", _first_answer(cities + countries, _place))
        for part, name in enumerate(GEO_DIMENSIONS[: 3 if cities else 1]):
            derivations[name] = Derivation("_place", _part_of_place(part))
    if networks:
        derivations["asn"] = Derivation("ip", _first_answer(networks, _network))
    return derivations


def _first_answer(databases: list[Any], describe: Callable[[Any], str | None]) -> Callable[[pl.Series], pl.Series]:
    def look_up(addresses: pl.Series) -> pl.Series:
        answers = addresses.clear(len(addresses))
        for database in databases:
            if len(missing := answers.is_null().arg_true()):
                try:
                    answers = answers.scatter(missing, database.describe(addresses.gather(missing), describe))
                except (AttributeError, TypeError, KeyError, IndexError):
                    raise InputError(f"{database.path}: its records are not those of a City or ASN database.") from None
        return answers

    return look_up


def _part_of_place(part: int) -> Callable[[pl.Series], pl.Series]:
    return lambda places: places.str.split(_PART_SEPARATOR).list.get(part).replace("", None)


def _place(record: Any) -> str | None:
    """Each name comes with those above it, so that places of one name stay apart."""

    def name(part: Any) -> str:
        return str(part.get("names", {}).get("en", ""))

    country = record.get("country", {}).get("iso_code", "")
    province = name((record.get("subdivisions") or [{}])[0])
    city = name(record.get("city", {}))
    province_key = province and ", ".join(filter(None, (province, country)))
    city_key = city and ", ".join(filter(None, (city, province, country)))
    return _PART_SEPARATOR.join((country, province_key, city_key)) if country or province or city else None


def _network(record: Any) -> str | None:
    number = record.get("autonomous_system_number")
    return f"AS{number} {record.get('autonomous_system_organization', '')}".strip() if number else None
