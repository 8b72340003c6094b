"""Stage controllers on a pseudo-terminal, answering as their firmware does."""

import os
import re
import select
import threading
import time
import tty

import numpy as np

MOVE_S = 0.03


class Controller:
    """Every answer arrives in two pieces, as it may on a real line."""

    banner = ""

    def __init__(self):
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        self.port = os.ttyname(self._slave)
        self.silent = self.restarts_in_move = self.jams = False
        self.move_s = MOVE_S
        self.visited = []  # the targets of all moves, in µm
        self._from = self._to = np.zeros(3)
        self._arrives = 0.0
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def close(self):
        """Also what pulling the cable does."""
        if not self._closing.is_set():
            self._closing.set()
            self._thread.join()
            os.close(self._master)
            os.close(self._slave)

    @property
    def moving(self):
        return time.monotonic() < self._arrives

    @property
    def um(self):
        return (self._from + self._to) / 2 if self.moving else self._to

    def move(self, um):
        self.visited.append(tuple(um))
        self._from, self._arrives = self.um, time.monotonic() + self.move_s
        self._to = (self._from + um) / 2 if self.jams else um

    def halt(self):
        self._to, self._arrives = self.um, 0.0

    def say(self, *lines):
        text = "".join(f"{line}\r\n" for line in lines).encode()
        if not self.silent:
            os.write(self._master, text[:3])
            time.sleep(0.001)
            os.write(self._master, text[3:])

    def at_once(self, letter):
        return False

    def tick(self):
        if self.restarts_in_move and self.moving:
            self._to, self._arrives, self.restarts_in_move = np.zeros(3), 0.0, False
            self.say("", self.banner)

    def _serve(self):
        line = ""
        while not self._closing.is_set():
            if select.select([self._master], [], [], 0.005)[0]:
                for letter in os.read(self._master, 256).decode():
                    if letter in "\r\n":
                        self.answer(line)
                        line = ""
                    elif not self.at_once(letter):
                        line += letter
            self.tick()


class SangaboardFirmware(Controller):
    kind = "sangaboard"
    banner = "Sangaboard Firmware v1.0.4"
    um_per_step = np.array([0.07, 0.07, 0.05])
    led = 0.3  # as some earlier program left it
    released = False
    _blocking = True

    def answer(self, line):
        word, *arguments = line.split()
        if word == "version":
            self.say(self.banner, self.banner)  # the first is from starting up
        elif line == "blocking_moves false":
            self._blocking = False
            self.say("done.")
        elif word == "p?":
            self.say(" ".join(str(round(steps)) for steps in self.um / self.um_per_step))
        elif word == "mr":
            assert not self._blocking
            self.move(self.um + [int(steps) for steps in arguments] * self.um_per_step)
            self.say("done.")
        elif word == "moving?":
            self.say(str(self.moving).lower())
        elif word == "stop":
            self.halt()
            self.say("Move aborted")
        elif word == "release":
            self.released = True
            self.say("motors released")
        elif word == "led_cc":
            self.led = float(arguments[0])
            self.say("done")
        else:
            self.say("Type 'help' for a list of commands.")


class GrblFirmware(Controller):
    kind = "grbl"
    banner = "Grbl 1.1h ['$' for help]"
    locked = needs_homing = hits_limit = False
    reports = "MPos"
    _dwelling = _holding = False

    def at_once(self, letter):
        if letter == "?":
            state = "Alarm" if self.locked else "Hold:0" if self._holding else "Idle"
            mm = ",".join(f"{um / 1000:.3f}" for um in self.um)
            self.say(f"<{'Run' if self.moving else state}|{self.reports}:{mm}|FS:0,0>")
        elif letter == "!":
            self._holding = self.moving
            self.halt()
        elif letter == "\x18":
            self.locked |= self.moving or self.needs_homing
            self._dwelling = self._holding = False
            self.halt()
            self.say("", self.banner, *["[MSG:'$H'|'$X' to unlock]"] * self.locked)
        return letter in "?!\x18"

    def answer(self, line):
        move = re.fullmatch(r"G21 G90 G53 G1 X(\S+) Y(\S+) Z(\S+) F[\d.]+", line)
        if len(line) >= 80:
            self.say("error:11")
        elif line == "$H":
            self.locked = self.needs_homing = False
            self.say("ok")
        elif self.locked:
            self.say("error:9")
        elif move and self.hits_limit:
            self.locked = True
            self.say("ok", "ALARM:1", "[MSG:Reset to continue]")
        elif move:
            self.move(np.array(move.groups(), float) * 1000)
            self.say("[MSG:Pgm End]", "ok")
        elif line.startswith("G4 P"):
            self._dwelling = True
        else:
            self.say("error:20" if line else "ok")

    def tick(self):
        super().tick()
        if self._dwelling and not (self.moving or self._holding):
            self._dwelling = False
            self.say("ok")
