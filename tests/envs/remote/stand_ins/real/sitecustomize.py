"""Make the real MineRL talk to the scripted game, over Malmo's protocol on loopback, in place of starting Java."""

import contextlib
import json
import socket
import struct
import threading

import scripted_minecraft
from minerl.env import comms, malmo


def converse(peer):
    while True:
        message, replies = comms.recv_message(peer).decode(), []
        if message.startswith("<Quit"):
            replies = [struct.pack("!I", 1)]
        elif message.startswith("<MissionInit"):
            game = scripted_minecraft.Game(int(comms.recv_message(peer).split(b":")[5]), message)
            replies = [struct.pack("!I", 1)]
        elif message.startswith("<Peek"):
            replies = [game.picture(), json.dumps(game.report()).encode(), struct.pack("!b", 0)]
        elif message.startswith("<StepClient"):
            game.obey(message.partition(">")[2].rpartition("<")[0])
            replies = [game.picture(), struct.pack("!dbb", 0, game.life <= 0, 1), json.dumps(game.report()).encode()]
        for reply in replies:
            comms.send_message(peer, reply)


def accept(listener):
    while True:
        with listener.accept()[0] as peer, contextlib.suppress(AttributeError, OSError):
            peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            converse(peer)


def launch(instance, **options):
    scripted_minecraft.launch()
    listener = socket.socket()
    listener.bind(("127.0.0.1", 0))
    listener.listen()
    instance._host, instance._port = listener.getsockname()
    instance.existing = True
    threading.Thread(target=accept, args=[listener], daemon=True).start()


malmo.MinecraftInstance.launch = launch
