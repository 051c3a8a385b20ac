"""Run an example of each job, save its figures, and say where they are."""

import runpy
import sys
import warnings
from pathlib import Path

import matplotlib.pyplot as plt

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "demo_figures").resolve()
folder.mkdir(parents=True, exist_ok=True)
plt.switch_backend("agg")
warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")

for name in ["age", "table", "capacity", "gallery"]:
    print(f"\n== {name} ==")
    runpy.run_path(str(Path(__file__).with_name(f"plot_{name}.py")))
    for number in plt.get_fignums():
        path = folder / f"{name}_{number}.png"
        plt.figure(number).savefig(path)
        print(f"Saved {path}")
    plt.close("all")
