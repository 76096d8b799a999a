"""The alert rules and the dashboard, judged by promtool against what a real daemon serves."""

import json
import re

from prometheus_client.parser import text_string_to_metric_families

from support.builder import BUILD, ROOT
from support.service import Service

RULES = ROOT / "packaging/lsprofd-alerts.yml"
RULE_TESTS = ROOT / "tests/service/alerts.yml"
DASHBOARD = ROOT / "packaging/lsprofd-dashboard.json"
# What Grafana puts in place of the variables.
VARIABLES = {"$job": "(any)", "$instance": ".+", "$__rate_interval": "2m", "$__range": "6h"}


def promtool(harness, *arguments):
    done = harness.run(BUILD / "packages/prometheus/usr/bin/promtool", *arguments)
    assert done.returncode == 0, done.stdout + done.stderr


def scrape(service):
    """Each value by its series, with the labels that Prometheus would add."""
    found = {}
    for family in text_string_to_metric_families(service.get("/metrics")[1]):
        for sample in family.samples:
            labels = sample.labels | {"job": "any", "instance": "host"}
            pairs = ",".join(f'{name}="{value}"' for name, value in labels.items())
            found[f"{sample.name}{{{pairs}}}"] = sample.value
    return found


def dashboard_queries():
    """Each query, with the labels that its legend or its variable takes from the answer."""
    dashboard = json.loads(DASHBOARD.read_text())
    for panel in dashboard["panels"]:
        for target in panel["targets"] if panel["type"] != "row" else []:
            yield target["expr"], re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            query, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            yield query, [label]


def test_each_alert_fires_when_it_should_and_is_in_the_manual(harness):
    promtool(harness, "check", "rules", RULES)
    promtool(harness, "test", "rules", RULE_TESTS)
    alerts = set(re.findall(r"- alert: (\w+)", RULES.read_text()))
    fired = re.findall(r"alertname: (\w+)\n.*\n +exp_alerts:", RULE_TESTS.read_text())
    documented = re.findall(r"`(Lsprofd\w+)`", (ROOT / "docs/monitoring.md").read_text())
    assert alerts == set(fired) == set(documented)


def test_the_alerts_and_the_dashboard_query_what_the_daemon_serves(harness, busy):
    service = Service(harness, *busy("api"))
    service.wait_for_metric("store_windows:disk", bool)
    first = scrape(service)
    service.wait_for_windows(1)
    second = scrape(service)
    named = re.findall(r"\b(?:lsprofd|process)_\w+", RULES.read_text() + DASHBOARD.read_text())
    assert set(named) <= {series.partition("{")[0] for series in first}
    for selector in re.findall(r'\w+{\w+="\w+"', RULES.read_text()):
        assert any(series.startswith(selector) for series in first), selector

    cases = []
    for query, labels in dashboard_queries():
        query = re.sub(r"\$\w+", lambda variable: VARIABLES[variable[0]], query)
        # A series that lacks the label matches vector(1), and is dropped.
        query = f"({query})" + "".join(f" unless on ({label}) vector(1)" for label in labels)
        answer = [{"labels": "{}", "value": 1}]
        cases.append({"expr": f"count({query}) > bool 0", "eval_time": "1m", "exp_samples": answer})
    assert len(cases) > 20
    series = [{"series": name, "values": f"{first[name]} {second[name]}"} for name in first]
    test = {"interval": "1m", "input_series": series, "promql_expr_test": cases}
    path = harness.directory / "dashboard.yml"
    path.write_text(json.dumps({"tests": [test]}))
    promtool(harness, "test", "rules", path)
