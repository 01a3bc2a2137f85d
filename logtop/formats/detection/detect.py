"""Which format a file is in, from a sample of its lines."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import compress

import polars as pl

from logtop.errors import UsageError
from logtop.formats.base import Explanation, Format
from logtop.formats.detection import classic
from logtop.formats.detection.fitting import fitted, is_outdated
from logtop.formats.detection.fixed import FIXED
from logtop.formats.detection.headers import detect_table, detect_w3c
from logtop.formats.detection.keys import detect_json
from logtop.formats.detection.sample import Detected, Hints, Sample
from logtop.formats.envelopes.documents import indent_of_records
from logtop.formats.envelopes.finding import peel
from logtop.formats.envelopes.kinds import Indented
from logtop.formats.envelopes.opening import Envelope
from logtop.formats.envelopes.run_together import hold_several
from logtop.formats.inference.layouts import COMBINED, infer
from logtop.formats.splitting.jobs import WordsFormat
from logtop.formats.splitting.layout import Layout
from logtop.formats.splitting.pasted import is_pasted, pasted_format
from logtop.formats.splitting.patterns import PatternFormat

#: Each name that --format takes, and what it stands for.
FORMATS = {
    "combined": "nginx and Apache, also with a virtual host or more fields",
    "common": "The same without referrer and agent",
    "inferred": "Any other layout of text, read by what its values are",
    "ingress-nginx": "The Kubernetes ingress controller",
    "traefik": "Traefik's common log",
    "proxy-manager": "Nginx Proxy Manager",
    "ssl-request": "Apache's ssl_request_log",
    "haproxy": "HAProxy's HTTP log",
    "envoy": "Envoy's default log",
    "istio": "Istio's default Envoy log",
    "squid": "Squid's native log",
    "alb": "AWS Application Load Balancer",
    "elb": "AWS Classic Load Balancer",
    "s3": "Amazon S3 server access log",
    "aliyun-cdn": "Alibaba Cloud CDN",
    "tencent-cdn": "Tencent Cloud CDN",
    "huawei-cdn": "Huawei Cloud CDN",
    "uwsgi": "uWSGI's request log",
    "uvicorn": "Uvicorn's access log",
    "django": "Django's development server",
    "morgan": "Express's morgan: dev, tiny and short",
    "w3c": "W3C extended, as IIS and Tomcat write it; IIS's usual fields need no #Fields",
    "cloudfront": "Amazon CloudFront's W3C log",
    "json": "JSON objects: Caddy, Traefik, nginx, Envoy, Tomcat, pino-http, CDNs, or keys that can be told",
    "csv": "Commas, semicolons or bars, with a header or without",
    "tsv": "The same with tabs",
    "hive": "Hive text, with \\x01 between columns and \\N for null",
    "ip-page": "192.168.1.1 /home",
    "date-url": "2019/05/29 example.com/home",
    "flow": "Phone traffic: the phone second, then upload, download and status last",
    "track": "Page tracking, 30 or more columns: URL, guid, IP, time and province id",
    "counts": "A key, then numbers: the output of an earlier job",
    "words": "Any text, split on white space",
}
_TABLES = ("csv", "tsv", "hive")


def check_format(name: str | None) -> None:
    """Raises UsageError unless the value of --format is a known name, or a server's format that can be read."""
    if name and name not in FORMATS:
        if not is_pasted(name):
            raise UsageError(
                f"unknown format '{name}'. Paste a log_format or LogFormat, or pick from: {', '.join(FORMATS)}"
            )
        pasted_format(name)


def _fixed(sample: Sample) -> Detected | None:
    asked = sample.hints.format
    candidates = [each.format for each in FIXED if (each.name == asked if asked else re.search(each.sign, sample.text))]
    counts = [sample.matching(format.patterns[0]) for format in candidates]
    if not any(counts):
        return next((Detected(format) for format in candidates if asked and sample.accepted_by(format)), None)
    best = candidates[counts.index(max(counts))]
    if best.name == "morgan" and not asked and best.layout and not sample.matching(best.layout.whole_pattern()):
        # Its formats hold so little that people add to them, and the time and the client may be in what follows.
        return _inferred(sample, needs_method=True) or Detected(best)
    return Detected(best)


def _inferred(sample: Sample, *, needs_method: bool) -> Detected | None:
    lines = [line for line in (sample.requests if needs_method else sample.lines) if not line.startswith('{"')]
    lines = list(compress(lines, ~hold_several(pl.Series(lines, dtype=pl.String))))
    if not lines or not (format := infer(lines, sample.hints.fields)[0]):
        return None
    count = sample.accepted_by(format)
    is_proven = count and ("method" in format.provides if needs_method else sample.is_most(count))
    return Detected(format) if is_proven else None


