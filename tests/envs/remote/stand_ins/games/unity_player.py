"""A stand-in for a Unity build: the scripted scene as a client of the real mlagents_envs, over gRPC on loopback."""

import os
import struct
import sys
from pathlib import Path

import grpc
from mlagents_envs.communicator_objects import command_pb2, unity_to_external_pb2_grpc
from mlagents_envs.communicator_objects.unity_message_pb2 import UnityMessageProto
from scripted_unity import BEHAVIOUR, Scene, fault

if fault() == "refuse":
    sys.exit(3)
Path(f"{os.getpid()}.pid").touch()
port = sys.argv[sys.argv.index("--mlagents-port") + 1]
channel = grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)])
exchange = unity_to_external_pb2_grpc.UnityToExternalProtoStub(channel).Exchange

message = UnityMessageProto(header={"status": 200})
message.unity_output.rl_initialization_output.communication_version = "1.5.0"
message.unity_output.rl_initialization_output.capabilities.baseRLCapabilities = True
scene = Scene(sys.argv[1], exchange(message).unity_input.rl_initialization_input.seed)
message, deciding = UnityMessageProto(header={"status": 200}), None

while True:
    answer = exchange(message)
    if answer.header.status != 200:
        break
    order, message = answer.unity_input.rl_input, UnityMessageProto(header={"status": 200})
    if b"gravity" in order.side_channel:  # The name is followed by the kind of value, then the value.
        scene.gravity = struct.unpack_from("<if", order.side_channel.partition(b"gravity")[2])[1]
    if deciding is None:
        brain = message.unity_output.rl_initialization_output.brain_parameters.add(brain_name=BEHAVIOUR)
        brain.action_spec.num_continuous_actions = scene.continuous
        brain.action_spec.num_discrete_actions = len(scene.branches)
        brain.action_spec.discrete_branch_sizes.extend(scene.branches)
    if order.command == command_pb2.RESET:
        rows = scene.reset()
    else:
        sent = [[*each.continuous_actions, *each.discrete_actions] for each in order.agent_actions[BEHAVIOUR].value]
        rows = scene.step({agent: sent[index] for index, agent in enumerate(deciding)})
    deciding = [row["id"] for row in rows if not row["done"]]
    for row in rows:
        obs = row.pop("obs")
        agent = message.unity_output.rl_output.agentInfos[BEHAVIOUR].value.add(**row)
        for name, values in obs.items():
            agent.observations.add(name=name, shape=values.shape).float_data.data.extend(values.ravel())
