// What a gateway holds, by its own gauges and by the kernel's account.
import { anonymousMemory, countChildren, countDescriptors } from "../rig/proc.ts";
import type { Replica } from "../rig/replica.ts";

const GAUGES = [
  "async_tasks",
  "connections",
  "requests_in_flight",
  "streams",
  "sessions",
  "upstream_sessions",
  "child_processes",
  "parked_calls",
  "upstream_up",
];

export async function levelsOf(replica: Replica): Promise<Record<string, number>> {
  const pid = replica.running.child.pid!;
  const levels: Record<string, number> = { descriptors: countDescriptors(pid), children: countChildren(pid) };
  for (const gauge of GAUGES) levels[gauge] = await replica.metric(`portico_${gauge}`);
  return levels;
}

export const memoryOf = ({ running }: Replica): number => anonymousMemory(running.child.pid!);
