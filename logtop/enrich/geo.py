"""Country, province, city and network of an address, from .mmdb databases."""

import glob
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import polars as pl

from aggregators.columns.per_key import Derivation
from logtop.errors import InputError
from logtop.folders import data_folder

if TYPE_CHECKING:
    from logtop.enrich.mmdb import Database

GEO_DIMENSIONS = ("country", "province", "city", "asn")
GEO_HELP = "Run `logtop geoip download`, or give an .mmdb file with --geoip."
_SYSTEM_FOLDERS = ("/var/lib/GeoIP", "/usr/share/GeoIP", "/usr/local/share/GeoIP", "/opt/homebrew/var/GeoIP")
_PART_SEPARATOR = "\x1f"


def installed_databases() -> tuple[str, ...]:
    """Lists the readable .mmdb files in the usual folders, the user's own first."""
    paths = (
        os.path.join(folder, name)
        for folder in (data_folder(), *_SYSTEM_FOLDERS)
        for name in sorted(glob.glob("*.mmdb", root_dir=folder, include_hidden=True))
    )
    return tuple(path for path in paths if os.access(path, os.R_OK))


def credit_for(paths: Sequence[str]) -> str:
    """Gives the credit that DB-IP's licence asks of a report, or "" if none of these databases is DB-IP's."""
    from logtop.enrich.mmdb import Database

    for path in paths:
        with suppress(InputError):
            if re.search("(?i)db-?ip", f"{Database(path).kind} {os.path.basename(path)}"):
                return "IP Geolocation by DB-IP (db-ip.com), under CC BY 4.0."
    return ""


def geo_derivations(paths: Sequence[str], language: str = "en", *, is_found: bool) -> dict[str, Derivation]:
    """Opens the databases, and gives a derivation for each dimension that they have.

    A damaged database raises InputError. With `is_found`, which means that the user did not name it, it is left out
    with a warning.
    """
    if not paths:
        return {}
    from logtop.enrich.mmdb import Database

    troubles: list[str] = []

    def give_up(error: InputError) -> None:
        if not is_found:
            raise error
        troubles.append(f"left out {error}")

    #: For each dimension, the databases whose records have it.
    having: dict[str, list[Database]] = {name: [] for name in GEO_DIMENSIONS}
    for path in paths:
        try:
            database = Database(path)
            names = _dimensions_in(database)
        except InputError as error:
            give_up(error)
            continue
        if not names and not is_found:
            raise InputError(
                f"{path}: its records have no places and no networks. Give a City, Country or ASN database."
            )
        for name in names:
            having[name].append(database)

    def first_answer(databases: list[Database], describe: Callable[[Any], str | None]) -> Derivation:
        def look_up(addresses: pl.Series) -> pl.Series:
            answers = addresses.clear(len(addresses))
            for database in list(databases):
                if len(missing := answers.is_null().arg_true()):
                    try:
                        answers = answers.scatter(missing, database.describe(addresses.gather(missing), describe))
                    except InputError as error:
                        give_up(error)
                        databases.remove(database)
            return answers

        return Derivation("ip", look_up, troubles)

    # A dummy derivation, so that `troubles` reach the user even when every database was left out.
    derivations = {"_nowhere": first_answer([], _place)}
    if places := list(dict.fromkeys(having["city"] + having["province"] + having["country"])):
        derivations["_location"] = first_answer(
            places, partial(_place, language=language)
        )  # one look-up per address serves all three
        for part, name in enumerate(GEO_DIMENSIONS[: 3 if having["city"] or having["province"] else 1]):
            derivations[name] = Derivation("_location", _part_of_place(part))
    if having["asn"]:
        derivations["asn"] = first_answer(having["asn"], _network)
    return derivations


def _dimensions_in(database: "Database") -> set[str]:
    """Tells a database's dimensions from its records, since makers name their databases as they please."""
    names = {"city"} if re.search("(?i)city|enterprise", database.kind) else set()
    for record in database.some_records():
        parts = [*(_place(record) or _PART_SEPARATOR * 2).split(_PART_SEPARATOR), _network(record)]
        names |= {name for name, part in zip(GEO_DIMENSIONS, parts, strict=True) if part}
    return names


def _part_of_place(part: int) -> Callable[[pl.Series], pl.Series]:
    return lambda places: places.str.split(_PART_SEPARATOR).list.get(part).replace("", None)


def _place(record: Any, language: str = "en") -> str | None:
    """Joins a record's country, province and city. Each includes those above it, to keep namesakes apart."""

    country = _first(record, "country.iso_code", "country_code", "country")
    province = _first(record, f"subdivisions.0.names.{language}", "subdivisions.0.names.en", "region", "state1")
    city = _first(record, f"city.names.{language}", "city.names.en", "city")
    province_key = province and ", ".join(filter(None, (province, country)))
    city_key = city and ", ".join(filter(None, (city, province, country)))
    return _PART_SEPARATOR.join((country, province_key, city_key)) if country or province or city else None


def _network(record: Any) -> str | None:
    number = _first(record, "autonomous_system_number", "traits.autonomous_system_number", "asn").removeprefix("AS")
    owner = _first(record, "autonomous_system_organization", "traits.autonomous_system_organization", "as_name", "name")
    return f"AS{number} {owner}".strip() if number else None


def _first(record: Any, *paths: str) -> str:
    """Gives the first text or number at these paths. MaxMind's and DB-IP's records are nested, and IPinfo's flat."""
    for path in paths:
        value = record
        for key in path.split("."):
            value = (
                value.get(key) if isinstance(value, dict) else value[0] if isinstance(value, list) and value else None
            )
        if value and isinstance(value, str | int):
            return str(value)
    return ""
