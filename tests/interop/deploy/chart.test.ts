// What the chart renders and what it refuses, and the image's build context.
import assert from "node:assert/strict";
import { globSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { test } from "node:test";
import { parse } from "yaml";
import { inRepository, read } from "../support/repository.ts";
import { chart, everything, find, fleet, helm, least, podOf, render, valuesWith } from "./chart.ts";

test("helm lint passes", () => {
  for (const values of [least, everything])
    assert.match(helm(["lint", "--strict", chart], values), /0 chart\(s\) failed/);
});

const refusals: [string, object, RegExp][] = [
  [
    "no values",
    {},
    /image\.repository is required[^]*config\.auth is required[^]*fleet\.secrets is required[^]*tls needs/,
  ],
  ["no authentication", valuesWith({ auth: { keys: [], anonymous: false } }), /config\.auth is required/],
  ['anonymous: "false"', valuesWith({ auth: { anonymous: "false" } }), /anonymous.*boolean/],
  ["no sealing secret", valuesWith({ fleet: { url: fleet.url } }), /config\.fleet\.secrets is required/],
  ["two replicas with no store", valuesWith({}, { replicas: 2 }), /need config\.fleet\.url/],
  ["autoscaling with no store", valuesWith({}, { autoscaling: { enabled: true } }), /need config\.fleet\.url/],
  [
    "autoscaling with no CPU request",
    valuesWith({ fleet }, { autoscaling: { enabled: true }, resources: { requests: null } }),
    /needs resources\.requests\.cpu/,
  ],
  ["a key in clear", valuesWith({ auth: { keys: [{ name: "a", key: "b" }] } }), /auth\.keys would put a secret/],
  ["a sealing secret in clear", valuesWith({ fleet: { secrets: ["b"] } }), /fleet\.secrets would put a secret/],
  ["an admin token in clear", valuesWith({ admin: { token: "b" } }), /admin\.token would put a secret/],
  ["a setting of the chart's", valuesWith({ listen: { tls: false } }), /config\.listen\.tls is set by the chart/],
  ["a certificate with TLS off", valuesWith({}, { tls: { enabled: false, secretName: "a" } }), /need tls\.enabled/],
  ["an Ingress with no host", valuesWith({}, { ingress: { enabled: true } }), /ingress\.host is required/],
  ["a scrape that cannot get in", valuesWith({}, { serviceMonitor: { enabled: true } }), /networkPolicy\.scrapers/],
  ["pins that a restart would lose", valuesWith({ catalog: { pins: true } }), /needs pin_file/],
  ["discovery in no namespace", valuesWith({ kubernetes: {} }), /namespaces/],
  ["discovery in every namespace", valuesWith({ kubernetes: { namespaces: ["*"] } }), /namespaces.*pattern/],
  ["a misspelled value", valuesWith({}, { replicaCount: 3 }), /replicaCount/],
];
for (const [name, values, message] of refusals) {
  test(`the chart refuses ${name}`, () => assert.throws(() => render(values), message));
}

test("by default there is no token or role, and only the MCP port can be reached", () => {
  const manifests = render(least);
  const kinds = manifests.map(({ kind }) => kind).sort();
  assert.deepEqual(kinds, ["ConfigMap", "Deployment", "NetworkPolicy", "Service", "Service", "ServiceAccount"]);
  assert.equal(podOf(manifests).spec.automountServiceAccountToken, false);
  assert.equal(find<{ type: string }>(manifests, "Service", "portico").spec.type, "ClusterIP");
  assert.deepEqual(find<{ ingress: unknown }>(manifests, "NetworkPolicy").spec.ingress, [{ ports: [{ port: 8443 }] }]);
});

test("a fleet gets a disruption budget, and the autoscaler alone sets its size", () => {
  const sizeOf = (values: object): number | undefined => {
    const manifests = render(values);
    assert.equal(find<{ maxUnavailable: number }>(manifests, "PodDisruptionBudget").spec.maxUnavailable, 1);
    return find<{ replicas?: number }>(manifests, "Deployment").spec.replicas;
  };
  assert.equal(sizeOf(valuesWith({ fleet }, { replicas: 3 })), 3);
  assert.equal(sizeOf(everything), undefined);
});

test("pods are replaced only for settings that need a restart", () => {
  const before = podOf(render(least));
  assert.deepEqual(podOf(render(valuesWith({ upstreams: { a: { url: "http://a/mcp" } } }))), before);
  for (const config of [{ log: { level: "debug" } }, { fleet }]) {
    assert.notDeepEqual(podOf(render(valuesWith(config))), before);
  }
});

test("only the Secrets that the configuration reads are mounted", () => {
  const upstream = { url: "https://a/secrets/path/mcp", tls: { ca: "/secrets/trust/ca.crt" } };
  const { volumes } = podOf(render(valuesWith({ upstreams: { upstream } }))).spec;
  assert.deepEqual(
    volumes.flatMap(({ secret }) => secret?.secretName ?? []),
    ["gateway-tls", "portico", "trust"],
  );
});

test("the manual's values render, each example on top of the first", () => {
  const examples = [...read("docs/kubernetes.md").matchAll(/^```yaml\n# values.yaml\n([^]*?)^```/gm)];
  const [base, ...more] = examples.map(([, text = ""]) => parse(text) as { config?: object });
  assert(base && more.length > 0);
  for (const values of [base, ...more])
    find(render({ ...base, ...values, config: { ...base.config, ...values.config } }), "Deployment");
});

test("the chart and the Dockerfile follow Cargo.toml's versions", () => {
  const [, version, rust] = /^version = "(.*)"[^]*^rust-version = "(.*)"/m.exec(read("Cargo.toml")) ?? assert.fail();
  assert(read("deploy/helm/portico/Chart.yaml").includes(`appVersion: ${version}\n`));
  assert(read("deploy/Dockerfile").includes(`/rust:${rust}-`));
});

test("the image's build context holds every file that the sources embed", () => {
  const allowed = [...read("deploy/Dockerfile.dockerignore").matchAll(/^!(.*)$/gm)].map(([, path]) => path);
  const embedded = globSync(inRepository("src/**/*.rs")).flatMap((source) =>
    [...read(source).matchAll(/include_(?:str|bytes)!\("(.*?)"/g)].map(([, path = ""]) =>
      relative(inRepository("."), join(dirname(source), path)),
    ),
  );
  assert(embedded.includes("gateway.toml"));
  assert.deepEqual(
    embedded.filter((file) => !allowed.some((path) => `${file}/`.startsWith(`${path}/`))),
    [],
  );
});
