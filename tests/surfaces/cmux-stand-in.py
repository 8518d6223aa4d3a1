"""Stands in for cmux, which runs only on macOS. `serve DIR` is the app, and any other words are its `cmux` command.

It keeps a tree of splits in points and runs each surface's command on a terminal of its own. It has the faults that
cmux's users have reported: it refuses callers from outside, renumbers refs, lists new surfaces late, reports Retina
sizes, acts on the focused surface when given a ref, and keeps a pane whose command has ended.
DIR/state.json is its state, and files in DIR switch on more: `automation`, `fail-splits` and `fail-<method>`.
"""

import json
import os
import socket
import sys

TOKEN = "v1.stand-in.5ecret70ken"


def command_line(words):
    with socket.socket(socket.AF_UNIX) as app:
        app.connect(os.environ["CMUX_SOCKET_PATH"])
        app.sendall(json.dumps([os.environ.get("CMUX_SOCKET_CAPABILITY"), words]).encode() + b"\n")
        ok, said = json.loads(app.makefile().readline())
    print(said if ok else f"Error: {said}", file=sys.stdout if ok else sys.stderr)
    return 0 if ok else 1


class Refusal(Exception):
    pass


class App:
    WIDTH, HEIGHT, CELL_WIDTH, CELL_HEIGHT = 1600.0, 850.0, 8.0, 17.0

    def __init__(self, folder):
        self.folder = folder
        self.workspace = self.new_id()
        self.lead, self.theirs = self.new_pane("lead"), self.new_pane("theirs")
        self.root = {"axis": "horizontal", "at": 0.75, "sides": [self.lead, self.theirs]}
        self.focused = self.theirs
        self.refs = 0
        self.told = {"status": {}, "progress": None, "phases": [], "notifications": [], "refused": 0, "splits": 0}

    @staticmethod
    def new_id():
        import uuid

        return str(uuid.uuid4()).upper()

    def new_pane(self, title):
        return {"pane": self.new_id(), "surface": self.new_id(), "title": title, "unlisted": 0, "process": None}

    def switched_on(self, name):
        return os.path.exists(os.path.join(self.folder, name))

    def walk(self, node=None, frame=None, above=()):
        """Each pane, with its frame and the splits above it as (split, side, frame), nearest first."""
        node, (x, y, width, height) = node or self.root, frame or (0.0, 0.0, self.WIDTH, self.HEIGHT)
        if "sides" not in node:
            yield node, (x, y, width, height), above
            return
        if node["axis"] == "horizontal":
            first = width * node["at"]
            frames = (x, y, first, height), (x + first, y, width - first, height)
        else:
            first = height * node["at"]
            frames = (x, y, width, first), (x, y + first, width, height - first)
        for side in 0, 1:
            yield from self.walk(node["sides"][side], frames[side], ((node, side, (width, height)), *above))

    def find(self, key, wanted):
        if not wanted or ":" in wanted:
            wanted = self.focused[key]
        for found in self.walk():
            if found[0][key] == wanted.upper():
                return found
        raise Refusal("not_found: Surface not found")

    def replace(self, above, node):
        if above:
            above[0][0]["sides"][above[0][1]] = node
        else:
            self.root = node

    def inside(self, surface):
        return {
            "CMUX_SOCKET_PATH": os.path.join(self.folder, "cmux.sock"),
            "CMUX_SOCKET_CAPABILITY": TOKEN,
            "CMUX_WORKSPACE_ID": self.workspace,
            "CMUX_SURFACE_ID": surface,
            "CMUX_BUNDLED_CLI_PATH": os.path.join(self.folder, "cmux"),
        }

    def start(self, pane, command):
        import fcntl
        import struct
        import subprocess
        import termios
        import threading

        near, far = os.openpty()
        fcntl.ioctl(far, termios.TIOCSWINSZ, struct.pack("4H", 12, 60, 0, 0))
        pane["process"] = subprocess.Popen(
            ["/bin/sh", "-c", f"exec {command}"],
            env={"WORLD": os.environ["WORLD"], "PATH": "/nowhere", "TERM": "xterm", **self.inside(pane["surface"])},
            stdin=far,
            stdout=far,
            stderr=far,
            start_new_session=True,
        )
        os.close(far)

        def record():
            with open(os.path.join(self.folder, pane["surface"]), "wb", buffering=0) as screen:
                try:
                    while screen.write(os.read(near, 4096)):
                        pass
                except OSError:
                    pass

        threading.Thread(target=record, daemon=True).start()

    def end(self, pane):
        import signal

        process, pane["process"] = pane["process"], None
        if process and process.poll() is None:
            os.killpg(process.pid, signal.SIGHUP)

    def pane_list(self, _):
        self.refs += 1
        panes = [{"id": self.new_id(), "dock_scope": "window", "surface_ids": [self.new_id()]}]
        for index, (pane, (x, y, width, height), _) in enumerate(self.walk()):
            if pane["unlisted"]:
                pane["unlisted"] -= 1
                continue
            listed = {
                "id": pane["pane"],
                "ref": f"pane:{index + self.refs}",
                "surface_ids": [pane["surface"]],
                "surface_refs": [f"surface:{index + self.refs}"],
                "pixel_frame": {"x": x, "y": y, "width": width, "height": height},
                "columns": int(width / self.CELL_WIDTH),
                "rows": int(height / self.CELL_HEIGHT),
                "cell_width_px": 16,
                "cell_height_px": 34,
            }
            if not self.switched_on("no-points"):
                listed.update(cell_width_points=self.CELL_WIDTH, cell_height_points=self.CELL_HEIGHT)
            panes.append(listed)
        return {"workspace_id": self.workspace, "panes": panes}

    def surface_split(self, params):
        self.told["splits"] += 1
        old, _, above = self.find("surface", params.get("surface_id"))
        if self.switched_on("fail-splits"):
            above[0][0]["at"] *= 0.8
            raise Refusal("internal_error: Failed to create split")
        new = {**self.new_pane("Terminal"), "unlisted": 2}
        axis = {"right": "horizontal", "down": "vertical"}[params["direction"]]
        at = min(max(params.get("initial_divider_position", 0.5), 0.1), 0.9)
        self.replace(above, {"axis": axis, "at": at, "sides": [old, new]})
        if params.get("focus"):
            self.focused = new
        self.start(new, params["initial_command"])
        return {"surface_id": new["surface"], "surface_ref": f"surface:{self.refs}", "pane_id": None}

    def pane_resize(self, params):
        _, _, above = self.find("pane", params.get("pane_id"))
        for split, side, size in above:
            if split["axis"] == params["absolute_axis"]:
                share = params["target_pixels"] / size[split["axis"] == "vertical"]
                split["at"] = min(max(1 - share if side else share, 0.1), 0.9)
                return {"new_divider_position": split["at"]}
        raise Refusal("invalid_state: No split ancestor for absolute pane resize")

    def surface_close(self, params):
        pane, _, above = self.find("surface", params.get("surface_id"))
        if pane["process"] and not params.get("force"):
            raise Refusal("confirmation_required: Surface has a running process; retry with force=true")
        self.replace(above[1:], above[0][0]["sides"][1 - above[0][1]])
        self.end(pane)
        return {"surface_ref": f"surface:{self.refs + 1}"}

    def tab_action(self, params):
        self.find("surface", params.get("surface_id"))[0]["title"] = params["title"]
        return params

    def app_restart(self, _):
        """For the tests: every terminal comes back as a shell, under its old UUID."""
        for pane, _, _ in self.walk():
            self.end(pane)
        return {}

    def answer(self, token, words):
        if token != TOKEN and not self.switched_on("automation"):
            self.told["refused"] += 1
            raise Refusal("ERROR: 접근이 거부되었습니다")
        if words == ["ping"]:
            return "PONG"
        if words[0] == "rpc":
            params = json.loads(words[2])
            if params.get("workspace_id") != self.workspace:
                raise Refusal("not_found: Workspace not found")
            if self.switched_on(f"fail-{words[1]}"):
                raise Refusal("unavailable: TabManager not available")
            return json.dumps(getattr(self, words[1].replace(".", "_"))(params), indent=2)
        if words[-2:] != ["--workspace", self.workspace]:
            raise Refusal("ERROR: Tab not found")
        match words[:-2]:
            case ["set-status", key, value]:
                self.told["status"][key] = value
                self.told["phases"].append(value)
            case ["clear-status", key]:
                self.told["status"].pop(key, None)
            case ["set-progress", value, "--label", _]:
                self.told["progress"] = float(value)
            case ["clear-progress"]:
                self.told["progress"] = None
            case ["notify", "--title", title, "--body", body]:
                self.told["notifications"].append(f"{title}: {body}")
            case _:
                raise Refusal(f"Unknown command: {words}")
        return "OK"

    def publish(self):
        panes = [
            {"title": pane["title"], "surface": pane["surface"], "frame": [round(side) for side in frame]}
            for pane, frame, _ in self.walk()
        ]
        state = {"panes": panes, "focused": self.focused["title"], "env": self.inside(self.lead["surface"])}
        with open(os.path.join(self.folder, "state.new"), "w") as file:
            json.dump({**state, **self.told}, file)
        os.replace(file.name, os.path.join(self.folder, "state.json"))

    def serve(self):
        import signal

        # Under `nohup`, the surfaces' commands would inherit a deafness to the hang-up that ends them.
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        listener = socket.create_server(os.path.join(self.folder, "cmux.sock"), family=socket.AF_UNIX, backlog=64)
        self.publish()
        while True:
            with listener.accept()[0] as caller:
                request = caller.makefile().readline()
                try:
                    reply = True, request and self.answer(*json.loads(request))
                except Refusal as refusal:
                    reply = False, str(refusal)
                self.publish()
                try:
                    caller.sendall(json.dumps(reply).encode() + b"\n")
                except OSError:
                    pass


if __name__ == "__main__":
    sys.exit(App(sys.argv[2]).serve() if sys.argv[1] == "serve" else command_line(sys.argv[1:]))
