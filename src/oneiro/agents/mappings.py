"""Mappings, which share out one body's actuators and observations among several agents, and the named ones."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BeforeValidator, Discriminator, Tag

from oneiro.core.errors import OneiroError, suggest


def _entries(value: Any) -> Any:
    if not (isinstance(value, list | tuple) and value and all(type(entry) in (int, str) for entry in value)):
        raise ValueError("should be a list of indices or keys, such as [0, 1]")
    return value


Entries = Annotated[tuple[int | str, ...], BeforeValidator(_entries)]


@dataclass(frozen=True)
class Member:
    """One agent of a mapping. An entry is an index into the flattened fields, or a key with `*` for any text."""

    name: str
    actuators: Entries
    """The parts of the action that it alone chooses."""
    observations: Entries
    """What it sees. Other agents may see the same."""


@dataclass(frozen=True)
class Body:
    """A MuJoCo model that observes its root's position, its joints' angles, and then the velocities of both."""

    env: str
    pattern: str
    """Finds it in an environment's id."""
    sizes: tuple[int, ...]
    """The lengths of its observation: Gymnasium's, then those with other parts, or none, after the velocities."""
    root: tuple[int, int]
    """How many positions and velocities of its root are observed."""
    joints: str
    agents: dict[str, tuple[str, str]]
    """For each agent, the joints that it drives, and the others that are attached to the same links."""
    actuators: str = ""
    """The joints in the order of their motors, where that is another."""

    def members(self) -> tuple[Member, ...]:
        """Each agent sees the root, the angles and velocities of its own joints, and the angles of adjacent ones."""
        joints, motors = self.joints.split(), (self.actuators or self.joints).split()
        angles = self.root[0]
        speeds = angles + len(joints) + self.root[1]
        root = (*range(angles), *range(speeds - self.root[1], speeds))

        def places(start: int, names: str, order: list[str] = joints) -> tuple[int, ...]:
            return tuple(start + order.index(name) for name in names.split())

        return tuple(
            Member(
                name, places(0, own, motors), root + places(angles, own) + places(speeds, own) + places(angles, near)
            )
            for name, (own, near) in self.agents.items()
        )


_HUMANOID_LEGS = "right_hip_x right_hip_z right_hip_y right_knee left_hip_x left_hip_z left_hip_y left_knee"
_HUMANOID_ARMS = "right_shoulder1 right_shoulder2 right_elbow left_shoulder1 left_shoulder2 left_elbow"
BODIES = {
    "ant_4x2": Body(
        "Ant-v5",
        r"(?<![a-z])ant",
        (105, 27),
        (5, 6),
        "hip_1 ankle_1 hip_2 ankle_2 hip_3 ankle_3 hip_4 ankle_4",
        {
            "leg_1": ("hip_1 ankle_1", "hip_2 hip_3 hip_4"),
            "leg_2": ("hip_2 ankle_2", "hip_3 hip_4 hip_1"),
            "leg_3": ("hip_3 ankle_3", "hip_4 hip_1 hip_2"),
            "leg_4": ("hip_4 ankle_4", "hip_1 hip_2 hip_3"),
        },
        "hip_4 ankle_4 hip_1 ankle_1 hip_2 ankle_2 hip_3 ankle_3",
    ),
    "halfcheetah_6x1": Body(
        "HalfCheetah-v5",
        "cheetah",
        (17,),
        (2, 3),
        "bthigh bshin bfoot fthigh fshin ffoot",
        {
            "back_thigh": ("bthigh", "fthigh bshin"),
            "back_shin": ("bshin", "bthigh bfoot"),
            "back_foot": ("bfoot", "bshin"),
            "front_thigh": ("fthigh", "bthigh fshin"),
            "front_shin": ("fshin", "fthigh ffoot"),
            "front_foot": ("ffoot", "fshin"),
        },
    ),
    "hopper_3x1": Body(
        "Hopper-v5",
        "hopper",
        (11,),
        (2, 3),
        "thigh_joint leg_joint foot_joint",
        {
            "thigh": ("thigh_joint", "leg_joint"),
            "leg": ("leg_joint", "thigh_joint foot_joint"),
            "foot": ("foot_joint", "leg_joint"),
        },
    ),
    "humanoid_9|8": Body(
        "Humanoid-v5",
        "humanoid",
        (348, 244, 45),
        (5, 6),
        f"abdomen_z abdomen_y abdomen_x {_HUMANOID_LEGS} {_HUMANOID_ARMS}",
        {
            "upper_body": (
                f"abdomen_y abdomen_z abdomen_x {_HUMANOID_ARMS}",
                "right_hip_x right_hip_z right_hip_y left_hip_x left_hip_z left_hip_y",
            ),
            "legs": (_HUMANOID_LEGS, "abdomen_x"),
        },
        f"abdomen_y abdomen_z abdomen_x {_HUMANOID_LEGS} {_HUMANOID_ARMS}",
    ),
    "walker2d_2x3": Body(
        "Walker2d-v5",
        "walker",
        (17,),
        (2, 3),
        "thigh_joint leg_joint foot_joint thigh_left_joint leg_left_joint foot_left_joint",
        {
            "right_leg": ("thigh_joint leg_joint foot_joint", "thigh_left_joint"),
            "left_leg": ("thigh_left_joint leg_left_joint foot_left_joint", "thigh_joint"),
        },
    ),
}


def _known(value: Any) -> Any:
    if isinstance(value, str):
        if value not in BODIES:
            raise ValueError(f"is not a named mapping; {suggest(value, BODIES)}")
    elif not (isinstance(value, list | tuple) and value and all(isinstance(x, Mapping | Member) for x in value)):
        raise ValueError(
            "should be a name, or a list such as [{name: left, actuators: [0], observations: [0, 1]}, ...]"
        )
    return value


MappingSetting = Annotated[
    Annotated[str, Tag("<name>")] | Annotated[tuple[Member, ...], Tag("<list>")],
    Discriminator(lambda value: "<name>" if isinstance(value, str) else "<list>"),
    BeforeValidator(_known),
]


def require_sizes(name: str, observations: int, actuators: int) -> None:
    body = BODIES[name]
    if observations not in body.sizes or actuators != len(body.joints.split()):
        raise OneiroError(
            f"the mapping {name} is for {body.env}, with {body.sizes[0]} observations and {len(body.joints.split())} "
            f"actuators, and this environment has {observations} and {actuators}",
            f"train on {body.env}, or give algo.mapping a list of your own",
        )


def require_body(name: str, env_id: str) -> None:
    """Refuse an id that names another body. Sizes cannot tell: the cheetah's and the walker's are the same."""
    fitting = [other for other, body in BODIES.items() if re.search(body.pattern, env_id.lower())]
    if fitting and name not in fitting:
        raise OneiroError(f"the mapping {name} is for {BODIES[name].env}, not {env_id}", f"did you mean {fitting[0]}?")
