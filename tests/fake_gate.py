"""A publisher that the test controls."""

import itertools
import json
import time

import zmq

ACCEPT = {"decision": "accept", "speaker": "ada", "reason": "match", "live": True}


class FakeGate:
    def __init__(self, site, name="front"):
        (site.folder / "run").mkdir(0o750)
        self.socket = zmq.Context.instance().socket(zmq.XPUB)
        self.socket.linger = 0
        self.socket.xpub_verbose = 1
        self.socket.bind(site.endpoint)
        self._name, self._numbers = name, itertools.count(1)

    def await_subscriber(self):
        """Both topics, since they arrive one by one."""
        wanted = {b"\1decision", b"\1status"}
        while wanted:
            assert self.socket.poll(40_000), "nobody subscribed"
            wanted.discard(self.socket.recv())

    def send(self, topic, **fields):
        event = {"v": 1, "gate": self._name, "boot": "b", "seq": next(self._numbers), "time": time.time()} | fields
        self.socket.send_multipart([topic.encode(), json.dumps(event).encode()])

    def decide(self, age=0, **fields):
        made = time.time() - age
        self.send("decision", **ACCEPT | {"time": made, "expires": made + 2} | fields)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()
