// The upstreams of the soak: for each way through the gateway, a sound one and one that is told to fail.
import type { Settings } from "../mock/settings.ts";
import { hasExited } from "../../support/processes.ts";
import type { Rig } from "../rig/rig.ts";
import { Endpoint, httpTable, stdioTable } from "../rig/upstreams.ts";

export interface Upstream {
  name: string;
  prefix: string;
  isFaulty: boolean;
  /** A stateless client's calls take the `direct` or `splice` lane. */
  isStreamed: boolean;
  table: string;
  /** Starts it again if it has died. The gateway does that itself for stdio. */
  revive: () => Promise<void>;
}

const WAYS: { way: string; kind: Settings["kind"] }[] = [
  { way: "direct", kind: "stateless" },
  { way: "splice", kind: "stateless" },
  { way: "checked", kind: "stateless" },
  { way: "session", kind: "session" },
  { way: "stdio", kind: "stdio" },
];

async function start(rig: Rig, { way, kind }: (typeof WAYS)[number], isFaulty: boolean): Promise<Upstream> {
  const name = `${isFaulty ? "faulty" : "sound"}-${way}`;
  const endpoint = kind === "stdio" ? undefined : await Endpoint.start(rig, kind, name);
  const prefix = way === "direct" ? "" : `${name}_`;
  const settings = `prefix = "${prefix}"
check_bodies = ${way === "checked"}
timeouts = { call = "${isFaulty ? "2s" : "30s"}", idle = "4s", keep_alive = "1s" }
`;
  return {
    name,
    prefix,
    isFaulty,
    isStreamed: way === "direct" || way === "splice",
    table: (endpoint ? httpTable(name, endpoint) : stdioTable(rig, name)) + settings,
    revive: async () => {
      if (endpoint && hasExited(endpoint.running)) await endpoint.restart();
    },
  };
}

/** Only one upstream can go without a prefix, and the faulty one says more about that lane. */
export const startSoakUpstreams = (rig: Rig): Promise<Upstream[]> =>
  Promise.all(
    WAYS.flatMap((way) => [start(rig, way, true), ...(way.way === "direct" ? [] : [start(rig, way, false)])]),
  );
