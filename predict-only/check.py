"""Install only what predicting needs, as docs/serving.md says to, and use a model there.

Run it from the full environment, which fits the model while the small one is being installed.
"""

import json
import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import numpy as np
import pandas as pd

import tercet

WEEKS, LATER_WEEKS = 160, 30
IN_PYTHON = """
import importlib.util, tercet
assert not any(map(importlib.util.find_spec, ["jax", "matplotlib", "holidays"]))
model = tercet.load("sales.tercet")
print(tercet.to_json(model.predict_table({"week": "2023-01-30", "price": 2.5})))
try:
    model.fit([[0], [1], [2]], [0, 1, 2])
except tercet.TercetError as error:
    assert "pip install ." in str(error), error
else:
    raise AssertionError("it fitted")
"""


def fit_and_save(folder):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"week": pd.date_range("2020-01-06", periods=WEEKS, freq="7D")})
    table["price"] = rng.uniform(2, 3, WEEKS)
    table["sales"] = rng.normal(50 - 8 * table["price"] + rng.normal(0, 0.5, WEEKS).cumsum())
    past, later = table[:-LATER_WEEKS], table[-LATER_WEEKS:]
    later.to_csv(folder / "later.csv", index=False)
    later.assign(sales=later["sales"] + 100).to_csv(folder / "shifted.csv", index=False)
    model = tercet.StagedRegressor(effort="quick", n_jobs=1)
    model.fit(past.drop(columns="sales"), past["sales"]).save(folder / "sales.tercet")
    return model, later


def check(folder):
    venv.create(small := folder / "small")
    pip = [sys.executable, "-m", "pip", "--python", small / "bin/python", "install", "--quiet"]
    isolated = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with subprocess.Popen([*pip, "--no-compile", Path(__file__).parent], env=isolated) as install:
        model, later = fit_and_save(folder)
    assert not install.returncode, "the install failed"
    size = sum(file.lstat().st_size for file in small.rglob("*"))

    def run(program, *arguments, status=0):
        command = [small / "bin" / program, *arguments]
        done = subprocess.run(command, cwd=folder, env=isolated, capture_output=True, text=True)
        assert done.returncode == status, f"{program} {arguments[0]}:\n{done.stdout}{done.stderr}"
        return done.stdout + done.stderr * bool(status)

    run("tercet", "predict", "sales.tercet", "later.csv", "-o", "predicted.csv")
    np.testing.assert_allclose(pd.read_csv(folder / "predicted.csv")["mean"], model.predict(later))
    [answer] = json.loads(run("python", "-c", IN_PYTHON))
    np.testing.assert_allclose(answer["mean"], model.predict({"week": "2023-01-30", "price": 2.5}))

    run("tercet", "update", "sales.tercet", "later.csv", "-o", "updated.tercet")
    expected = model.update(later, later["sales"]).predict(later)
    np.testing.assert_allclose(tercet.load(folder / "updated.tercet").predict(later), expected)
    assert "Traceback" not in run("tercet", "monitor", "sales.tercet", "shifted.csv", status=1)

    refusal = run("tercet", "fit", "later.csv", "-t", "sales", "-o", "new.tercet", status=2)
    assert "pip install ." in refusal, refusal
    assert run("tercet", "--version").startswith("tercet 0.")
    print(
        f"The predict-only install takes {size / 1e6:.0f} MB, and predicts, updates and monitors."
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        check(Path(name))
