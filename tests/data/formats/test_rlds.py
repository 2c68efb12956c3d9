import json
import zlib

import pytest

from oneiro.core.errors import OneiroError
from oneiro.data.dataset import open_dataset
from tests.data.formats.footage_samples import assert_matches_expected
from tests.data.formats.tfrecord_encoding import example, record


def tensor(dtype, *sides, encoding="none"):
    return {"tensor": {"dtype": dtype, "encoding": encoding, "shape": {"dimensions": [str(side) for side in sides]}}}


def group(**features):
    return {"featuresDict": {"features": features}}


def steps(**changes):
    usual = {"observation": [0.0, 1.0, 2.0], "action": [5, 6, 0], "reward": [1.0, 2.0, 0.0]}
    return usual | {"is_first": [1, 0, 0], "is_last": [0, 0, 1], "is_terminal": [0, 0, 0]} | changes


def build(folder, *episodes, splits=None, observation=None, listed=None, **split_details):
    folder.mkdir(parents=True, exist_ok=True)
    described = []
    for name, content in (splits or {"train": episodes}).items():
        payloads = (example({f"steps/{key}": values for key, values in episode.items()}) for episode in content)
        (folder / f"toy-{name}.tfrecord-00000-of-00001").write_bytes(b"".join(map(record, payloads)))
        described.append({"name": name, "shardLengths": [str(listed or len(content))], **split_details})
    flags = dict.fromkeys(["is_first", "is_last", "is_terminal"], tensor("bool"))
    step = group(
        observation=observation or tensor("float32"), action=tensor("int32"), reward=tensor("float32"), **flags
    )
    files = {
        "features": group(steps={"sequence": {"feature": step}}),
        "dataset_info": {"name": "toy", "splits": described},
    }
    for name, content in files.items():
        (folder / f"{name}.json").write_text(json.dumps(content, indent=1), "utf-8-sig", newline="\r\n")
    return folder


@pytest.mark.parametrize("name", ["rlds_bridge_octo", "rlds_cartpole", "rlds_dict_encodings"])
def test_samples_match_tensorflow_datasets(name):
    for episode, facts in assert_matches_expected(name, {"obs": "observation"}):
        assert (episode.terminated, episode.truncated) == (bool(facts["terminated"]), bool(facts["truncated"]))


@pytest.mark.parametrize(
    ("changes", "actions", "rewards", "flags"),
    [
        ({}, [5, 6], [1, 2], (False, True)),
        ({"is_terminal": [0, 0, 1]}, [5, 6], [1, 2], (True, False)),
        ({"is_last": [0, 0, 0], "reward": [1.0, 2.0, 4.0]}, [5, 6, 0], [1, 2, 4], (False, False)),
        ({"reward": [1.0, 2.0, 4.0]}, [5, 6], [1, 6], (False, True)),
        ({"reward": [1.0, 2.0, float("nan")]}, [5, 6], [1, 2], (False, True)),
    ],
)
def test_the_last_step_is_filler_only_where_it_says_so_and_no_reward_is_lost(
    tmp_path, changes, actions, rewards, flags
):
    (episode,) = open_dataset(build(tmp_path, steps(**changes)))
    assert episode.observations["obs"].tolist() == [0, 1, 2]
    assert (episode.actions.tolist(), episode.rewards.tolist()) == (actions, rewards)
    assert (episode.terminated, episode.truncated) == flags


def test_a_lone_last_step_keeps_its_reward(tmp_path):
    lone = {key: values[-1:] for key, values in steps(reward=[3.0]).items()}
    assert open_dataset(build(tmp_path, lone))[0].rewards.tolist() == [3]


def test_the_newest_version_is_found_from_its_parents(tmp_path):
    build(tmp_path / "toy/rgb é/1.9.0", steps())
    build(tmp_path / "toy/rgb é/1.10.0", steps(), steps())
    assert len(open_dataset(tmp_path / "toy")) == len(open_dataset(tmp_path / "toy/rgb é")) == 2
    build(tmp_path / "toy/depth/1.0.0", steps())
    with pytest.raises(OneiroError, match="several RLDS datasets: depth"):
        open_dataset(tmp_path / "toy")


def test_splits(tmp_path):
    both = build(tmp_path / "a", splits={"val": [steps()], "train": [steps()] * 2})
    assert (len(open_dataset(both)), len(open_dataset(both, split="val"))) == (2, 1)
    assert len(open_dataset(build(tmp_path / "b", splits={"x": [steps()], "y": [steps()] * 2}))) == 3
    with pytest.raises(OneiroError, match="did you mean train"):
        open_dataset(both, split="trian")


def test_a_cut_off_shard_loses_only_its_last_episode(tmp_path):
    (shard,) = build(tmp_path, steps(), steps()).glob("*.tfrecord*")
    shard.write_bytes(shard.read_bytes()[:-9])
    with pytest.warns(match="00001, record 1: it is cut off"):
        assert len(open_dataset(tmp_path, skip_bad=True)) == 1
    shard.unlink()
    with pytest.raises(OneiroError, match=shard.name):
        open_dataset(tmp_path)[0]


def test_counts_that_disagree_with_the_shard_are_named(tmp_path):
    with pytest.raises(OneiroError, match=r"holds 1 records, where dataset_info\.json lists 2"):
        open_dataset(build(tmp_path, steps(), listed=2))[1]
    with pytest.warns(match="holds 2 records, but only the 1"):
        open_dataset(build(tmp_path, steps(), steps(), listed=1))[0]


@pytest.mark.parametrize("template", ["../{DATASET}", "/{DATASET}", "{DATASET.__class__}", "{SPLIT:>999999999}", "{}"])
def test_a_template_reaches_nothing_else(tmp_path, template):
    with pytest.raises(OneiroError, match=r"dataset_info\.json: .*(outside|cannot be filled)"):
        open_dataset(build(tmp_path, steps(), filepathTemplate=template))


@pytest.mark.parametrize(
    ("stated", "stored", "cause"),
    [
        (tensor("float32", 2), [0.0] * 5, "holds 5 values"),
        (tensor("int32"), [0.0] * 3, "not stored as the type"),
        (tensor("uint8", 10**6, 10**6, encoding="zlib"), [b""] * 3, "the limit is 2 GiB"),
        (tensor("uint8", 4, encoding="zlib"), [zlib.compress(bytes(10**5))] * 3, "the 4 bytes"),
        ({"image": tensor("uint8", 8, 8, 3)["tensor"]}, [b"no picture"] * 3, "a picture is damaged"),
    ],
)
def test_values_that_belie_their_feature_are_named(tmp_path, stated, stored, cause):
    dataset = open_dataset(build(tmp_path, steps(observation=stored), observation=stated))
    with pytest.raises(OneiroError, match=f"record 0: .*{cause}"):
        dataset[0]


def test_text_is_the_instruction_and_ragged_values_are_left_out(tmp_path):
    stated = group(arm=group(angle=tensor("float32")), points=tensor("float32", -1, 3), instruction={"text": {}})
    stored = steps() | {"observation/arm/angle": [0.0] * 3, "observation/instruction": [b"", "lève".encode(), b""]}
    with pytest.warns(match="left out steps/observation/points"):
        (episode,) = open_dataset(build(tmp_path, stored, observation=stated))
    assert (list(episode.observations), episode.instruction) == (["arm/angle"], "lève")
