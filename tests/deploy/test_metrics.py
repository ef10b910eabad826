"""`wayfix metrics`, its alert rules and its dashboard, with Debian's prometheus and mosquitto."""

import json
import re
import shutil
import subprocess
import time
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from string import Template
from urllib.error import URLError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import MQTTMessage
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from agent.config import Mqtt
from agent.runtime.drift_watch import DriftWatch
from agent.runtime.mqtt.connection import Connection
from agent.runtime.mqtt.topics import device_topic
from agent.tools.metrics.exporter import FAMILIES, FleetCollector
from agent.tools.metrics.fleet import MAX_DEVICES, Fleet
from tests.support.broker import Subscriber, free_port, wait_for, write_config
from tests.support.command import WAYFIX, wayfix
from tests.support.robot import running, wired_agent

ROOT = Path(__file__).parents[2]
SHIPPED = ROOT / "deploy" / "prometheus"
RULES = (SHIPPED / "wayfix.rules.yml").read_text()
DASHBOARD = (SHIPPED / "wayfix.dashboard.json").read_text()
ODD_NAME = 'a/"b"\\\n{x="1"} é'
needs_prometheus = pytest.mark.skipif(not shutil.which("prometheus"), reason="prometheus is not installed")


def fetch(url):
    return build_opener(ProxyHandler({})).open(url).read().decode()


@contextmanager
def process(*command, **options):
    with subprocess.Popen(list(map(str, command)), text=True, **options) as started:
        try:
            yield started
        finally:
            started.kill()