def _stock(sample: Sample) -> Detected | None:
    """Tries the stock combined format, for a line or two that are too broken to infer anything from."""
    format = PatternFormat.of("combined", Layout.parse(COMBINED))
    return Detected(format) if sample.requests and sample.accepted_by(format) else None


def _with_header(sample: Sample) -> Detected | None:
    return detect_table(sample) if sample.requests and sample.lines[0] not in sample.requests else None


#: The detectors, surest first, each with the names that --format knows it by. Those of the first group may fit only
#: some lines.
_Detector = tuple[tuple[str, ...], Callable[[Sample], Detected | None]]
_OF_REQUESTS: tuple[_Detector, ...] = (
    (("w3c", "cloudfront"), detect_w3c),
    (("json",), detect_json),
    (tuple(fixed.name for fixed in FIXED), _fixed),
    ((), classic.detect_own_report),
    (_TABLES, _with_header),
    (("combined", "common", "inferred"), partial(_inferred, needs_method=True)),
    (("combined", "common"), _stock),
)
_OF_COLUMNS: tuple[_Detector, ...] = (
    (("flow",), classic.detect_flow),
    (("date-url",), classic.detect_date_url),
    (("ip-page",), classic.detect_two_columns),
    (_TABLES, detect_table),
    (("track",), classic.detect_track),
    (("counts",), classic.detect_counts),
    (("inferred", *_TABLES), partial(_inferred, needs_method=False)),
    ((), partial(detect_table, least_roles=1)),
)


def detect(
    text: bytes, hints: Hints, configured: tuple[Format, ...] = (), *, only_requests: bool = False
) -> Detected | None:
    """Finds the format of some text, or gives None. Raises Ambiguous if it can be read in two ways.

    `configured` holds the formats that the server is known to write to this file.
    """
    if hints.format == "words":
        return Detected(WordsFormat())
    samples = list(opened_samples(text, hints))[::-1]
    if hints.format and hints.format not in FORMATS:
        pasted = replace(pasted_format(hints.format), explanation=Explanation(("--format", hints.format)))
        fit = _best_fit([pasted], samples, 0) or _best_fit(filter(None, [pasted.lenient()]), samples, 0)
        return fit and _fitted(Detected(pasted), fit[1])
    fit = None if hints.format or hints.columns else _best_fit(configured, samples, 0.5)
    if fit and not is_outdated(*fit):
        return _fitted(Detected(fit[0]), fit[1])
    if not samples[0].lines:
        return None
    if samples[0].envelope.is_indented and not samples[0].requests:  # its keys and values are no columns
        return (detected := detect_json(samples[0])) and _fitted(detected, samples[0])
    if hints.columns:
        return (detected := detect_table(samples[0])) and _fitted(detected, samples[0])
    # A container's output mixes kinds of line, so a format that fits only a few must let the others try.
    minorities = []
    for names, detector in _OF_REQUESTS if only_requests else _OF_REQUESTS + _OF_COLUMNS:
        if hints.format and hints.format not in names:
            continue
        # What looks like an envelope may be the first columns of a fixed format.
        for sample in samples if detector is _fixed else samples[:1]:
            if sample.lines and (detected := detector(sample)):
                count = sample.accepted_by(detected.format)
                detected = replace(detected, misfits=len(sample.requests) - count)
                if detector is detect_w3c or detected.header_lines or 2 * count > len(sample.lines):
                    return _fitted(detected, sample)
                minorities.append((count, detected, sample))
    return _fitted(*max(minorities, key=lambda minority: minority[0])[1:]) if minorities else None


def opened_samples(text: bytes, hints: Hints) -> Iterator[Sample]:
    """Yields a sample of the text as it is, and then from within each further envelope that is found."""
    indent = indent_of_records(text)
    unfolding = Envelope(() if indent is None else (Indented(indent),))
    outer = Sample.within(unfolding, text, hints) if unfolding else Sample.of(text, hints)
    # Lines in a rare envelope are read as another format; but with --format there is no other.
    for envelope, lines in peel(outer.head + outer.spread, 0 if hints.format else 0.2, unfolding.layers):
        if envelope.splits_lines and not unfolding:
            yield Sample.within(envelope, text, hints)
        else:
            yield Sample(lines[: len(outer.head)], lines[len(outer.head) :], hints, envelope)


def _best_fit(formats: Iterable[Format], samples: list[Sample], least: float) -> tuple[Format, Sample] | None:
    """Finds the format and the sample in which most lines fit, if that is over the `least` share of requests."""
    fits = [(sample.accepted_by(format), format, sample) for format in formats for sample in samples]
    best = max(fits, key=lambda fit: fit[0], default=None)
    return best[1:] if best and best[0] > least * len(best[2].requests) else None


def _fitted(detected: Detected, sample: Sample) -> Detected:
    return replace(detected, format=fitted(replace(detected.format, envelope=sample.envelope), sample))
