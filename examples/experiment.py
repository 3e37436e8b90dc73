"""Compare two residuals over a few episodes, and read the errors as an array."""

import tempfile

import hmpc_ros

scenario = hmpc_ros.load_scenario(
    {"system": "planar", "steps": 300, "episodes": 2, "runs": 1, "sweep": {"residual": ["none", "sparse"]}}
)
with tempfile.TemporaryDirectory() as folder:
    for result in hmpc_ros.run_experiment(scenario, folder, jobs=1):
        final_errors = result.errors[:, :, -1].mean(axis=0)  # errors are by run, episode and step
        print(f"{result.case.label}: the episodes end {final_errors.round(3)} m from the target")
