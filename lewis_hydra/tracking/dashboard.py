"""Build the W&B workspace that `lewis-hydra dashboard` saves."""

from contextlib import suppress
from typing import Any

from lewis_hydra.config.wandb import WandbConfig
from lewis_hydra.errors import UserError
from lewis_hydra.metrics.registry import HEADLINE
from lewis_hydra.tracking.client import import_wandb, require_server

CURVES = ("train_acc", "test_acc", "cost", "loss", "entropy", *HEADLINE)
MOST_CURVES = 100  # in a panel. W&B would show ten
_VIEW = "nw-lewishydra-v"  # W&B's form of name for a saved view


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
    workspace = ws.Workspace(
        name="Lewis signalling game",
        entity=entity,
        project=project,
        sections=[ws.Section(name=name, panels=p, is_open=True) for name, p in sections.items()],
        runset_settings=ws.RunsetSettings(groupby=[ws.Config("setting")]),
        settings=ws.WorkspaceSettings(max_runs=MOST_CURVES),
    )
    workspace._internal_name = _VIEW  # or each save would add a view of a random name
    return workspace


def save_dashboard(options: WandbConfig) -> str:
    """Save the workspace in W&B, and return its address. One that is there keeps its edits."""
    options.check()
    usual_entity = require_server(options.timeout_seconds)
    try:
        workspace = build_workspace(options.entity or usual_entity, options.project)
        with suppress(ValueError):  # there is none yet
            return str(workspace.from_url(workspace.url).url)
        return str(workspace.save().url)
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"W&B did not take the workspace: {error}") from None
