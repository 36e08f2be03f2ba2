"""The files in deploy/fleet, each checked by the program that reads it."""

import json
import re

from harness.build import execute
from harness.certificates import make_identity
from harness.daemon import fetch, run_kilnd
from harness.fleet import FILES
from harness.toolchain import require

ALERTS = FILES / "alerts.yml"


def test_haproxy_takes_its_configuration_without_a_warning():
    require("haproxy")
    execute("haproxy", "-c", "-dW", "-f", FILES / "haproxy.cfg")


def test_haproxy_takes_it_as_kubernetes_has_it(tmp_path):
    require("haproxy")
    manifest = (FILES / "kubernetes/balancer.yaml").read_text()
    env = dict(re.findall(r'name: (KILN_\w+), value: "(.*)"', manifest))
    text = (FILES / "haproxy.cfg").read_text()
    text = text.replace("/etc/kiln/tls", str(tmp_path)).replace("    parse-resolv-conf\n", "")
    (tmp_path / "haproxy.cfg").write_text(text)
    check = ("haproxy", "-c", "-f", tmp_path / "haproxy.cfg")
    assert "kiln.pem" in execute(*check, env=env, status=1).stderr
    make_identity(tmp_path, "kiln").key.rename(tmp_path / "kiln.pem.key")
    execute(*check, env=env)


def test_kilnd_takes_the_settings_for_kubernetes(build, tmp_path):
    (tmp_path / "tokens").write_text("ci default compile token:0123456789abcdef\n")
    flags = ("--config", FILES / "kubernetes/kilnd.conf", "--tokens", tmp_path / "tokens")
    run_kilnd(build, tmp_path, "--check", *flags, status=0)


def test_alerts_use_only_what_the_daemon_exports(start_daemon):
    daemon = start_daemon("--metrics-listen", "127.0.0.1:0")
    metrics = fetch(daemon.metrics_port, "/metrics")
    used = re.findall(r"kiln_\w+(?:\{.*?\})?", ALERTS.read_text())
    assert used
    assert [
        each for each in used if not re.search(rf"^{re.escape(each)}[ {{]", metrics, re.M)
    ] == []


QUIET, GROWING = "0x90", "0+1x90"
WAITS = "kiln_queue_duration_seconds_bucket"

# A healthy node's series, a value for each minute. It restarts once, and refuses some models.
HEALTHY = {
    "up": "1x20 0 0 1x68",
    "kiln_uptime_seconds": "0+60x20 _ _ 0+60x68",
    'kiln_calls_total,status="INVALID_ARGUMENT"': "0+9x90",
    'kiln_calls_total,status="INTERNAL"': "0x80 1x10",
    "kiln_rejections_total": "0x80 9x10",
    f'{WAITS},le="100"': GROWING,
    f'{WAITS},le="300"': GROWING,
    f'{WAITS},le="+Inf"': GROWING,
    "kiln_cache_offline": QUIET,
    "kiln_failed_stores_total": QUIET,
    "kiln_damaged_entries_total": QUIET,
    "kiln_damaged_databases_total": QUIET,
    "kiln_shared_errors_total": "0x80 9x10",
    "kiln_shared_writes_dropped_total": QUIET,
    "kiln_failed_reloads_total": QUIET,
    'kiln_build_info,version="1"': "1x90",
}
TROUBLES = [
    ({}, []),
    ({"up": "1x85 0x5"}, ["KilnFleetDown"]),
    ({"up": QUIET}, ["KilnFleetDown", "KilnNodeDown"]),
    ({"kiln_uptime_seconds": "0+60x4 " * 19}, ["KilnNodeRestarting"]),
    ({'kiln_calls_total,status="INTERNAL"': GROWING}, ["KilnInternalErrors"]),
    ({"kiln_rejections_total": GROWING}, ["KilnBusy"]),
    ({f'{WAITS},le="100"': QUIET}, ["KilnQueueSlow"]),
    ({"kiln_cache_offline": "1x90"}, ["KilnCacheFailing"]),
    ({"kiln_failed_stores_total": GROWING}, ["KilnCacheFailing"]),
    ({"kiln_damaged_entries_total": "0x80 1x10"}, ["KilnCacheDamaged"]),
    ({"kiln_damaged_databases_total": "0x80 1x10"}, ["KilnCacheDamaged"]),
    ({"kiln_shared_errors_total": GROWING}, ["KilnSharedCacheFailing"]),
    ({"kiln_shared_writes_dropped_total": GROWING}, ["KilnSharedCacheFailing"]),
    ({"kiln_failed_reloads_total": "0x80 1x10"}, ["KilnReloadFailed"]),
    ({'kiln_build_info,version="2"': "1x90"}, ["KilnVersionsDiffer"]),
]


def rule_test(changes, alerts):
    def selector(series):
        name, comma, labels = series.partition(",")
        return f'{name}{{job="kiln",instance="node"{comma}{labels}}}'

    firing = 'count by (alertname) (ALERTS{alertstate="firing"})'
    samples = [{"labels": f'{{alertname="{alert}"}}', "value": 1} for alert in alerts]
    return {
        "interval": "1m",
        "input_series": [
            {"series": selector(series), "values": values.strip()}
            for series, values in (HEALTHY | changes).items()
        ],
        "promql_expr_test": [{"expr": firing, "eval_time": "90m", "exp_samples": samples}],
    }


def test_each_trouble_fires_its_alert_and_no_other(tmp_path):
    require("promtool")
    execute("promtool", "check", "rules", ALERTS)
    tested = {alert for _, alerts in TROUBLES for alert in alerts}
    assert tested == set(re.findall(r"alert: (\w+)", ALERTS.read_text()))
    tests = {"rule_files": [str(ALERTS)], "tests": [rule_test(*each) for each in TROUBLES]}
    (tmp_path / "tests.yml").write_text(json.dumps(tests))
    execute("promtool", "test", "rules", tmp_path / "tests.yml")
