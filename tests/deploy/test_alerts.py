"""Prometheus's own tester feeds each rule a healthy hour, and then the trouble that it is for."""

import json
import re

import yaml
from prometheus_client import generate_latest

from rescind_services.telemetry.gateway import GatewayMetrics
from tests.deploy.programs import DEPLOY, ROOT, run

RULES = DEPLOY / "prometheus/rules.yaml"
ALERTS = {
    r["alert"] for r in yaml.safe_load(RULES.read_text())["groups"][0]["rules"] if "alert" in r
}


def histogram(name, bound, *, slow):
    return {
        f'{name}_bucket{{le="{bound}"}}': "0+0x300" if slow else "0+60x300",
        f'{name}_bucket{{le="{bound * 10}"}}': "0+60x300",
        f'{name}_bucket{{le="+Inf"}}': "0+60x300",
    }


POD = 'namespace="rescind",pod="gateway-0",container="gateway"'
#: One sample a minute, in promtool's notation.
HEALTHY = {
    "rescind_spaces_open": "3x300",
    'haproxy_backend_active_servers{proxy="gateways"}': "2x300",
    'rescind_requests_total{outcome="ok"}': "0+600x300",
    'rescind_requests_total{outcome="blocked"}': "0+600x300",
    'rescind_requests_total{outcome="unavailable"}': "0+1x300",
    'rescind_refusals_total{reason="stale"}': "0+10x300",
    "rescind_corruptions_total": "0x300",
    "rescind_commit_seconds_count": "0+600x300",
    "rescind_lost_appends_total": "0+6x300",
    "rescind_processor_partitions": "8x300",
    "rescind_processor_lag_entries": "20x300",
    "rescind_processor_failures_total": "0x290 3x10",
    'rescind_pending_oldest_seconds{space="s",kind="in_doubt"}': "2x300",
    'rescind_pending_oldest_seconds{space="s",kind="session"}': "20x300",
    'kube_cronjob_created{cronjob="backup",namespace="rescind"}': "0x300",
    'kube_cronjob_status_last_successful_time{cronjob="backup",namespace="rescind"}': "0+60x300",
    f"container_memory_working_set_bytes{{{POD}}}": "600x300",
    f'kube_pod_container_resource_limits{{{POD},resource="memory"}}': "1000x300",
    f'kube_pod_container_resource_limits{{{POD},resource="cpu"}}': "1x300",
    **histogram("rescind_commit_seconds", 0.5, slow=False),
    **histogram("rescind_repair_seconds", 10, slow=False),
    **histogram("rescind_rebuild_seconds", 120, slow=False),
}
TROUBLE = {
    "RescindNoGateway": {"rescind_spaces_open": "3x280"},
    "RescindNoGatewayReady": {'haproxy_backend_active_servers{proxy="gateways"}': "2x290 0x10"},
    "RescindRequestsFailing": {'rescind_requests_total{outcome="unavailable"}': "0+100x300"},
    "RescindCorruption": {"rescind_corruptions_total": "0x295 1x5"},
    "RescindCommitsSlow": histogram("rescind_commit_seconds", 0.5, slow=True),
    "RescindAppendsLost": {"rescind_lost_appends_total": "0+200x300"},
    "RescindRefusalsRising": {'rescind_refusals_total{reason="stale"}': "0+10x279 2800+900x20"},
    "RescindNoProcessor": {"rescind_processor_partitions": "8x290 0x10"},
    "RescindProcessorLagging": {"rescind_processor_lag_entries": "0+50x300"},
    "RescindProcessorFailing": {"rescind_processor_failures_total": "0+12x300"},
    "RescindRepairsSlow": histogram("rescind_repair_seconds", 10, slow=True),
    "RescindRebuildsSlow": histogram("rescind_rebuild_seconds", 120, slow=True),
    "RescindRepairUnfinished": {
        'rescind_pending_oldest_seconds{space="s",kind="session"}': "0+60x300"
    },
    "RescindActionInDoubt": {
        'rescind_pending_oldest_seconds{space="s",kind="in_doubt"}': "0+60x300"
    },
    "RescindActionLostItsBasis": {'rescind_pending{space="s",kind="irreversible"}': "1x300"},
    "RescindMemoryNearLimit": {f"container_memory_working_set_bytes{{{POD}}}": "600x280 950x20"},
    "RescindBackupStale": {
        'kube_cronjob_status_last_successful_time{cronjob="backup",namespace="rescind"}': "60x300"
    },
}


def case(series, expression, samples):
    return {
        "interval": "1m",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [{"expr": expression, "eval_time": "300m", "exp_samples": samples}],
    }


def firing(series, *alerts):
    samples = [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in alerts]
    return case(series, 'count by (alertname) (ALERTS{alertstate="firing"})', samples)


def test_each_alert_fires_for_its_own_trouble_and_none_in_health(tmp_path):
    assert set(TROUBLE) == ALERTS
    seen_twice = {f'rescind_pending{{space="s",kind="session",pod="{n}"}}': "7x300" for n in "ab"}
    cases = [
        firing(HEALTHY),
        *(firing(HEALTHY | trouble, alert) for alert, trouble in TROUBLE.items()),
        case(HEALTHY, "sum(rescind:tainted_sessions)", [{"labels": "{}", "value": 0}]),
        case(HEALTHY | seen_twice, "sum(rescind:tainted_sessions)", [{"labels": "{}", "value": 7}]),
    ]
    (tmp_path / "cases.yaml").write_text(yaml.dump({"rule_files": [str(RULES)], "tests": cases}))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "cases.yaml").stdout


def test_prometheus_finds_no_fault_in_a_gateways_metrics():
    run("promtool", "check", "metrics", input=generate_latest(GatewayMetrics().registry).decode())


def test_the_runbook_has_a_row_for_each_alert():
    assert set(re.findall(r"\| `(Rescind\w+)`", (ROOT / "docs/runbook.md").read_text())) == ALERTS


def test_every_panel_of_the_dashboard_draws_a_line_for_a_healthy_system(tmp_path):
    panels = json.loads((DEPLOY / "grafana/dashboard.json").read_text())["panels"]
    series = HEALTHY | {
        'rescind_pending{space="s",kind="session"}': "1x300",
        "rescind_spaces_bytes": "1x300",
        "rescind_spaces_bytes_allowed": "2x300",
        "rescind_requests_in_progress": "1x300",
        "rescind_requests_allowed": "2x300",
        'process_resident_memory_bytes{pod="gateway-0"}': "1x300",
        **histogram("rescind_request_seconds", 0.5, slow=False),
    }
    queries = [t["expr"].replace("$namespace", ".*") for panel in panels for t in panel["targets"]]
    drawn = [{"labels": "{}", "value": 1}]
    cases = [case(series, f"count(({query}) >= 0) > bool 0", drawn) for query in queries]
    (tmp_path / "cases.yaml").write_text(yaml.dump({"tests": cases}))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "cases.yaml").stdout
