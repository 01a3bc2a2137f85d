"""Writes the made-up logs in sample_logs/. The same seed gives the same bytes."""

import json
import random
import re
from datetime import UTC, datetime
from pathlib import Path

from aggregators.columns.moments import reading
from logtop.demo import Scenario, Shop

FOLDER = Path(__file__).resolve().parent.parent / "sample_logs"
CHINA = 8 * 3600
PROVINCES = ("Shanghai", "Beijing", "Guangdong", "Zhejiang", "Sichuan", "Hubei")


def at(day: int, hour: int, minute: int) -> int:
    return int(datetime(2025, 3, day, hour, minute, tzinfo=UTC).timestamp()) - CHINA


def write(name: str, lines: list[str]) -> None:
    (FOLDER / name).write_text("".join(f"{line.rstrip(chr(10))}\n" for line in lines), encoding="utf-8")


def error_line(connection: int, second: int, request_line: str) -> str:
    """What nginx would have written to its error log about a request."""
    client, request, status = re.findall(r'^(\S+).*? "(.*?)" (\d+)', request_line)[0]
    text = {
        "404": f'open() "/srv/shop{request.split()[1].partition("?")[0]}" failed (2: No such file or directory)',
        "502": "connect() failed (111: Connection refused) while connecting to upstream",
    }.get(status)
    head = f"{reading(second, CHINA):%Y/%m/%d %H:%M:%S} [error] 812#812: *{connection}"
    return f'{head} {text}, client: {client}, server: shop.example, request: "{request}"' if text else ""


def shop_lines() -> list[str]:
    """Six weeks of a shop that logs JSON, with the value of each order."""
    chance, requests = random.Random(2), []
    referrers = ["https://www.google.com/"] * 4 + ["https://www.reddit.com/", "https://news.example/", "", "", "mail"]
    for number in range(1, 241):
        ip, start = f"203.0.113.{number}", at(3, 9, 0) + chance.randrange(40 * 86_400)
        agent = chance.choice(("Mozilla/5.0 (iPhone) Mobile Safari/604.1", "Mozilla/5.0 (X11; Linux) Firefox/133.0"))
        while start < at(3, 0, 0) + 42 * 86_400:
            came_from = chance.choice(referrers)
            pages = ["/"] * chance.randrange(2) + [f"/products/{chance.randint(1, 9)}", "/cart", "/pay"]
            pages = pages[: chance.choices(range(1, 5), (2, 2, 2, 9) if came_from == "mail" else (4, 3, 2, 1))[0]]
            for place, page in enumerate(pages):
                is_mail = came_from == "mail" and not place
                request: dict[str, object] = {
                    "time": f"{reading(second := start + 70 * place, CHINA).isoformat()}+08:00",
                    "remote_addr": ip,
                    "host": "shop.example",
                    "method": "POST" if page == "/pay" else "GET",
                    "uri": page + "?utm_source=newsletter" * is_mail,
                    "status": 200,
                    "request_time": chance.randint(8, 900 if page == "/pay" else 150) / 1000,
                    "http_referer": "https://shop.example/" if place else "" if is_mail else came_from,
                    "http_user_agent": agent,
                }
                order = {"order_value": chance.randint(900, 12_000) / 100, "user_id": 1000 + number}
                requests.append((second, json.dumps(request | (order if page == "/pay" else {}))))
            start += chance.randrange(86_400, 16 * 86_400) if chance.random() < 0.5 else 99 * 86_400
    return [line for _, line in sorted(requests)]


def main() -> None:
    end = at(5, 19, 40)
    shop = Shop(Scenario(0.032, range(at(5, 14, 5), at(5, 14, 50)), range(at(5, 19, 19), end), CHINA), seed=4)
    lines = [(second, line) for second in range(at(4, 0, 0), end) for line in shop.lines(second)]
    write("access.log", [line for _, line in lines])
    write("error.log", [text for number, each in enumerate(lines) if (text := error_line(number, *each))])

    chance = random.Random(1)
    moments = sorted(chance.randrange(at(5, 9, 0), at(5, 12, 0)) for _ in range(40))
    hits = [
        (
            second,
            f"203.0.113.{chance.randint(1, 12)}",
            chance.choice(["/", "/", "/cart", "/products/7", "/login"]),
            chance.choice([200] * 7 + [404, 500]),
            chance.randint(200, 9000),
        )
        for second in moments
    ]
    write(
        "common.log",
        [
            f'{ip} - - [{reading(second):%d/%b/%Y:%H:%M:%S} +0000] "GET {page} HTTP/1.1" {status} {size}'
            for second, ip, page, status, size in hits
        ],
    )
    write("ip-page.txt", [f"{ip} {page}" for _, ip, page, _, _ in hits])
    write(
        "hits.csv",
        ["time,ip,url,status,bytes", *(",".join(map(str, (reading(second), *rest))) for second, *rest in hits)],
    )
    write(
        "iis.log",
        [
            "#Fields: date time c-ip cs-uri-stem sc-status sc-bytes",
            *(" ".join(map(str, (reading(second), *rest))) for second, *rest in hits),
        ],
    )
    write(
        "caddy.json",
        [
            json.dumps(
                {
                    "ts": second,
                    "request": {"client_ip": ip, "method": "GET", "uri": page},
                    "duration": size / 1e5,
                    "size": size,
                    "status": status,
                }
            )
            for second, ip, page, status, size in hits
        ],
    )
    flows, tracks = [], []
    for second, ip, page, status, size in hits:
        host = chance.choice(["video.example", "maps.example", ""])
        phone = f"138001380{chance.randint(0, 9):02}"
        flows.append(
            "\t".join(
                map(str, (second * 1000, phone, "00-00-5E-00-53-01", ip, host, "", 4, 6, size // 9, size * 3, status))
            )
        )
        cells = [""] * 36
        cells[1], cells[5], cells[13] = f"http://shop.example{page}", f"G{chance.randint(1, 15):03}", ip
        cells[0], cells[17], cells[23] = (
            str(second),
            str(reading(second, CHINA)),
            str(chance.randint(1, len(PROVINCES))),
        )
        tracks.append("\t".join(cells))
    write("flow.dat", flows)
    write("track.log", tracks)
    write("provinces.tsv", [f"{number}\t{name}" for number, name in enumerate(PROVINCES, 1)])
    write("counts.tsv", [f"{page}\t{chance.randint(5, 500)}" for page in sorted({hit[2] for hit in hits})])
    write("shop.json", shop_lines())
    write("offices.csv", ["network,office", "203.0.113.0/24,Wuhan", "203.0.113.128/26,Beijing"])
    write("words.txt", ["count every line once", "and every visitor once", "then count again"])


if __name__ == "__main__":
    main()
