// A real Prometheus scrapes the chart's gateway, loads its rules and runs the dashboard's queries.
import { addresses } from "./network.ts";
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { test, type TestContext } from "node:test";
import { scratchFolder } from "../support/folder.ts";
import { scrape } from "../support/metrics.ts";
import { listening, run, start, until } from "../support/processes.ts";
import { chart, find, fleet, render, valuesWith } from "./chart.ts";
import { call, listTools, openSession } from "./client.ts";
import { startPod } from "./pod.ts";
import { keys, makeCertificate } from "./secrets.ts";
import { startUpstream } from "./upstream.ts";

interface Rules {
  groups: { rules: { alert: string; expr: string }[] }[];
}

interface Dashboard {
  templating: { list: { type: string; query: string }[] };
  panels: { type: string; title: string; targets?: { expr: string; legendFormat?: string }[] }[];
}

interface Sample {
  metric: Record<string, string>;
  value: [number, string];
}

/** What Grafana would fill in. */
const variables: Record<string, string> = {
  namespace: "gateway",
  job: "portico-admin",
  upstream: ".*",
  __rate_interval: "1m",
};

async function query(expression: string): Promise<Sample[]> {
  const filled = expression.replace(/\$(\w+)/g, (text, name: string) => variables[name] ?? text);
  const response = await fetch(`http://127.0.0.1:9090/api/v1/query?query=${encodeURIComponent(filled)}`);
  const body = await response.text();
  assert(response.ok, `${filled}: ${body}`);
  const { result } = (JSON.parse(body) as { data: { result: Sample[] } }).data;
  return result.filter(({ value }) => Number.isFinite(Number(value[1])));
}

/** Labels the target as the Prometheus operator would. */
async function startPrometheus(t: TestContext, target: string, rules: Rules): Promise<void> {
  const folder = scratchFolder(t);
  const targets = [{ targets: [target], labels: { namespace: variables.namespace } }];
  const config = {
    global: { scrape_interval: "250ms", evaluation_interval: "1s" },
    rule_files: ["rules.json"],
    scrape_configs: [{ job_name: variables.job, static_configs: targets }],
  };
  writeFileSync(join(folder, "rules.json"), JSON.stringify(rules));
  writeFileSync(join(folder, "config.json"), JSON.stringify(config));
  const paths = [`--config.file=${folder}/config.json`, `--storage.tsdb.path=${folder}/data`];
  const prometheus = start("prometheus", [...paths, "--web.listen-address=127.0.0.1:9090"]);
  t.after(prometheus.stop);
  await until(() => prometheus.output().includes("Server is ready"), prometheus.output);
  await until(async () => (await query("up == 1")).length > 0, prometheus.output);
}

test("every alert rule has a unit test, and they pass", () => {
  const [rules, tests] = [join(chart, "monitoring/alerts.yaml"), join(chart, "monitoring/alerts.test.yaml")];
  const names = (file: string, pattern: RegExp): Set<string> => new Set(readFileSync(file, "utf8").match(pattern));
  assert.deepEqual(names(tests, /(?<=- alertname: )\w+/g), names(rules, /(?<=- alert: )\w+/g));
  assert.match(run("promtool", ["test", "rules", tests]), /SUCCESS/);
});

test("Prometheus watches a gateway under traffic", async (t) => {
  const valkey = start("valkey-server", ["--bind", "127.0.0.1", "--save", ""]);
  t.after(valkey.stop);
  await listening(6379, valkey);
  const notes = await startUpstream(t, "127.0.0.1", 8000);
  const doomed = await startUpstream(t, "127.0.0.1", 8001);
  const config = { fleet, upstreams: { notes: { url: notes.url }, doomed: { url: doomed.url } } };
  const manifests = render(valuesWith(config, { prometheusRule: { enabled: true }, dashboard: { enabled: true } }));
  const pod = await startPod(t, manifests, { portico: keys, "gateway-tls": makeCertificate(t) });
  const rules = find<Rules>(manifests, "PrometheusRule").spec;
  await startPrometheus(t, new URL(pod.admin).host, rules);

  await doomed.stop();
  pod.child.kill("SIGHUP");
  const callInSession = await openSession(pod.url);
  const sendTraffic = async (): Promise<void> => {
    await listTools(pod.url);
    await callInSession("notes_where");
    for (const name of ["notes_where", "notes_fail", "doomed_where", "missing"]) await call(pod.url, name);
    await call(pod.url, "notes_where", { authorization: "" });
    await once(connect(8443, addresses[0]).end("not a TLS handshake").resume(), "close");
  };
  const hasAlerted = async (): Promise<boolean> => {
    await sendTraffic();
    const alerts = await query('ALERTS{alertname=~"PorticoUpstreamDown|PorticoRequestsFailing", upstream="doomed"}');
    return alerts.length === 2 && (await query("count_over_time(portico_reloads_total[1m]) > 4")).length > 0;
  };
  await until(hasAlerted, () => `alerts about the stopped upstream:\n${pod.output()}`, 30);

  await t.test("promtool accepts the metrics", async () => {
    const metrics = await scrape(pod.admin);
    assert.match(metrics, /^portico_requests_total\{/m);
    assert.equal(run("promtool", ["check", "metrics"], { input: metrics }), "");
  });

  await t.test("nothing that is healthy raises an alert", async () => {
    // A debug build on a busy machine may well be slow.
    assert.deepEqual(await query('ALERTS{upstream!="doomed", alertname!="PorticoSlow"}'), []);
  });

  await t.test("the rules read only this release, and only metrics that exist", async () => {
    const selectors = rules.groups.flatMap((group) => group.rules).map(({ expr }) => expr.match(/\w+\{[^}]*/g));
    for (const selector of selectors.flatMap((found) => found ?? assert.fail("a rule with no selector"))) {
      const scoped = /^\w+\{namespace="gateway", job="portico-admin"/.exec(selector) ?? assert.fail(selector);
      assert.notDeepEqual(await query(`${scoped[0]}}`), [], selector);
    }
  });

  await t.test("every dashboard query returns data, with the labels that its legend shows", async () => {
    const text = find(manifests, "ConfigMap", "portico-dashboard").data?.["portico.json"];
    const { panels, templating } = JSON.parse(text ?? "") as Dashboard;
    const queries = panels
      .filter(({ type }) => type !== "row")
      .flatMap(({ title, targets }) => targets ?? assert.fail(title));
    for (const variable of templating.list.filter(({ type }) => type === "query")) {
      const [, expr = "", label] = /^label_values\((.*), (\w+)\)$/.exec(variable.query) ?? assert.fail(variable.query);
      queries.push({ expr, legendFormat: `{{${label}}}` });
    }
    assert(queries.length > 30);
    for (const { expr, legendFormat = "" } of queries) {
      const labels = legendFormat.match(/(?<=\{\{)\w+/g) ?? [];
      const samples = await query(expr);
      assert(samples.length > 0, `no data: ${expr}`);
      assert(
        samples.every(({ metric }) => labels.every((label) => label in metric)),
        `no ${legendFormat}: ${expr}`,
      );
    }
  });
});
