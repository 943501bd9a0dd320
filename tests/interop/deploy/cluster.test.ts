// The chart, the sidecar example and discovery, against a real kube-apiserver.
import "./network.ts";
import assert from "node:assert/strict";
import { test } from "node:test";
import { accepted, apply, defineKind, install, makeNamespace, send } from "./api.ts";
import { everything, least, podOf, sidecar, type PodTemplate } from "./chart.ts";
import { startCluster } from "./cluster.ts";
import { testDiscovery } from "./discovery.ts";

/** Pod Security is enforced on pods, and no controller is here to make them. */
const admit = (namespace: string, { metadata, spec }: PodTemplate): Promise<unknown> =>
  accepted(
    send("POST", `/api/v1/namespaces/${namespace}/pods?dryRun=All`, { metadata: { ...metadata, name: "pod" }, spec }),
  );

test("a real kube-apiserver", async (t) => {
  const cluster = await startCluster(t);
  await Promise.all(["tools", "more-tools", "notes"].map(makeNamespace));
  await defineKind("cert-manager.io", "Certificate");
  for (const kind of ["ServiceMonitor", "PrometheusRule"]) await defineKind("monitoring.coreos.com", kind);

  for (const [namespace, values] of Object.entries({ least, everything })) {
    await t.test(`installs the chart with ${namespace} set, under the restricted Pod Security level`, async () => {
      const manifests = await install(cluster.kubeconfigFor(), namespace, values);
      for (const manifest of manifests) await apply({ ...manifest });
      await admit(namespace, podOf(manifests));
    });
  }

  await t.test("accepts the sidecar example, but not with its security context taken away", async () => {
    await apply({ apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "default", namespace: "notes" } });
    const manifests = sidecar();
    for (const manifest of manifests)
      await apply({ ...manifest, metadata: { ...manifest.metadata, namespace: "notes" } });
    const pod = podOf(manifests);
    await admit("notes", pod);
    Reflect.deleteProperty(pod.spec, "securityContext");
    await assert.rejects(admit("notes", pod), /violates PodSecurity/);
  });

  await t.test("discovery, with only the chart's rights", (t) => testDiscovery(t, cluster));
});
