"""A shop's made-up requests, and the figures for them in plain Python."""

import json
import math
import random
from collections import defaultdict
from datetime import UTC, datetime
from decimal import ROUND_HALF_UP, Decimal

from support import FIREFOX

NOON, GAP = 1_709_640_000, 1800
PAGES = ["/", "/a", "/b", "/cart", "/pay", "/app.js"]
REFERRERS = {"https://www.google.com/": "search", "https://shop.example/": "internal", "": "direct"}
VALUES = ["0.1", "0.2", "19.99", "-5", "100", "1e-05", "n/a", None, None]
STEPS = {"page=/a": "/a", "page=/cart": "/cart", "page=/pay method=POST": "/pay"}


def random_requests(seed, count=150, visitors=6):
    """Few visitors and few times, so that there are ties, and pauses of just the gap and of a second more."""
    chance = random.Random(seed)
    times = [NOON + day * 4 * 86_400 + 900 * step + late for day in range(3) for step in range(9) for late in (0, 1)]
    return [
        {
            "ip": f"203.0.113.{chance.randrange(visitors)}",
            "time": chance.choice(times),
            "page": (page := chance.choice(PAGES)),
            "method": "POST" if page == "/pay" else "GET",
            "referrer": chance.choice(list(REFERRERS)),
            "bytes": chance.randrange(5),
            "order_value": chance.choice(VALUES),
        }
        for _ in range(count)
    ]


def as_log(requests):
    def line(request):
        fields = {"time": datetime.fromtimestamp(request["time"], UTC).isoformat(), "remote_addr": request["ip"]}
        fields |= {"uri": request["page"], "method": request["method"], "status": 200, "host": "shop.example"}
        fields |= {"body_bytes_sent": request["bytes"], "http_referer": request["referrer"]}
        return json.dumps(fields | {"http_user_agent": FIREFOX, "order_value": request["order_value"]}) + "\n"

    return "".join(map(line, requests))


def with_visits(requests):
    """Gives each request its `visit`, which is a list of page views, and its visitor's `first` visit."""
    requests, visits = [dict(each) for each in requests], defaultdict(list)
    for each in requests:
        each["is_view"] = each["method"] == "GET" and each["page"] != "/app.js"
        each["channel"] = REFERRERS[each["referrer"]]
        each["week"] = f"{datetime.fromtimestamp(each['time'], UTC):%G-W%V}"
    for view in sorted((each for each in requests if each["is_view"]), key=lambda each: (each["time"], each["page"])):
        own = visits[view["ip"]]
        if not own or view["time"] - own[-1][-1]["time"] > GAP:
            own.append([])
        elif own[-1]:
            view["previous_page"], own[-1][-1]["next_page"] = own[-1][-1]["page"], view["page"]
        own[-1].append(view)
    for each in requests:
        begun = [visit for visit in visits[each["ip"]] if visit[0]["time"] <= each["time"]]
        each["visit"] = begun[-1] if begun and each["time"] - begun[-1][-1]["time"] <= GAP else None
        each["first"] = next(iter(visits[each["ip"]]), None)
    return requests


def key_of(request, name):
    which, _, field = name.rpartition(".")
    if name in ("entry_page", "exit_page"):
        return key_of(request, name.replace("_", ".")) if request["is_view"] else None
    if name == "returning":
        return str(request["visit"] is not request["first"]).lower() if request["is_view"] else None
    if not which:
        return request.get(name)
    if not (visit := request["first" if which == "first" else "visit"]):
        return None
    edge, pick = (visit[-1], max) if which == "exit" else (visit[0], min)
    tied = [view for view in visit if (view["time"], view["page"]) == (edge["time"], edge["page"])]
    return pick((str(view[field]) for view in tied if view[field] is not None), default=None)


def figure_of(requests, measure):
    visits = list({id(each["visit"]): each["visit"] for each in requests if each["is_view"]}.values())
    usual = {
        "pv": len(requests),
        "uv": len({each["ip"] for each in requests}),
        "viewers": len({each["ip"] for each in requests if each["is_view"]}),
        "visits": len(visits),
        "bounces": sum(len(visit) == 1 for visit in visits),
        "visit_s": visits
        and math.floor(sum(each[-1]["time"] - each[0]["time"] for each in visits) / len(visits) + 0.5),
    }
    if measure in usual:
        return None if usual[measure] == [] else usual[measure]
    function, field = measure.removesuffix(")").split("(")
    values = [value for each in requests if (value := key_of(each, field)) is not None]
    numbers = sorted(Decimal(value) for value in values if value != "n/a") if function != "distinct" else []
    if function in ("distinct", "sum"):
        return len(set(values)) if function == "distinct" else float(sum(numbers))
    if not numbers:
        return None
    if function == "avg":
        return float((sum(numbers) / len(numbers)).quantize(Decimal("0.0001"), ROUND_HALF_UP))
    percent = {"min": 0, "max": 100}.get(function) if function[0] == "m" else int(function[1:])
    return float(numbers[max(1, math.ceil(len(numbers) * percent / 100)) - 1])


def plain_table(requests, dimension, measures):
    groups = defaultdict(list)
    for each in requests:
        groups[tuple(key_of(each, name) for name in dimension.split("+"))].append(each)
    return {key: [figure_of(group, name) for name in measures] for key, group in groups.items()}


def plain_funnel(requests, dimension=None):
    """For each key, the visits that reach each of STEPS."""
    visits, reached = defaultdict(list), defaultdict(lambda: [0] * len(STEPS))
    for each in requests:
        visits[id(each["visit"])] += [each] if each["visit"] else []
    for own in visits.values():
        since, key = 0, None
        for number, page in enumerate(STEPS.values()):
            if not (passing := [each for each in own if each["page"] == page and each["time"] >= since]):
                break
            since = min(each["time"] for each in passing)
            if dimension and not number:
                key = min(key_of(each, dimension) for each in passing if each["time"] == since)
            reached[key][number] += 1
    return dict(reached)
