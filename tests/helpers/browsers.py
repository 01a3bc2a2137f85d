"""Debian's Chromium and Firefox, used with a real pointer and real keys. Neither can reach anything but 127.0.0.1."""

import base64
import json
import socket
import subprocess
from contextlib import contextmanager

from selenium import webdriver
from selenium.webdriver.remote.command import Command
from support import free_ports, program, wait_until

TAB, ENTER, ESCAPE, DOWN = "\ue004", "\ue007", "\ue00c", "\ue015"
_FIND = """[...document.querySelectorAll(arguments[0])].find(each =>
    each.checkVisibility() && `${each.textContent} ${each.getAttribute("aria-label")}`.includes(arguments[1]))"""


class Browser:
    """`send` runs one of WebDriver's commands, by Marionette's name for it."""

    def __init__(self, send):
        self.send = send

    def open(self, url):
        self.send("Navigate", url=url)

    def js(self, script, *arguments):
        return self.send("ExecuteScript", script=script, args=list(arguments))

    def says(self, expression):
        return self.js(f"return {expression}")

    def comes(self, expression):
        """Waits until an expression is true."""
        assert wait_until(lambda: self.says(expression), 30), (expression, self.says("document.body.innerText"))

    def shows(self, text, selector="body"):
        self.comes(f"[...document.querySelectorAll({selector!r})].some(each => each.innerText.includes({text!r}))")

    def box(self, selector, text=""):
        """Scrolls to an element, and gives its left, its middle from the top, and its width."""
        assert wait_until(lambda: self.js(f"return !!{_FIND}", selector, text), 30), (selector, text)
        return self.js(
            f"const found = {_FIND}; found.scrollIntoView({{block: 'center', inline: 'nearest'}});"
            "const box = found.getClientRects()[0]; return [box.left, box.top + box.height / 2, box.width]",
            selector,
            text,
        )

    def drag(self, selector, text="", start=0.5, end=0.5):
        """Presses at one share of an element's width, and lets go at another."""
        left, y, width = self.box(selector, text)
        first, last = ({"type": "pointerMove", "x": round(left + at * width), "y": round(y)} for at in (start, end))
        press, release = ({"type": name, "button": 0} for name in ("pointerDown", "pointerUp"))
        self.send(
            "PerformActions", actions=[{"type": "pointer", "id": "mouse", "actions": [first, press, last, release]}]
        )

    def click(self, selector, text=""):
        """Clicks, and waits for the answer."""
        self.drag(selector, text)
        self.comes("!document.documentElement.classList.contains('waiting')")

    def type(self, keys):
        actions = [{"type": name, "value": key} for key in keys for name in ("keyDown", "keyUp")]
        self.send("PerformActions", actions=[{"type": "key", "id": "keys", "actions": actions}])

    def rows(self, title):
        """The cells of each row of the table whose heading begins so."""
        return self.js(
            "const table = [...document.querySelectorAll('section')].find("
            "each => each.querySelector('h2')?.innerText.startsWith(arguments[0]));"
            "return [...table?.querySelectorAll('tbody tr') ?? []]"
            ".map(row => [...row.cells].map(cell => cell.innerText.trim()))",
            title,
        )

    def save(self, path):
        """Saves a screenshot, or prints to a PDF."""
        data = self.send("Print") if str(path).endswith(".pdf") else self.send("TakeScreenshot", full=False)
        with open(path, "wb") as file:
            file.write(base64.b64decode(data))


@contextmanager
def chromium(folder, width=1400, height=900, *, is_dark=False):
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    alone = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    for flag in ("--headless", "--no-sandbox", "--no-proxy-server", alone, f"--user-data-dir={folder}/chromium"):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    commands = {
        "Navigate": Command.GET,
        "ExecuteScript": Command.W3C_EXECUTE_SCRIPT,
        "PerformActions": Command.W3C_ACTIONS,
        "TakeScreenshot": Command.SCREENSHOT,
        "Print": Command.PRINT_PAGE,
    }
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as driver:
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        scheme = {"name": "prefers-color-scheme", "value": "dark" if is_dark else "light"}
        driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [scheme]})
        yield Browser(lambda name, **values: driver.execute(commands[name], values)["value"])
        # Such as a breach of the content security policy. Answers like 400 and 401 are listed under "network".
        assert not [each for each in driver.get_log("browser") if each["source"] in ("javascript", "security")]


@contextmanager
def firefox(folder, width=1400, height=900, *, is_dark=False):
    """Debian has no geckodriver, so this speaks Firefox's own protocol, Marionette: JSON after its length.

    Its window is at least 500 pixels wide.
    """
    port, nowhere = free_ports(2)
    proxies = {
        f"network.proxy.{kind}{part}": value
        for kind in ("http", "ssl")
        for part, value in (("", "127.0.0.1"), ("_port", nowhere))
    }
    preferences = {"marionette.port": port, "network.proxy.type": 1, "network.proxy.failover_direct": False, **proxies}
    preferences |= {"network.dns.disabled": True, "layout.css.prefers-color-scheme.content-override": int(not is_dark)}
    (profile := folder / "firefox").mkdir(exist_ok=True)
    (profile / "user.js").write_text(
        "".join(f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in preferences.items())
    )
    command = [program("firefox-esr"), "--headless", "--marionette", "--no-remote", "--profile", profile]
    with (
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process,
        socket.socket() as link,
    ):
        try:
            assert wait_until(lambda: not link.connect_ex(("127.0.0.1", port)), 60)
            stream = link.makefile("rb")

            def receive():
                return json.loads(stream.read(int(b"".join(iter(lambda: stream.read(1) or b":", b":")))))

            def send(name, **values):
                data = json.dumps([0, 1, f"WebDriver:{name}", values]).encode()
                link.sendall(b"%d:%b" % (len(data), data))
                *_, error, result = receive()
                assert not error, error
                return result.get("value") if result else None

            receive()
            send("NewSession")
            send("SetWindowRect", width=width, height=height)
            yield Browser(send)
        finally:
            process.terminate()
