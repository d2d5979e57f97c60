"""What the processes of `warm` begin with. It leaves out torch, which would stop them forking."""

import gc
import importlib

import banditlab

for module in ["banditlab.cli", "banditlab.serving.http", "banditlab.plotting", "uvicorn"]:
    importlib.import_module(module)
banditlab.run("lin-ts", "wheel", steps=30, seeds=1, jobs=1, progress=False)
gc.freeze()
