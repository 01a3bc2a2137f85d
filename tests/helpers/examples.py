"""One made-up request in each web format, with what it must be read as."""

import json

TIME = "2024-03-05T10:00:00Z"
CLF = '192.0.2.7 - - [05/Mar/2024:10:00:00 +0000] "GET /a/1?q=x HTTP/1.1" 404 512'
COMBINED = CLF + ' "https://ref.example/p?z" "demo/1 (x)"'
BASICS = {"ip": "192.0.2.7", "page": "/a/1", "method": "GET", "status": "404", "bytes": 512}
AGENT = BASICS | {"agent": "demo/1 (x)"}
WHOLE = AGENT | {"referrer": "https://ref.example/p"}
TIMED = {"max_ms": 250}
HOST = {"host": "shop.example"}
BALANCER = (
    "2024-03-05T10:00:00.123456Z {}edge/0a1b 192.0.2.7:4455 10.0.0.9:80 0.001 0.248 0.001 404 404 90 512 "
    '"GET https://shop.example:443/a/1?q=x HTTP/1.1" "demo/1 (x)" TLS_AES_128_GCM_SHA256 TLSv1.3'
)
ENVOY = (
    '[2024-03-05T10:00:00.310Z] "GET /a/1?q=x HTTP/2" 404 - {}0 512 250 248 "192.0.2.7" '
    '"demo/1 (x)" "id-1" "shop.example" "10.0.0.9:80"'
)


def line_of(**record):
    return json.dumps(record) + "\n"


