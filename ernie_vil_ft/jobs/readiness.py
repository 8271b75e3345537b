"""What stands between a plan and its first step: the GPU's self-test, and the model's download."""

from __future__ import annotations

from dataclasses import replace

from ernie_vil_ft.core.errors import Diagnostics
from ernie_vil_ft.core.messages import message
from ernie_vil_ft.core.observer import Observer
from ernie_vil_ft.hub.download import download_model, require_reachable
from ernie_vil_ft.jobs.self_test import require_self_test
from ernie_vil_ft.preflight.plan import Plan
from ernie_vil_ft.system.ranks import Ranks


def get_ready(plan: Plan, observer: Observer) -> Plan:
    """Test the GPU, and then download the model. Returns the plan with the model's folder and any new warnings.

    Call it before --nproc starts its processes, which then find the model on disk.
    """
    if plan.model.needs_download:
        require_reachable(plan.model.name)
    # A launcher's processes, like a run on the CPU, test the device when they have loaded Paddle.
    device = plan.settings.device
    if device != "cpu" and Ranks.from_launcher().world_size == 1:
        observer.note(message("testing-gpu", "Testing that Paddle computes on the GPU.").text)
        require_self_test(device, plan.ranks.local_world_size)
    if not plan.model.needs_download:
        return plan
    diagnostics = Diagnostics()
    model = download_model(plan.model.name, observer, diagnostics)
    diagnostics.report_warnings(observer.warn)
    return replace(plan, model=model, warnings=(*plan.warnings, *diagnostics.warnings))
