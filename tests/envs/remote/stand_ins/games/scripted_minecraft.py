"""A stand-in for the game behind MineRL. It obeys Malmo's commands and answers with Malmo's observations.

Attacking gives a log, of the two kinds in turn. Anything can be crafted. Placing dirt uses up the logs, walking back
costs 5 health and jumping gains height. Walking left does what the file `fault` says, and a reset what `fault_at_reset`
does. The picture shows the seed.
"""

import json
import os
import signal
import time
from pathlib import Path


def misbehave(name):
    fault = Path(name).read_text() if Path(name).exists() else None
    if fault == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "hang":
        time.sleep(600)
    if fault == "disconnect":
        raise ConnectionResetError


def launch():
    if Path("no_java").exists():
        raise EOFError("/a/folder\nERROR: JAVA_HOME is not set\nMinecraft process finished unexpectedly.")


class Game:
    def __init__(self, seed, mission):
        misbehave("fault_at_reset")
        Path("mission.xml").write_text(mission)
        self.seed, self.items, self.life, self.height, self.held, self.chops = seed, {}, 20.0, 64.0, "air", 0

    def obey(self, text):
        commands = dict(line.split(" ", 1) for line in text.splitlines())
        with Path("commands.jsonl").open("a") as file:
            print(json.dumps({key: to for key, to in commands.items() if to not in ("0", "none", "0 0")}), file=file)
        if commands["left"] == "1":
            misbehave("fault")
        made = [commands[verb] for verb in ("craft", "craftNearby", "smeltNearby") if commands[verb] != "none"]
        if commands["attack"] == "1":
            self.chops += 1
            made.append("log2" if self.chops % 2 else "log")
        if commands["right"] == "1":
            made += ["cobblestone", "iron_ore", "diamond"]
        for item in made:
            self.items[item] = self.items.get(item, 0) + 1
        if commands["place"] == "dirt":
            self.items = {item: count for item, count in self.items.items() if "log" not in item}
        if commands["equip"] in self.items:
            self.held = commands["equip"]
        self.life -= 5 * (commands["back"] == "1")
        self.height += 0.5 * (commands["jump"] == "1")

    def picture(self):
        return bytes([self.seed % 256]) * (64 * 64 * 3)

    def report(self):
        return {
            "inventory": [{"type": item, "metadata": 0, "quantity": count} for item, count in self.items.items()],
            "equipped_items": {"mainhand": {"type": self.held, "metadata": 0, "damage": 0, "maxDamage": 0}},
            "life": self.life,
            "food": 10,
            "air": 75,
            "ypos": self.height,
        }
