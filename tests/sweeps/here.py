"""Sweeps whose one worker is the test's own process, which knows the toy algorithm."""

import json
import shlex
import threading

from oneiro.core.errors import Interrupted
from oneiro.sweeps.driver import drive
from oneiro.sweeps.jobs import perform
from oneiro.sweeps.request import from_text, make_request, to_text
from oneiro.sweeps.space import parse_words
from tests.runs.toys import ECHO

TOY = f"env={ECHO} steps=40 trainer.eval_episodes=1"


class Here:
    """A pool that keeps the jobs that trained, and is interrupted after `most` of them."""

    width = 1

    def __init__(self, most=None):
        self.trained, self.stop, self._most = [], threading.Event(), most

    def run(self, job, *, evaluating=False):
        if self.stop.is_set() or (job["do"] == "train" and len(self.trained) == self._most):
            self.stop.set()
            raise Interrupted
        if job["do"] == "train":
            self.trained.append(job | {"evaluating": evaluating})
        return json.loads(json.dumps(perform(json.loads(json.dumps(job)), self.stop)))

    @property
    def names(self):
        return [name for job in self.trained for _, name, _ in job["trials"]]

    def interrupt(self):
        self.stop.set()

    def close(self):
        pass


def request(words, recipe="toy", out="sweep", suite=None, **options):
    return from_text(to_text(make_request(recipe, parse_words(shlex.split(words)), out, suite, options)))


def sweep(words, pool=None, **options):
    return drive(request(words, **options), pool or Here())