@contextmanager
def prometheus(folder, target):
    """The shipped configuration, but quicker. Yields a function that answers a query."""
    config = (SHIPPED / "prometheus.yml").read_text().replace("15s", "200ms")
    (folder / "prometheus.yml").write_text(config.replace("127.0.0.1:9750", target))
    shutil.copy(SHIPPED / "wayfix.rules.yml", folder)
    address = f"127.0.0.1:{free_port()}"

    def query(expression):
        with suppress(URLError):  # it is starting
            return json.loads(fetch(f"http://{address}/api/v1/query?{urlencode({'query': expression})}"))[
                "data"
            ]["result"]

    options = [f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/data"]
    with process("prometheus", *options, f"--web.listen-address={address}"):
        yield query


def panels_queries():
    """As Grafana would send them, with every site and device chosen."""
    dashboard = json.loads(DASHBOARD)
    values = {variable["name"]: variable.get("allValue") for variable in dashboard["templating"]["list"]}
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            yield Template(target["expr"]).substitute(values, __rate_interval="1m")


def promtool(*arguments, **options):
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


@needs_prometheus
def test_a_fleet_reaches_prometheus_its_rules_and_every_panel(small_site, broker, tmp_path):
    agent, robot, _ = wired_agent(small_site.bundle, broker.port)
    agent.parts.append(DriftWatch(agent))
    command = [*WAYFIX, "metrics", "--config", write_config(tmp_path, broker.port), "--port", 0]
    with Subscriber(broker.port, "none") as other, process(*command, stdout=subprocess.PIPE) as exporter:
        rolled_back = {"online": True, "update": {"bundle": "0badf00d", "state": "rolled back"}}
        other.publish(device_topic("hall", ODD_NAME, "status"), rolled_back, retain=True)
        url = exporter.stdout.readline().strip()
        assert url.startswith("http://127.0.0.1:")
        with prometheus(tmp_path, url.split("/")[2]) as query:

            def first(expression):
                return wait_for(lambda: query(expression), explain=lambda: expression)[0]

            with running(agent), robot:
                assert first('wayfix_state{state="tracking"} == 1')["metric"]["device"] == "robot1"
                assert first('wayfix_bundle_info{site="lab"}')["metric"]["bundle"] == agent.engine.bundle.id
                first('wayfix_sensor_rate_hertz{sensor="intel5300"} > 10')
                alert = first('ALERTS{alertstate="firing"}')["metric"]
                assert (alert["alertname"], alert["device"]) == ("WayfixRolledBack", ODD_NAME)
                for expression in panels_queries():
                    first(expression)
                scraped = fetch(url)
            assert first('ALERTS{alertname="WayfixOffline"}')["metric"]["device"] == "robot1"
            assert "wayfix_radius95_meters{" not in fetch(url)
            broker.stop()
            first('ALERTS{alertname="WayfixBrokerUnreachable"}')
        assert "--port" in wayfix(*command[3:-1], url.split(":")[2].split("/")[0], check=False).stderr
        exporter.terminate()
        assert exporter.wait() == 0
    promtool("check", "metrics", input=scraped)
    names = set(re.findall(r"(?m)^wayfix_\w+", scraped))
    assert set(re.findall(r"wayfix_\w+", RULES + DASHBOARD)) <= names
    assert all(any(name.startswith(f"wayfix_{family}") for name in names) for family in FAMILIES)


@needs_prometheus
def test_each_alert_fires_for_its_own_fault_alone():
    cases = Path(__file__).with_name("wayfix.rules.test.yml")
    promtool("check", "config", SHIPPED / "prometheus.yml")
    promtool("test", "rules", cases)
    page = (ROOT / "docs" / "metrics.md").read_text()
    for rule in yaml.safe_load(RULES)["groups"][0]["rules"][1:]:
        assert rule["alert"] in cases.read_text() and rule["alert"] in page
    assert all(f"`{family}" in page for family in FAMILIES)


def scrape(messages):
    """Each sample's value, by its name and labels, once these topics and payloads have arrived."""
    with closing(Connection(Mqtt())) as connection:  # which is never started
        registry, fleet = CollectorRegistry(), Fleet(connection)
        registry.register(FleetCollector(fleet))
        for topic, payload in messages:
            message = MQTTMessage(topic=topic.encode())
            message.payload = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
            fleet._receive(message)
        families = text_string_to_metric_families(generate_latest(registry).decode())
        return {
            (s.name.removeprefix("wayfix_"), *s.labels.values()): s.value for f in families for s in f.samples
        }


def test_fixes_are_counted_timed_and_missed():
    sent = [(5, "searching", 0.6), (6, "tracking", -0.9), (9, "tracking", 60), (1, "lost", 60)]
    fixes = [{"seq": seq, "state": state, "t": time.time() - late_s} for seq, state, late_s in sent]
    samples = scrape(("wayfix/lab/a/position", fix) for fix in fixes)
    assert samples["fixes_total", "a", "lab", "tracking"] == samples["missed_fixes_total", "a", "lab"] == 2
    assert [samples["state", "a", "lab", state] for state in ("tracking", "searching", "lost")] == [0, 0, 1]
    assert [samples["fix_delay_seconds_bucket", "a", le, "lab"] for le in ("0.1", "2.5", "+Inf")] == [0, 2, 4]
    assert samples["fix_delay_seconds_sum", "a", "lab"] == pytest.approx(121.5, abs=1)


def test_what_is_sent_cannot_grow_the_exporter():
    many = {"online": True, "senses": dict.fromkeys(map(str, range(65)), "used")}
    samples = scrape(
        [
            *(("wayfix/lab/a/status", bad) for bad in (b"\xff", b"[" * 9999, many, bytes(40_000))),
            (f"wayfix/lab/{'a' * 101}/status", {"online": True}),
            *((f"wayfix/lab/{n}/status", {"online": False}) for n in range(MAX_DEVICES + 4)),
            *((f"wayfix/lab/{n}/status", b"") for n in range(1, MAX_DEVICES)),
        ]
    )
    refused = {key[1]: count for key, count in samples.items() if key[0] == "refused_messages_total"}
    assert refused == {"malformed": 3, "too large": 2, "too many devices": 4}
    assert [key for key in samples if key[0] == "online"] == [("online", "0", "lab")]


@given(st.text(min_size=1, max_size=30))
def test_any_name_stays_one_label(name):
    status = {"online": True, "senses": {name: "used"}}
    assert (
        scrape([(device_topic(name, name, "status"), status)])["sense_status", name, name, name, "used"] == 1
    )
