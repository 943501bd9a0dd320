// Plays the kubelet for the `portico` container of a Deployment: lays its volumes out in a folder, runs the binary
// with its arguments, and follows its readiness probe. Only the mount paths are changed.
import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { scratchFolder } from "../support/folder.ts";
import { probe, untilReady } from "../support/gateway.ts";
import { kill, start, type Running } from "../support/processes.ts";
import { binary } from "../support/programs.ts";
import { swapData, type Files } from "../support/volume.ts";
import { find, podOf, type Manifest } from "./chart.ts";
import { addresses } from "./network.ts";

type Secrets = Record<string, Files>;
type Probe = "readinessProbe" | "livenessProbe";

interface Pod extends Running {
  /** The MCP endpoint, at the pod's address, if it serves TLS. */
  url: string;
  admin: string;
  probe: (kind: Probe) => Promise<number>;
  /** Brings the volumes up to date. */
  update: (manifests: Manifest[], secrets: Secrets) => void;
}

export async function startPod(t: TestContext, manifests: Manifest[], secrets: Secrets, env: Files = {}): Promise<Pod> {
  const { containers, volumes } = podOf(manifests).spec;
  const container = containers.find(({ name }) => name === "portico");
  assert(container);
  const root = scratchFolder(t);
  const mounted = new RegExp(`(${container.volumeMounts.map(({ mountPath }) => mountPath).join("|")})(?=[/"])`, "g");
  const relocate = (text: string): string => text.replace(mounted, `${root}$1`);

  const update = (manifests: Manifest[], secrets: Secrets): void => {
    for (const { name, mountPath, subPath } of container.volumeMounts) {
      assert.equal(subPath, undefined, "Kubernetes never updates a subPath mount");
      const folder = join(root, mountPath);
      mkdirSync(folder, { recursive: true });
      const { configMap, secret } = volumes.find((volume) => volume.name === name) ?? assert.fail(`no volume ${name}`);
      if (secret) swapData(folder, secrets[secret.secretName] ?? assert.fail(`no Secret ${secret.secretName}`));
      if (configMap) {
        const files = Object.entries(find(manifests, "ConfigMap", configMap.name).data ?? {});
        swapData(folder, Object.fromEntries(files.map(([file, text]) => [file, relocate(text)])));
      }
    }
  };
  update(manifests, secrets);

  const at = (port: string): string =>
    `${addresses[0]}:${container.ports.find(({ name }) => name === port)?.containerPort}`;
  const urlOf = (kind: Probe): string => `http://${at(container[kind].httpGet.port)}${container[kind].httpGet.path}`;
  const running = start(binary, container.args.map(relocate), env);
  // Skips the drain, which one test covers.
  t.after(() => kill(running));
  await untilReady(running, urlOf("readinessProbe"));
  const [url, admin] = [`https://${at("mcp")}/mcp`, `http://${at("admin")}`];
  return { ...running, url, admin, probe: (kind) => probe(urlOf(kind)), update };
}
