"""Build the W&B workspace that `lewis-hydra dashboard` saves."""

import os
from typing import Any

from lewis_hydra.config.wandb import WandbConfig
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.registry import HEADLINE
from lewis_hydra.tracking.client import import_wandb, require_api_key

CURVES = ("train_acc", "test_acc", "cost", "loss", "entropy", *HEADLINE)


def build_workspace(entity: str, project: str) -> Any:
    import_wandb()
    try:
        import wandb_workspaces.reports.v2 as panels
        import wandb_workspaces.workspaces as ws
    except ImportError:
        raise UserError("the dashboard needs an extra: pip install wandb-workspaces") from None

    test_acc = panels.SummaryMetric("test_acc")
    by_size = panels.ScatterPlot(
        title="Test accuracy against input size",
        x=panels.Config("n_inputs"),
        y=test_acc,
        log_x=True,
    )
    curves = [panels.LinePlot(title=key, x="step", y=[key]) for key in CURVES]
    accuracies = panels.LinePlot(title="Accuracy on every split", x="step", metric_regex=".*_acc.*")
    sections = {
        "Learning curves": [*curves, accuracies],
        "Generalization": [by_size],
        "Compositionality": [
            panels.ScatterPlot(
                title=f"Test accuracy against {metric}", x=panels.SummaryMetric(metric), y=test_acc
            )
            for metric in HEADLINE
        ],
    }
    return ws.Workspace(
        name="Lewis signalling game",
        entity=entity,
        project=project,
        sections=[ws.Section(name=name, panels=p, is_open=True) for name, p in sections.items()],
        runset_settings=ws.RunsetSettings(groupby=[ws.Config("setting")]),
    )


def save_dashboard(options: WandbConfig) -> str:
    """Save the workspace in W&B, and return its address."""
    options.check()
    require_api_key()
    try:
        entity = options.entity or os.environ.get("WANDB_ENTITY")
        entity = entity or import_wandb().Api(timeout=round(options.timeout_seconds)).default_entity
        return str(build_workspace(entity, options.project).save().url)
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"W&B did not take the workspace: {error}") from None
