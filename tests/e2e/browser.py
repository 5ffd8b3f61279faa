"""Headless Chromium, driven through its DevTools pipe."""
import contextlib
import itertools
import json
import os
import select
import shutil
import signal
import subprocess

import pytest
from rig import IS_ROOT, PATIENCE

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
         "--disable-component-update", "--disable-sync", "--remote-debugging-pipe",
         "--disable-features=BackForwardCache"]  # so that Back always loads the page again
# Chromium takes commands on descriptor 3 and answers on 4.
WITH_PIPES = ["sh", "-c", 'exec "$@" 3<&0 4>&1 < /dev/null >&2', "sh"]
TWO_FRAMES = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
COMPLAINTS = {"Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded", "Page.javascriptDialogOpening"}


class Browser:
    def __init__(self, directory):
        program = shutil.which("chromium") or shutil.which("chromium-browser")
        if not program:
            pytest.skip("chromium is not installed")
        self.log, self.serials = directory / "log", itertools.count()
        self.unread, self.events, self.session = b"", [], {}
        command = [*WITH_PIPES, program, *FLAGS, f"--user-data-dir={directory}/profile", *["--no-sandbox"] * IS_ROOT]
        with open(self.log, "wb") as log:
            self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log,
                                            bufsize=0, start_new_session=True)

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            target = self.call("Target.createTarget", url="about:blank")
            self.session = self.call("Target.attachToTarget", flatten=True, **target)
            for domain in ("Page", "Runtime", "Log", "Network"):
                self.call(f"{domain}.enable")
            on_failure.pop_all()
        return self

    def __exit__(self, *_):
        os.killpg(self.process.pid, signal.SIGKILL)
        self.process.communicate()

    def receive(self):
        while b"\0" not in self.unread:
            ready = select.select([self.process.stdout], [], [], PATIENCE)[0]
            more = self.process.stdout.read(1 << 20) if ready else b""
            assert more, f"Chromium does not answer\n{self.log.read_text()[-2000:]}"
            self.unread += more
        text, self.unread = self.unread.split(b"\0", 1)
        message = json.loads(text)
        if "method" in message:
            self.events.append(message)
            assert message["method"] not in COMPLAINTS, message
        return message

    def call(self, method, **params):
        serial = next(self.serials)
        request = {"id": serial, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(request).encode() + b"\0")
        while (answer := self.receive()).get("id") != serial:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def value(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def open(self, path, width=1280, scheme="light"):
        """From here on, any script error, console message or dialog fails the test."""
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=900, deviceScaleFactor=1, mobile=False)
        self.call("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        self.load("Page.navigate", url=path.as_uri())

    def load(self, method, **params):
        self.events.clear()
        self.call(method, **params)
        while not any(event["method"] == "Page.loadEventFired" for event in self.events):
            self.receive()
        self.value(TWO_FRAMES)

    def leave_and_come_back(self, other):
        self.load("Page.navigate", url=other.as_uri())
        history = self.call("Page.getNavigationHistory")
        self.load("Page.navigateToHistoryEntry", entryId=history["entries"][history["currentIndex"] - 1]["id"])

    def requests(self):
        return [event["params"]["request"]["url"] for event in self.events
                if event["method"] == "Network.requestWillBeSent"]

    def texts(self, selector):
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})].map(each => each.textContent)")

    def rows(self, selector):
        return self.value(f"[...document.querySelectorAll({json.dumps(selector)})]"
                          ".map(row => [...row.cells].map(cell => cell.textContent))")

    def on(self, selector, action):
        return self.value(f"document.querySelector({json.dumps(selector)}).{action}")

    def press(self, selector, key, text=""):
        self.on(selector, "focus()")
        self.call("Input.dispatchKeyEvent", type="keyDown", key=key, text=text)
        self.call("Input.dispatchKeyEvent", type="keyUp", key=key)

    def fill(self, selector, text):
        self.on(selector, f"value = {json.dumps(text)}")
        for event in ("input", "change"):
            self.on(selector, f"dispatchEvent(new Event('{event}'))")

    def mouse(self, selector, *steps):
        """Each step is Moved, Pressed or Released, and a point as fractions of the element's width and height."""
        self.on(selector, "scrollIntoView({block: 'center'})")
        self.value(TWO_FRAMES)
        box, held = self.on(selector, "getBoundingClientRect().toJSON()"), False
        for kind, x, y in steps:
            held = kind == "Pressed" or (held and kind == "Moved")
            self.call("Input.dispatchMouseEvent", type=f"mouse{kind}", x=box["x"] + x * box["width"],
                      y=box["y"] + y * box["height"], button="left" if held or kind == "Released" else "none",
                      buttons=int(held), clickCount=1)