#: By the name that `logtop formats FILE` gives, with a variant after a dot.
EXAMPLES = {
    "common": (CLF + "\n", BASICS),
    "combined": (COMBINED + "\n", WHOLE),
    "combined.vhost": (f"shop.example:443 {COMBINED}\n", WHOLE | HOST),
    "combined.main": (COMBINED + ' "198.51.100.1, 10.0.0.2"\n', WHOLE | {"forwarded": "198.51.100.1, 10.0.0.2"}),
    "combined.keys": (
        COMBINED + ' rt=0.250 uct="0.001" host=shop.example cache=HIT\n',
        WHOLE | TIMED | HOST | {"cache": "HIT"},
    ),
    "combined.seconds": (COMBINED + ' "-" 0.250 0.248\n', WHOLE | TIMED),
    "combined.syslog": (f"Mar  5 10:00:01 web1 nginx[71]: {COMBINED}\n", WHOLE),
    "combined.rfc5424": (f"<190>1 2024-03-05T10:00:01Z web1 nginx 71 - - {COMBINED}\n", WHOLE),
    "combined.compose": (f"web-1  | {COMBINED}\n", WHOLE),
    "combined.kubernetes": (f"2024-03-05T10:00:01.5Z stdout F {COMBINED}\n", WHOLE),
    "combined.docker": (json.dumps({"log": COMBINED + "\n", "stream": "stdout"}, separators=(",", ":")) + "\n", WHOLE),
    "ingress-nginx": (
        COMBINED + " 90 0.250 [shop-web-80] [] 10.0.0.8:80, 10.0.0.9:80 0, 512 0.1, 0.148 502, 404 9f2c\n",
        WHOLE | TIMED | {"proxy_upstream_name": "shop-web-80", "upstream_status": "502, 404"},
    ),
    "traefik": (COMBINED + ' 41 "shop@docker" "http://10.0.0.9:80" 250ms\n', WHOLE | TIMED | {"router": "shop@docker"}),
    "ssl-request": (
        '[05/Mar/2024:10:00:00 +0000] 192.0.2.7 TLSv1.3 TLS_AES_128_GCM_SHA256 "GET /a/1?q=x HTTP/1.1" 512\n',
        {"ip": "192.0.2.7", "page": "/a/1", "bytes": 512, "ssl_protocol": "TLSv1.3"},
    ),
    "haproxy": (
        "Mar  5 10:00:00 lb haproxy[9]: 192.0.2.7:4455 [05/Mar/2024:10:00:00.120] www~ shop/web1 0/0/1/248/250 404 512"
        ' - - ---- 3/3/1/1/0 0/0 {shop.example} "GET /a/1?q=x HTTP/1.1"\n',
        BASICS | TIMED | {"backend": "shop", "server": "web1"},
    ),
    "envoy": (ENVOY.format("") + "\n", AGENT | TIMED | HOST),
    "istio": (
        ENVOY.format('via_upstream - "-" ') + " outbound|80||shop 10.0.0.1:1 10.0.0.2:80 10.0.0.3:2 - default\n",
        AGENT | TIMED | HOST,
    ),
    "proxy-manager": (
        '[05/Mar/2024:10:00:00 +0000] - 404 404 - GET https shop.example "/a/1?q=x" [Client 192.0.2.7] [Length 512]'
        ' [Gzip -] [Sent-to app] "demo/1 (x)" "https://ref.example/p?z"\n',
        WHOLE | HOST | {"server": "app"},
    ),
    "uwsgi": (
        "[pid: 7|app: 0|req: 1/1] 192.0.2.7 () {30 vars in 400 bytes} [Tue Mar  5 10:00:00 2024] GET /a/1?q=x =>"
        " generated 512 bytes in 250 msecs via sendfile() (HTTP/1.1 404) 2 headers in 80 bytes\n",
        BASICS | TIMED,
    ),
    "uvicorn": (
        f'{TIME[:-1]}.000000001Z INFO:     192.0.2.7:50000 - "GET /a/1 HTTP/1.1" 404 Not Found\n',
        {"ip": "192.0.2.7", "status": "404"},
    ),
    "django": ('[05/Mar/2024 10:00:00] "GET /a/1?q=x HTTP/1.1" 404 512\n', {"page": "/a/1", "bytes": 512}),
    "morgan": (
        f"{TIME[:-1]}.000000001Z \x1b[0mGET /a/1 \x1b[33m404\x1b[0m 250.012 ms - 512\x1b[0m\n",
        TIMED | {"page": "/a/1", "status": "404", "bytes": 512},
    ),
    "inferred.varnish": (CLF.replace("/a/1", "http://shop.example/a/1") + " 0.250\n", BASICS | HOST | TIMED),
    "inferred.lighttpd": (COMBINED.replace(" - ", " shop.example ", 1) + "\n", WHOLE | HOST),
    "aliyun-cdn": (
        '[5/Mar/2024:18:00:00 +0800] 192.0.2.7 - 250 "https://ref.example/p?z" "GET https://shop.example/a/1?q=x" 404'
        ' 90 512 MISS "demo/1 (x)" "text/html"\n',
        WHOLE | TIMED | HOST | {"content_type": "text/html"},
    ),
    "tencent-cdn": (
        '20240305180000 192.0.2.7 shop.example /a/1?q=x 512 121 26 404 NULL 250 "demo/1 (x)" "(null)"'
        " GET HTTPS hit 4455\n",
        AGENT | TIMED | HOST | {"referrer": None},
    ),
    "huawei-cdn": (
        '[05/Mar/2024:18:00:00 +0800] 192.0.2.7 250 "-" "HTTP/1.1" "GET" "shop.example" "/a/1" 404 512'
        ' HIT "demo/1 (x)" "-"\n',
        AGENT | TIMED | HOST,
    ),
    "s3.short": (
        '0a1b shop [05/Mar/2024:10:00:00 +0000] 192.0.2.7 - 3E57 WEBSITE.GET.OBJECT a/1 "GET /a/1 HTTP/1.1"'
        " 404 - 512 900 250\n",
        BASICS | TIMED,
    ),
    "apisix": (
        line_of(
            route_id="7", start_time=1709632800000, latency=250.2, request={"uri": "/a/1"}, response={"status": 404}
        ),
        TIMED | {"page": "/a/1"},
    ),
    "squid.connect": (
        "1709632800.120 250 192.0.2.7 TCP_TUNNEL/200 512 CONNECT shop.example:443 - HIER_DIRECT/10.0.0.9 -\n",
        TIMED | HOST,
    ),
    "w3c.headless": (
        "2024-03-05 10:00:00 10.0.0.2 GET /a/1 q=x 443 - 192.0.2.7 demo/1+(x) - 404 0 2 250\n",
        TIMED | {"ip": "192.0.2.7", "agent": "demo/1 (x)", "status": "404"},
    ),
    "w3c.tomcat": (
        "#Fields: date time c-ip cs-uri sc-status time-taken cs(User-Agent)\n#Software: Apache Tomcat/10\n"
        '2024-03-05  10:00:00 192.0.2.7 /a/1?q=x 404 2 "c++ ""x""  y"\n',
        {"page": "/a/1", "max_ms": 2000, "agent": 'c++ "x"  y'},
    ),
    "caddy.local": (
        line_of(
            ts="2024/03/05 18:00:00",
            request={"remote_ip": "192.0.2.7", "uri": "/a/1"},
            duration=250,
            status=404,
            resp_headers={"Date": ["Tue, 05 Mar 2024 10:00:00 GMT"]},
        ),
        TIMED | {"page": "/a/1"},
    ),
    "pino-http": (
        line_of(
            time=1709632800100,
            req={"url": "/a/1", "remoteAddress": "::ffff:192.0.2.7"},
            res={"statusCode": 404},
            responseTime=250,
            msg="request completed",
        ),
        TIMED | {"ip": "192.0.2.7", "status": "404"},
    ),
    "squid": (
        "1709632800.120    250 192.0.2.7 TCP_MISS/404 512 GET http://shop.example/a/1? "
        "- HIER_DIRECT/10.0.0.9 text/html\n",
        BASICS | TIMED | HOST | {"cache_result": "TCP_MISS"},
    ),
    "alb": (
        "https " + BALANCER.format("app/") + ' arn:aws:group "Root=1-5" "shop.example" "-" 0\n',
        AGENT | TIMED | HOST,
    ),
    "elb": (BALANCER.format("") + "\n", AGENT | TIMED | HOST),
    "s3": (
        "79a5 photos [05/Mar/2024:11:00:00 +0100] 192.0.2.7 - 3E57 REST.GET.OBJECT "
        'a/1 "GET /a/1?q=x HTTP/1.1" 404 NoSuchKey'
        ' 512 - 250 - "https://ref.example/p?z" "demo/1 (x)" - s9lz= SigV4 - AuthHeader photos.s3.example TLSv1.3\n',
        WHOLE | TIMED | {"bucket": "photos", "error_code": "NoSuchKey"},
    ),
    "w3c": (
        "#Software: IIS\n#Fields: date time cs-method cs-uri-stem cs-uri-query "
        "c-ip cs(User-Agent) sc-status sc-bytes time-taken\n"
        "2024-03-05 10:00:00 GET /a/1 q=x 192.0.2.7 demo/1+(x) 404 512 250\n",
        AGENT | TIMED,
    ),
    "cloudfront": (
        "#Version: 1.0\n#Fields: date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem sc-status"
        " cs(User-Agent) x-host-header time-taken\n"
        "2024-03-05\t10:00:00\tFRA2\t512\t192.0.2.7\tGET\td1.cdn.example\t/a/1\t404\tdemo/1%20(x)\tshop.example\t0.250\n",
        AGENT | TIMED | HOST | {"x_edge_location": "FRA2"},
    ),
    "caddy": (
        line_of(
            ts=1709632800.5,
            logger="http.log.access",
            request={
                "remote_ip": "10.0.0.2",
                "client_ip": "192.0.2.7",
                "method": "GET",
                "host": "shop.example",
                "uri": "/a/1?q=x",
                "headers": {"User-Agent": ["demo/1 (x)"], "Referer": ["https://ref.example/p?z"]},
            },
            duration=0.25,
            size=512,
            status=404,
            resp_headers={"Date": ["never"]},
        ),
        WHOLE | TIMED | HOST,
    ),
    "traefik-json": (
        line_of(
            ClientAddr="10.0.0.2:1",
            ClientHost="192.0.2.7",
            DownstreamContentSize=512,
            DownstreamStatus=404,
            Duration=250_000_000,
            OriginStatus=0,
            RequestHost="shop.example",
            RequestMethod="GET",
            RequestPath="/a/1?q=x",
            StartUTC=TIME,
        ),
        BASICS | TIMED | HOST,
    ),
    "google-cloud": (
        line_of(
            httpRequest={
                "requestMethod": "GET",
                "requestUrl": "https://shop.example/a/1?q=x",
                "status": 404,
                "responseSize": "512",
                "userAgent": "demo/1 (x)",
                "remoteIp": "192.0.2.7",
                "serverIp": "10.0.0.9",
                "latency": "0.250s",
            },
            timestamp=TIME,
        ),
        AGENT | TIMED | HOST,
    ),
    "cloudflare": (
        line_of(
            ClientIP="192.0.2.7",
            ClientRequestHost="shop.example",
            ClientRequestMethod="GET",
            ClientRequestURI="/a/1?q=x",
            EdgeResponseBytes=512,
            EdgeResponseStatus=404,
            EdgeStartTimestamp=1709632800_000_000_000,
        ),
        BASICS | HOST,
    ),
    "json.nginx": (
        line_of(
            time_local="05/Mar/2024:10:00:00 +0000",
            remote_addr="192.0.2.7",
            request="GET /a/1?q=x HTTP/1.1",
            status="404",
            body_bytes_sent="512",
            request_time="0.250",
            http_referer="https://ref.example/p?z",
            http_user_agent="demo/1 (x)",
        ),
        WHOLE | TIMED,
    ),
    "json.nested": (
        line_of(
            **{"@timestamp": TIME},
            client={"ip": "192.0.2.7"},
            url={"path": "/a/1"},
            http={"request": {"method": "GET"}, "response": {"status_code": 404, "bytes": 512}},
            tenant="t1",
        ),
        BASICS | {"tenant": "t1"},
    ),
    "csv": (
        "Time,Client IP,Method,URL,Status,Bytes,User Agent\n2024-03-05 10:00:00,"
        '192.0.2.7,GET,"/a/1?q=x,y",404,512,demo/1 (x)\n',
        AGENT,
    ),
    "tsv": ("date\ttime\tip\tmethod\tpath\tstatus\tsize\n2024/3/5\t10:00:00\t192.0.2.7\tGET\t/a/1\t404\t512\n", BASICS),
    "hive": (
        "ts\x01ip\x01method\x01url\x01status\x01bytes\x01referrer\n1709632800000\x01192.0.2.7\x01GET\x01/a/1\x01404\x01512\x01\\N\n",
        BASICS | {"referrer": None},
    ),
}
