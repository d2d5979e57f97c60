"""Files that a release wrote. Never regenerate them: a new format gets a folder beside them."""

import json
from pathlib import Path

import numpy as np
import pytest

import banditlab

VERSIONS = [path for path in Path(__file__).parent.glob("v*") if path.is_dir()]


@pytest.mark.parametrize("version", VERSIONS, ids=lambda path: path.name)
def test_a_run_folder_and_its_agents_open_whole(version):
    expected, results = (
        json.loads((version / "expected.json").read_text()),
        banditlab.load_results(version / "run"),
    )
    summary = results.summary().set_index("agent")
    assert summary["regret_mean"].to_dict() == pytest.approx(expected["regret"])
    assert len(results.to_frame()) == 40 * len(summary) and results.missing().empty
    for label, mean in expected["predictions"].items():
        agent = results.agent(label)
        contexts = agent.encoder.transform(expected["row"])
        np.testing.assert_allclose(agent.predict(contexts)[0], mean, atol=1e-4)
        assert agent.choose(expected["row"]) in ("ski", "sun")
        agent.update(contexts[0], 0, 1.0)
