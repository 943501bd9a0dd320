// Tells a program where an API server is.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import type { TestContext } from "node:test";
import { scratchFolder } from "../support/folder.ts";

/** Returns the file's path. */
export function writeKubeconfig(t: TestContext, server: string, token: string, caFile?: string): string {
  const kubeconfig = {
    apiVersion: "v1",
    kind: "Config",
    "current-context": "test",
    contexts: [{ name: "test", context: { cluster: "test", user: "test" } }],
    clusters: [{ name: "test", cluster: { server, "certificate-authority": caFile } }],
    users: [{ name: "test", user: { token } }],
  };
  const file = join(scratchFolder(t), "kubeconfig");
  writeFileSync(file, JSON.stringify(kubeconfig));
  return file;
}
